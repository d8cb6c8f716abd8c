"""Real PostgreSQL and Temporal servers, in a temporary folder and on loopback."""

import json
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

from tests.support.cli import COMMAND, finish, start, wait_until

PASSWORD = "s3cret-Passw0rd"
PRICES = '[models."openai-chat:test"]\ninput_price = 3\noutput_price = 15\ncontext_window = 32000\n'
ROOT = Path(__file__).parents[2]
_EVENTS = "SELECT body FROM tenuto.events JOIN tenuto.conversations ON conversation = id"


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


class Fleet:
    """Workers on a queue of their own. Each has its own home, as on a machine of its own."""

    def __init__(self, url, address, folder):
        self.url, self.address, self.folder, self.queue = url, address, folder, os.urandom(4).hex()
        self.flags = ["--journal", url, "--temporal", address, "--queue", self.queue]
        self.where = {"journal": url, "temporal": address, "queue": self.queue}
        self.workspace = folder / "workspace"
        self.workspace.mkdir(exist_ok=True)
        self._processes = []

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for process in self._processes:
            process.kill()
            process.communicate()

    def worker(self, *flags, env=None, wait=True):
        home = self.folder / f"home{len(self._processes)}"
        home.mkdir()
        (home / "config.toml").write_text(PRICES)
        environment = os.environ | {"TENUTO_HOME": str(home), "PYTHONPATH": str(ROOT)} | (env or {})
        command = tied_to_parent([*COMMAND, "worker", *self.flags, *map(str, flags)])
        with (home / "log").open("wb") as log:
            process = subprocess.Popen(command, cwd=self.workspace, env=environment, stdout=log, stderr=log)
        self._processes.append(process)
        process.log = (home / "log").read_text
        if wait:
            wait_until(lambda: "Serving" in process.log() or process.poll() is not None)
            assert process.poll() is None, process.log()
        return process

    def submit(self, *flags, jobs=None, **options):
        """A running `tenuto submit`."""
        if jobs is not None:
            file = self.folder / f"jobs{len(self._processes)}.jsonl"
            file.write_text("".join(f"{json.dumps(job)}\n" for job in jobs))
            flags = (*flags, "--file", file)
        self._processes.append(start("submit", *self.flags, *flags, **options))
        return self._processes[-1]

    def events(self, conversation):
        rows = sql(self.url, f"{_EVENTS} WHERE name = '{conversation}' ORDER BY seq")
        return [json.loads(body) for (body,) in rows]


def results_of(process, timeout=90):
    """The finished command, with its `results` by id."""
    done = finish(process, timeout=timeout)
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    done.results = {result["conversation"]: result for result in lines}
    assert len(done.results) == len(lines)
    return done
