"""Running a command in a process group of its own, with bounded output and no secrets."""

import asyncio
import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO

from tenuto.core.events import ProcessEnded, ProcessStarted
from tenuto.core.limits import RESULT_CHARS
from tenuto.core.tool import Runtime
from tenuto.util.tasks import in_thread
from tenuto.workspace import orphans
from tenuto.workspace.capture import Capture
from tenuto.workspace.environment import child_environment as child_environment

HURRIED_GRACE = 0.025
"""Seconds between TERM and KILL when the run is being stopped."""
_LAST_OUTPUT = 0.1
"""Seconds to wait for the end of the output once the command has exited, since a child may hold the pipe."""
# The command waits for a line from us, so its pid is on disk before it acts. If we die first, it never runs.
_GATE = 'read -r _ || exit 125; input=$1; shift; exec "$@" <"$input"'


def shell_argv(command: str) -> list[str]:
    return [shutil.which("bash") or "/bin/sh", "-c", "--", command]


class Process:
    """A command and all that it starts. Call `begin` to let it run, and `end` when done with it."""

    def __init__(
        self,
        argv: Sequence[str],
        *,
        cwd: Path | None,
        output: Capture,
        errors: Capture | None = None,
        env: Mapping[str, str] | None = None,
        stdin: int | None = None,
        runtime: Runtime | None = None,
    ) -> None:
        marker = orphans.new_marker()
        self._runtime, self._loop, self._over = runtime, asyncio.get_running_loop(), False
        self._child = subprocess.Popen(
            ["/bin/sh", "-c", _GATE, "sh", os.devnull if stdin is None else f"/dev/fd/{stdin}", *argv],
            pass_fds=() if stdin is None else (stdin,),
            bufsize=0,
            cwd=cwd,
            env=child_environment({**(env or {}), marker: "1"}),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE if errors else subprocess.STDOUT,
            start_new_session=True,
        )
        self.pid = self._child.pid
        self._known_as = self.pid, orphans.identity(self.pid, marker) or f"gone {marker}"
        self.exited = in_thread(self._child.wait)
        self._drained = self._loop.create_future()
        self._pipes: dict[IO[bytes], Capture] = {}
        for pipe, capture in ((self._child.stdout, output), (self._child.stderr, errors)):
            if pipe and capture:
                self._pipes[pipe] = capture
                os.set_blocking(pipe.fileno(), False)
                self._loop.add_reader(pipe, self._read, pipe)

    @property
    def status(self) -> int | None:
        """The exit status, negative for a signal. `None` while it runs."""
        return self._child.returncode

    async def begin(self) -> None:
        assert self._child.stdin
        with self._child.stdin as gate:
            if self._runtime:
                self._runtime.record(ProcessStarted(*self._known_as))
                await self._runtime.flush()
            with suppress(BrokenPipeError):
                gate.write(b"\n")

    async def wait(self, seconds: float | None) -> bool:
        """Whether the command itself exited in time. Its children may go on."""
        await asyncio.wait([self.exited], timeout=seconds)
        if self.exited.done():
            await asyncio.wait([self._drained], timeout=_LAST_OUTPUT)
            self._read_what_is_left()
        return self.exited.done()

    async def still_running(self) -> bool:
        """Whether any of its processes is still running. If not, it is over."""
        if not self._over and not await in_thread(partial(orphans.members, recent=True), *self._known_as):
            self._finish()
        return not self._over

    async def end(self, *, hurry: bool = False) -> None:
        if self._over:
            return
        grace = HURRIED_GRACE if hurry else orphans.GRACE
        try:
            await in_thread(partial(orphans.end_leftovers, recent=True), dict([self._known_as]), grace)
            await asyncio.wait([self.exited], timeout=grace)
        except asyncio.CancelledError:
            # The thread may not get to its KILL before we exit.
            if self.status is None or orphans.identity(self.pid) is None:
                with suppress(OSError):
                    os.killpg(self.pid, signal.SIGKILL)
            raise
        self._finish()

    def _finish(self) -> None:
        if self._over:
            return
        self._over = True
        self._read_what_is_left()
        for pipe in list(self._pipes):
            self._close(pipe)
        if self._runtime:
            self._runtime.record(ProcessEnded(pid=self.pid))

    def _read(self, pipe: IO[bytes]) -> bool:
        try:
            data = os.read(pipe.fileno(), 1 << 16)
        except BlockingIOError:
            return False
        if data:
            self._pipes[pipe].add(data)
        else:
            self._close(pipe)
        return bool(data)

    def _read_what_is_left(self) -> None:
        for pipe in list(self._pipes):
            # A pipe holds 1 MB at most, and a child that is still writing must not keep us here.
            for _ in range(16):
                if not self._read(pipe):
                    break

    def _close(self, pipe: IO[bytes]) -> None:
        self._loop.remove_reader(pipe)
        pipe.close()
        del self._pipes[pipe]
        if not self._pipes:
            self._drained.set_result(None)


@dataclass(frozen=True, slots=True)
class Completed:
    status: int
    output: str
    errors: str
    timed_out: bool


async def run_command(
    command: str | Sequence[str],
    *,
    timeout: float | None,
    cwd: Path | None = None,
    stdin: bytes = b"",
    env: Mapping[str, str] | None = None,
    limit: int = RESULT_CHARS,
    merge: bool = True,
    runtime: Runtime | None = None,
) -> Completed:
    """Run a shell line or an argument list, outside the sandbox. Nothing that it starts outlives the call.

    Args:
        limit: The bytes kept of each stream, from its head and its tail.
        merge: Standard error goes to `output` too.
        runtime: The run in which to record the process, so that a resume can end it.
    """
    output, errors = Capture(limit), Capture(limit)
    with tempfile.TemporaryFile() as given:
        given.write(stdin)
        given.seek(0)
        process = Process(
            shell_argv(command) if isinstance(command, str) else command,
            cwd=cwd,
            output=output,
            errors=None if merge else errors,
            env=env,
            stdin=given.fileno(),
            runtime=runtime,
        )
        try:
            await process.begin()
            in_time = await process.wait(timeout)
            await process.end()
        finally:
            await process.end(hurry=True)
    status = -signal.SIGKILL if process.status is None else process.status
    return Completed(status, output.take()[0], errors.take()[0], timed_out=not in_time)
