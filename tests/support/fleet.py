"""Real PostgreSQL and Temporal servers, in a temporary folder and on loopback."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from contextlib import suppress
from itertools import count
from pathlib import Path

import pytest

from tests.support.cli import wait_until

PASSWORD = "s3cret-Passw0rd"


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def tied_to_parent(command, signal_name="KILL"):
    """So that nothing outlives a test process which is itself killed."""
    return ["setpriv", "--pdeathsig", signal_name, *command] if shutil.which("setpriv") else command


def _program(name, *folders):
    if found := shutil.which(name, path=os.pathsep.join([os.environ["PATH"], *map(str, folders)])):
        return Path(found).resolve()
    reason = f"`{name}` isn't installed; see docs/fleet.md"
    return pytest.fail(reason) if os.environ.get("FLEET_TESTS_REQUIRED") else pytest.skip(reason)


class _Server:
    process = None

    def __enter__(self):
        self.folder, self.port = Path(tempfile.mkdtemp(prefix="tenuto-fleet-")), free_port()
        try:
            self.create()
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self.folder, ignore_errors=True)

    def create(self):
        pass

    def launch(self, command, is_up, **options):
        log = self.folder / "log"
        with log.open("ab") as file:
            self.process = subprocess.Popen(
                command, stdout=file, stderr=file, cwd=self.folder, start_new_session=True, **options
            )
        wait_until(lambda: self.process.poll() is not None or is_up(), 120)
        assert self.process.poll() is None, log.read_text()[-3000:]

    def stop(self):
        """With no chance to tidy up, as in a crash."""
        if self.process:
            self.process.send_signal(self.crash_signal)
            self.process.wait(60)


class Postgres(_Server):
    crash_signal = signal.SIGQUIT

    def __init__(self):
        self._bin = _program("initdb", *sorted(Path("/usr/lib/postgresql").glob("*/bin"))).parent
        self._user = {"user": "postgres", "group": "postgres"} if os.geteuid() == 0 else {}
        self._names = count()

    def create(self):
        (self.folder / "password").write_text(PASSWORD)
        if self._user:
            shutil.chown(self.folder, **self._user)
        options = ["-U", "tenuto", "--pwfile=password", "-A", "scram-sha-256", "-E", "UTF8", "--no-locale"]
        command = [self._bin / "initdb", "-D", "data", "--no-sync", *options]
        subprocess.run(command, cwd=self.folder, check=True, capture_output=True, **self._user)

    def start(self):
        options = ["-D", "data", "-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        self.launch(tied_to_parent([self._bin / "postgres", *options], "QUIT"), self._is_up, **self._user)

    def url(self, database="postgres"):
        return f"postgresql://tenuto:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        name = f"test{next(self._names)}"
        sql(self.url(), f"CREATE DATABASE {name}")
        return self.url(name)

    def _is_up(self):
        import psycopg

        with suppress(psycopg.OperationalError):
            return sql(self.url(), "SELECT 1")


def sql(url, statement):
    import psycopg

    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement)
        return cursor.fetchall() if cursor.description else None


class Temporal(_Server):
    crash_signal = signal.SIGKILL

    def __init__(self):
        self._program = _program("temporal", Path(sys.prefix) / "temporal/bin")

    @property
    def address(self):
        return f"127.0.0.1:{self.port}"

    def start(self):
        options = ["--headless", "--ip", "127.0.0.1", "--port", str(self.port), "--db-filename", "state.db"]
        command = tied_to_parent([self._program, "server", "start-dev", *options])
        environment = os.environ | {"TEMPORAL_VERSION_CHECK_DISABLED": "1"}
        self.launch(command, self._is_up, env=environment)

    def command(self, *arguments):
        where = ["--address", self.address, "--command-timeout", "20s"]
        return subprocess.run([self._program, *arguments, *where], capture_output=True, text=True)

    def _is_up(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port), 1):
            return self.command("task-queue", "describe", "--task-queue", "probe").returncode == 0
