"""A folder on this machine, with its permissions, its sandbox, its processes and its checkpoints."""

import codecs
import os
import signal
import threading
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import AbstractContextManager, asynccontextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tenuto.core.events import WarningRaised
from tenuto.core.limits import RESULT_CHARS
from tenuto.core.tool import Runtime
from tenuto.core.workspace import Completed, Workspace
from tenuto.permissions.hosts import parse_host
from tenuto.permissions.policy import Policy
from tenuto.util.errors import SettingsError
from tenuto.workspace.capture import Capture
from tenuto.workspace.environment import check_name, child_environment, listed, run_marker, withheld
from tenuto.workspace.jobs import Jobs
from tenuto.workspace.process import shell_argv, start_process
from tenuto.workspace.protected import real
from tenuto.workspace.sandbox.sandbox import Sandbox, why_unavailable

if TYPE_CHECKING:
    from tenuto.workspace.checkpoints.git import Git

PathLike = str | os.PathLike[str]
_WITHHELD = (
    "Commands don't get these variables, which look secret: {}. The user can pass one with --pass-env NAME."
)


@dataclass(frozen=True, slots=True, eq=False)
class LocalWorkspace:
    """Any number of runs can share one. Each run has its own processes, unless they are `kept`."""

    policy: Policy
    sandbox: Sandbox
    pass_env: tuple[str, ...] = ()
    protects: Callable[[Path], bool] = lambda _: False
    original: "LocalWorkspace | None" = None
    _kept: dict[Sandbox, Jobs] = field(default_factory=dict)
    """Shared with its copies."""

    @property
    def root(self) -> Path:
        return self.sandbox.workspace

    def at(self, root: Path) -> "LocalWorkspace":
        return self._copy(workspace=real(root))

    def protecting(self, paths: Iterable[Path], covers: Callable[[Path], bool]) -> "LocalWorkspace":
        return replace(self._copy(protect=tuple(paths)), protects=covers)

    def read_only(self) -> "LocalWorkspace":
        """A copy whose sandboxed commands can't change the folder."""
        return replace(self._copy(read_only=True), _kept={})

    def in_run(self, current: Workspace | None) -> "LocalWorkspace":
        return current if isinstance(current, LocalWorkspace) and current.original is self else self

    def checkpoints(self) -> AbstractContextManager["Git"]:
        from tenuto.workspace.checkpoints.git import locked, store_of

        return locked(store_of(self.root), self.root)

    def jobs(self, runtime: Runtime) -> Jobs:
        jobs: Jobs = runtime.locals[self]
        return jobs

    @property
    def keeps_jobs(self) -> bool:
        return any(sandbox.workspace == self.root for sandbox in self._kept)

    @asynccontextmanager
    async def kept(self) -> AsyncIterator[Jobs]:
        """Within the block, its runs share one sandbox and its jobs. They must run one at a time."""
        jobs = self._kept[self.sandbox] = self._new_jobs()
        try:
            yield jobs
        finally:
            self._kept.clear()
            await jobs.close(hurry=False)

    @asynccontextmanager
    async def processes(self, runtime: Runtime) -> AsyncIterator[Jobs]:
        """The run's commands. Leaving the block ends them, unless they are kept."""
        if not (jobs := runtime.locals.get(self)) or not jobs.users:
            jobs = runtime.locals[self] = await self._jobs_for(runtime)
        jobs.users += 1
        hurry = True
        try:
            yield jobs
            hurry = False
        finally:
            jobs.users -= 1
            if not jobs.users and self.keeps_jobs:
                for job in jobs.live:
                    job.process.record_in(None)
            elif not jobs.users:
                for note in await jobs.close(hurry=hurry):
                    runtime.record(WarningRaised(note))

    async def sandboxed(self, runtime: Runtime) -> bool:
        return await self.jobs(runtime).sandboxed(runtime)

    async def stop_commands(self, runtime: Runtime) -> None:
        for note in await self.jobs(runtime).stop_all():
            runtime.record(WarningRaised(note))

    async def run(
        self,
        runtime: Runtime | None,
        command: str,
        *,
        timeout: float | None,
        stdin: bytes = b"",
        limit: int = RESULT_CHARS,
        sandboxed: bool = False,
        is_hook: bool = False,
    ) -> Completed:
        output, notes = Capture(limit), []
        if sandboxed and runtime:
            jobs = self.jobs(runtime)
            job = await jobs.start(runtime, command, output=output, stdin=stdin)
            process, in_time = job.process, await job.process.finish(runtime, timeout)
            await jobs.release(job)
            notes = [*jobs.blocks(job, output.peek()), *await jobs.put_back(job)]
        else:
            env = child_environment({run_marker(runtime.conversation): "1"} if runtime else {}, self.pass_env)
            process = await start_process(
                shell_argv(command), cwd=self.root, env=env, output=output, stdin=stdin
            )
            in_time = await process.finish(runtime, timeout)
        text, status = output.take()[0], -signal.SIGKILL if process.status is None else process.status
        if status and not is_hook and (names := self.missed_variables(runtime, f"{command}\n{text}")):
            notes.append(withheld_note(names))
        text = "\n".join([text.rstrip("\n"), *(f"[{note}]" for note in notes)]) if status and notes else text
        return Completed(status, text, "", timed_out=not in_time)

    async def run_for_user(self, command: str, on_output: Callable[[str], None]) -> tuple[int, str]:
        """A command that the user typed. It runs outside the sandbox, with all their variables."""
        output, decoder = Capture(RESULT_CHARS), codecs.getincrementaldecoder("utf-8")("replace")
        output.listeners.append(lambda data: on_output(decoder.decode(data)))
        process = await start_process(shell_argv(command), cwd=self.root, env=os.environ, output=output)
        await process.finish(None, None)
        return process.status or 0, output.take()[0]

    def missed_variables(self, runtime: Runtime | None, failure: str) -> list[str]:
        """The withheld variables, for a command that failed with this text. The user is warned once a run."""
        names = withheld(self.pass_env, failure)
        if names and runtime and _WITHHELD not in runtime.locals:
            runtime.locals[_WITHHELD] = True
            runtime.record(WarningRaised(f"A command failed. {withheld_note(names)}"))
        return names

    async def _jobs_for(self, runtime: Runtime) -> Jobs:
        if not self.keeps_jobs:
            return self._new_jobs()
        [jobs] = self._kept.values()
        await jobs.hand_over(runtime, self.sandbox)
        return jobs

    def _copy(self, **changes: Any) -> "LocalWorkspace":
        return replace(self, sandbox=replace(self.sandbox, **changes), original=self.original or self)

    def _new_jobs(self) -> Jobs:
        return Jobs(self.sandbox, self.policy, self.pass_env, cached_as=(self.original or self).root)


def withheld_note(names: list[str]) -> str:
    return _WITHHELD.format(listed(names))


def open_workspace(
    path: PathLike,
    policy: Policy,
    *,
    sandbox: str = "auto",
    network: bool = False,
    writable: Iterable[PathLike] = (),
    allow_hosts: Iterable[str] = (),
    pass_env: Iterable[str] = (),
) -> LocalWorkspace:
    root = real(os.path.expanduser(path))
    if not os.path.isdir(root):
        problem = "is not a folder" if os.path.exists(root) else "does not exist"
        raise SettingsError(f"The workspace {path} {problem}. Name an existing folder.")
    extra = tuple(real(root / os.path.expanduser(folder)) for folder in _as_list(writable))
    hosts, names = [parse_host(host) for host in _as_list(allow_hosts)], map(check_name, _as_list(pass_env))
    workspace = LocalWorkspace(policy, Sandbox(root, sandbox, network, extra), tuple(names))
    if hosts and sandbox == "auto" and not network and (reason := why_unavailable()):
        raise SettingsError(
            f"--allow-host (allow_hosts) can't be enforced without a sandbox, and {reason}. "
            "Or pass --sandbox off, which lets commands reach every host."
        )
    if sandbox == "auto":
        # The brief needs the answer, so the trial runs while the rest of the agent is being made.
        threading.Thread(target=why_unavailable, daemon=True).start()
    policy.resolve_links = os.path.realpath
    for host in hosts:
        policy.always(f"network({host})")
    return workspace


def _as_list(given: Any) -> list[Any]:
    """One value may be given bare."""
    return list(given or ()) if isinstance(given, Iterable | None) and not isinstance(given, str) else [given]
