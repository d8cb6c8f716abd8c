"""One loopback network for all the sandboxed commands of a run, so that one can call a server of another.

An idle process holds the network, and each command joins it through `nsenter`. Where that doesn't work, each
command gets a network of its own.
"""

import os
import shutil
import subprocess
import threading
from contextlib import suppress

_START_SECONDS = 10


class PrivateNetwork:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holder: subprocess.Popen[bytes] | None = None
        self._join_command: list[str] = []
        self._tried = False

    def join_command(self, probe: list[str]) -> list[str]:
        """What to put before a command to run it there. Empty if `probe` can't run there. It blocks."""
        with self._lock:
            if not self._tried:
                self._tried = True
                with suppress(OSError, ValueError, subprocess.SubprocessError):
                    self._open(probe)
            # Once the holder is gone, its pid could come to stand for the real network.
            return self._join_command if self._holder and self._holder.poll() is None else []

    def close(self) -> None:
        with self._lock:
            self._tried = True
            if self._holder:
                self._holder.communicate()
                self._holder = None

    def _open(self, probe: list[str]) -> None:
        if not (nsenter := shutil.which("nsenter")):
            return
        # It ends when its input does, and so it dies with us.
        holding = ["--dev-bind", "/", "/", "--unshare-net", "/bin/sh", "-c", "echo $$; read -r _"]
        self._holder = subprocess.Popen(
            [probe[0], *holding],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            cwd="/",
            env={},
            start_new_session=True,
        )
        assert self._holder.stdout
        pid = int(self._holder.stdout.readline())
        join_command = [nsenter, f"--target={pid}", "--net"]
        if os.readlink(f"/proc/{pid}/ns/user") != os.readlink("/proc/self/ns/user"):
            join_command += ["--user", "--preserve-credentials"]
        subprocess.run(
            [*join_command, *probe], capture_output=True, check=True, timeout=_START_SECONDS, env={}
        )
        self._join_command = join_command
