"""Runs a contender, and counts what all of its processes use."""

import ctypes
import os
import resource
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.commands.contenders import Command
from benchmarks.commands.install import NODE
from benchmarks.commands.namespace import require_loopback_only
from benchmarks.peers.contenders import peak_megabytes

PR_SET_CHILD_SUBREAPER = 36
LONGEST_RUN = 600
NO_CLOUD_LOOKUPS = {"AWS_EC2_METADATA_DISABLED": "true", "NO_GCE_CHECK": "true"}


@dataclass(frozen=True, slots=True)
class Usage:
    cpu: float
    """In seconds, of processes that have ended too."""
    megabytes: float
    """The sum of the peaks of those that are alive."""


class Run:
    """One run of a command. Only one may be under way at a time."""

    def __init__(self) -> None:
        # Orphans, such as daemons and a sandbox's first process, become our children and so are counted.
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
        self._strangers = set(psutil.Process().children())
        self._cpu_before = _cpu_of_ended_children()
        self.began, self.status, self.output = 0.0, 0, ""

    def execute(self, command: Command, home: Path, workspace: Path) -> None:
        """It inherits no variable, and none of its processes is left afterwards."""
        require_loopback_only()
        for name, text in command.files.items():
            (home / name).parent.mkdir(parents=True, exist_ok=True)
            (home / name).write_text(text)
        environ = {"PATH": f"{NODE}:{os.defpath}", "HOME": str(home), "LANG": "C.UTF-8", "SHELL": "/bin/bash"}
        environ |= NO_CLOUD_LOOKUPS | command.variables
        timer = threading.Timer(LONGEST_RUN, self._kill)
        timer.start()
        with tempfile.TemporaryFile("w+", errors="replace") as output:
            streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
            try:
                self.began = time.monotonic()
                process = subprocess.Popen(command.words, cwd=workspace, env=environ, **streams)
                while (ended := os.wait())[0] != process.pid:
                    pass
                self.status = process.returncode = os.waitstatus_to_exitcode(ended[1])
            finally:
                timer.cancel()
                while left := self._kill():
                    psutil.wait_procs(left)
            output.seek(0)
            self.output = output.read()[-2000:]

    def usage(self) -> Usage:
        """Read it while the contender waits for a reply, or after its end."""
        cpu, megabytes = _cpu_of_ended_children() - self._cpu_before, 0.0
        for process in self._processes():
            with suppress(psutil.NoSuchProcess, FileNotFoundError, ProcessLookupError):
                cpu += sum(process.cpu_times()[:4])
                megabytes += peak_megabytes(process.pid)
        return Usage(cpu, megabytes)

    def _processes(self) -> list[psutil.Process]:
        found = []
        for child in set(psutil.Process().children()) - self._strangers:
            with suppress(psutil.NoSuchProcess):
                found += [child, *child.children(recursive=True)]
        return found

    def _kill(self) -> list[psutil.Process]:
        processes = self._processes()
        for process in processes:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        return processes


def _cpu_of_ended_children() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


@contextmanager
def idle_processes(count: int) -> Iterator[None]:
    """Each waits on one pipe, so all end when it closes, even if we are killed."""
    script = f"for _ in $(seq {count}); do cat <&0 >/dev/null & done; echo started; wait"
    with subprocess.Popen(["bash", "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as shell:
        shell.stdout.readline()
        if (started := len(psutil.Process(shell.pid).children())) != count:
            raise SystemExit(f"Only {started} of {count} idle processes started. Raise `ulimit -u`.")
        yield
