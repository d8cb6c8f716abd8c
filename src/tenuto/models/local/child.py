"""Child processes that can't outlive their parent, even when it is killed."""

import fcntl
import json
import os
import re
import select
import signal
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from typing import Any

from tenuto.util.secrets import looks_secret

_LOG_TAIL_BYTES = 8_000
_LOG_TAIL_LINES = 6
_LOG_STAMP = re.compile(r"^[\d.]+ [A-Z] ", re.MULTILINE)


class Child:
    """A module of this package, run with JSON arguments. It reports in lines, and all else goes to a log."""

    def __init__(self, module: str, arguments: dict[str, Any]) -> None:
        environ = {name: value for name, value in os.environ.items() if not looks_secret(name, value)}
        self._log = tempfile.TemporaryFile()  # noqa: SIM115
        read_end, write_end = os.pipe()
        self._stdin = open(write_end, "wb", buffering=0)  # noqa: SIM115
        # Written before the child starts: it treats any later activity on this pipe as the parent's exit.
        self._stdin.write(json.dumps(arguments).encode() + b"\n")
        with open(read_end, "rb") as stdin:
            self.process = subprocess.Popen(
                # -P: a file in the working directory must not stand in for a library.
                [sys.executable, "-P", "-m", f"{__package__}.{module}"],
                stdin=stdin,
                stdout=subprocess.PIPE,
                stderr=self._log,
                # Threads that spin for long while they wait starve each other on a busy machine.
                env={"GOMP_SPINCOUNT": "10000", **environ},
                # Ctrl-C is for the parent, which may still want an answer.
                start_new_session=True,
            )
        assert self.process.stdout
        self._reports = self.process.stdout

    @property
    def alive(self) -> bool:
        return self.process.poll() is None

    def next_report(self) -> str:
        """Block until the next line, which is empty once the child has ended."""
        line = self._reports.readline()
        if not line:
            self.process.wait()
        return line.decode().strip()

    def describe_exit(self) -> str:
        """How the child ended, and the end of its log, on one line."""
        status = self.process.wait()
        if status == -signal.SIGKILL:
            return "it was killed, perhaps for lack of memory"
        size = os.fstat(self._log.fileno()).st_size
        tail = os.pread(self._log.fileno(), _LOG_TAIL_BYTES, max(size - _LOG_TAIL_BYTES, 0))
        # A traceback's frames are indented, and tell the user nothing.
        lines = _LOG_STAMP.sub("", tail.decode(errors="replace")).splitlines()
        kept = [" ".join(line.split()) for line in lines if line and not line.startswith((" ", "Traceback"))]
        ending = f"exit status {status}" if status >= 0 else signal.strsignal(-status)
        return " | ".join([*kept[-_LOG_TAIL_LINES:], f"({ending})"])

    def stop(self) -> None:
        self.process.kill()
        self.process.wait()
        for stream in (self._stdin, self._reports, self._log):
            with suppress(OSError):
                stream.close()


class Parent:
    """The child's end. Making one reads the arguments, and ties this process's life to its parent's."""

    def __init__(self) -> None:
        parent = os.getppid()
        self.arguments: dict[str, Any] = json.loads(sys.stdin.buffer.readline())
        self._reports = os.dup(1)
        os.dup2(2, 1)
        # Loading a model holds the GIL, so no thread could act. On Linux, the pipe's SIGIO kills by itself.
        signal.signal(signal.SIGIO, signal.SIG_DFL)
        with suppress(OSError):
            fcntl.fcntl(0, fcntl.F_SETOWN, os.getpid())
            fcntl.fcntl(0, fcntl.F_SETFL, os.O_ASYNC)
        threading.Thread(target=_exit_with, args=(parent,), daemon=True).start()

    def report(self, line: str) -> None:
        os.write(self._reports, line.encode() + b"\n")


def _exit_with(parent: int) -> None:
    # The pipe closes when the parent dies, unless a fork of the parent holds it open.
    while os.getppid() == parent and not select.select([0], [], [], 1.0)[0]:
        pass
    os._exit(0)
