"""A folder on this machine, with its permissions, its sandbox, its processes and its checkpoints."""

import os
from collections.abc import AsyncIterator, Iterable
from contextlib import AbstractContextManager, asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from tenuto.core.tool import Runtime
from tenuto.core.workspace import Workspace
from tenuto.permissions.policy import Policy
from tenuto.util.errors import SettingsError
from tenuto.workspace.jobs import Jobs
from tenuto.workspace.protected import real
from tenuto.workspace.sandbox.sandbox import Sandbox

if TYPE_CHECKING:
    from tenuto.workspace.checkpoints.git import Git

PathLike = str | os.PathLike[str]


@dataclass(frozen=True, slots=True, eq=False)
class LocalWorkspace:
    """Any number of runs can share one. Each run has its own processes."""

    root: Path
    policy: Policy
    sandbox: Sandbox
    moved_from: "LocalWorkspace | None" = None

    def at(self, root: Path) -> "LocalWorkspace":
        sandbox = replace(self.sandbox, workspace=real(root))
        return LocalWorkspace(real(root), self.policy, sandbox, self.moved_from or self)

    def in_run(self, current: Workspace | None) -> "LocalWorkspace":
        return current if isinstance(current, LocalWorkspace) and current.moved_from is self else self

    def jobs(self, runtime: Runtime) -> Jobs:
        jobs: Jobs = runtime.locals[self]
        return jobs

    @asynccontextmanager
    async def processes(self, runtime: Runtime) -> AsyncIterator[Jobs]:
        """The run's commands. Leaving the block ends them."""
        jobs = runtime.locals[self] = Jobs(self.sandbox)
        hurry = True
        try:
            yield jobs
            hurry = False
        finally:
            await jobs.close(runtime, hurry=hurry)

    def checkpoints(self) -> AbstractContextManager["Git"]:
        from tenuto.workspace.checkpoints.git import locked, store_of

        return locked(store_of(self.root), self.root)


def open_workspace(
    path: PathLike,
    policy: Policy,
    *,
    sandbox: str = "auto",
    network: bool = False,
    writable: Iterable[PathLike] = (),
) -> LocalWorkspace:
    root = real(os.path.expanduser(path))
    if not os.path.isdir(root):
        problem = "is not a folder" if os.path.exists(root) else "does not exist"
        raise SettingsError(f"The workspace {path} {problem}. Name an existing folder.")
    folders = [writable] if isinstance(writable, str | os.PathLike) else writable
    extra = tuple(real(root / os.path.expanduser(folder)) for folder in folders)
    return LocalWorkspace(root, policy, Sandbox(root, sandbox, network, extra))
