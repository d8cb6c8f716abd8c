"""The commands of one run. They, and whatever they put in the background, end when the run does."""

import asyncio
import shutil
import signal
import tempfile
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from tenuto.core.errors import ToolError
from tenuto.core.events import WarningRaised
from tenuto.core.limits import RESULT_CHARS
from tenuto.core.tool import Runtime, ToolOutput
from tenuto.util.tasks import in_thread
from tenuto.util.text import one_line
from tenuto.workspace.capture import Capture
from tenuto.workspace.orphans import GRACE
from tenuto.workspace.process import HURRIED_GRACE, Process, shell_argv
from tenuto.workspace.protected import real
from tenuto.workspace.sandbox.network import PrivateNetwork
from tenuto.workspace.sandbox.protected_files import ProtectedFiles
from tenuto.workspace.sandbox.sandbox import Sandbox, why_unavailable

MOST_JOBS = 32
_KEPT_BYTES = 2 * RESULT_CHARS
"""More than a result can show, so the loop does the clipping, and says where the whole output is saved."""
_UNATTENDED = {
    "TERM": "dumb",
    "NO_COLOR": "1",
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "GIT_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_OPTIONAL_LOCKS": "0",
    "PYTHONUNBUFFERED": "1",
}


@dataclass(slots=True, eq=False)
class ShellJob:
    command: str
    process: Process
    output: Capture
    sandbox: Sandbox | None
    watch: ProtectedFiles | None
    name: str = ""
    """Its number, if it was started in the background."""
    timer: asyncio.Task[None] | None = None
    ended_by: str = ""

    @property
    def outcome(self) -> str:
        status = self.process.status
        if self.ended_by or status is None:
            return self.ended_by or "is still running"
        with suppress(ValueError):
            if status < 0:
                return f"was ended by {signal.Signals(-status).name}"
        return f"exited with status {status}"

    async def report(self, footer: str, *, is_error: bool, timed_out: bool = False) -> ToolOutput:
        """The output since the last report, then what the sandbox has to say, then `footer`."""
        blocked = await in_thread(self.watch.check) if self.watch else []
        text, spill = self.output.take()
        failed = bool(self.process.status)
        notes = [
            *(self.sandbox.explain(self.command, text, failed) if self.sandbox else ()),
            *blocked,
            footer,
        ]
        ending = "\n".join(f"[{note}]" for note in notes if note)
        text += ending if text.endswith("\n") or not (text and ending) else f"\n{ending}"
        return ToolOutput(text or "[No output]", is_error or bool(blocked), spill=spill, timed_out=timed_out)


@dataclass(slots=True)
class Jobs:
    sandbox: Sandbox
    live: list[ShellJob] = field(default_factory=list)
    background: dict[str, ShellJob] = field(default_factory=dict)
    temporary: Path | None = None
    network: PrivateNetwork = field(default_factory=PrivateNetwork)
    closed: bool = False
    warned: bool = False

    async def sandboxed(self, runtime: Runtime) -> bool:
        """Where the mode `auto` finds no sandbox, the run is warned once."""
        if self.sandbox.mode != "auto":
            return self.sandbox.mode == "on"
        reason = await in_thread(why_unavailable)
        if reason and not self.warned:
            self.warned = True
            text = f"Shell commands run without a sandbox, because {reason}. --sandbox off silences this."
            runtime.record(WarningRaised(text=text))
        return reason is None

    async def start(self, runtime: Runtime, command: str) -> ShellJob:
        argv, sandbox, watch = shell_argv(command), self.sandbox, None
        output = Capture(_KEPT_BYTES, spill=True)
        confined = await self.sandboxed(runtime)
        try:
            if confined:
                self.temporary = self.temporary or real(tempfile.mkdtemp(prefix="tenuto-tmp-"))
                argv = await in_thread(sandbox.wrap, argv, self.temporary, self.network)
                watch = await in_thread(ProtectedFiles, sandbox.workspace)
            if self.closed:
                raise ToolError("The run has ended.")
            process = Process(argv, cwd=sandbox.workspace, output=output, env=_UNATTENDED, runtime=runtime)
        except OSError as error:
            raise ToolError(f"Can't start the command: {error}.") from error
        job = ShellJob(command, process, output, sandbox if confined else None, watch)
        self.live.append(job)
        return job

    async def release(self, job: ShellJob) -> None:
        """Stop watching a job, unless something that it started is still running."""
        if not await job.process.still_running() and job in self.live:
            self.live.remove(job)

    def running(self) -> list[ShellJob]:
        return [job for job in self.background.values() if job.process.status is None]

    def find(self, name: str) -> ShellJob:
        if job := self.background.get(name.lower().removeprefix("job").strip(" %#-_")):
            return job
        known = "; ".join(
            f"{j.name}: {one_line(j.command, 40)}" for j in list(self.background.values())[-10:]
        )
        raise ToolError(
            f"There is no job {one_line(name, 40)}. "
            + (f"The jobs are {known}." if known else "A job ends with its run, so start it again.")
        )

    async def close(self, runtime: Runtime, *, hurry: bool) -> None:
        self.closed = True
        for job in self.background.values():
            if job.timer:
                job.timer.cancel()
        try:
            await asyncio.gather(*(job.process.end(hurry=hurry) for job in self.live))
        finally:
            for job in {*self.live, *self.background.values()}:
                job.output.discard()
            tidying = [in_thread(self._tidy, self.temporary)] if self.temporary else []
        if watches := [job.watch for job in self.live if job.watch]:
            for note in await in_thread(lambda: [found for watch in watches for found in watch.check()]):
                runtime.record(WarningRaised(text=note))
        if tidying:
            await asyncio.wait(tidying, timeout=HURRIED_GRACE if hurry else GRACE)

    def _tidy(self, temporary: Path) -> None:
        shutil.rmtree(temporary, ignore_errors=True)
        self.network.close()
