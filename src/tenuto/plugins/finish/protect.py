"""Protected paths: tools refuse to change them, and what changes by another way is put back."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from tenuto.core import events as ev
from tenuto.core.plugin import Wiring
from tenuto.core.tool import Runtime
from tenuto.core.workspace import Workspace
from tenuto.plugins.checkpoints import RunCheckpoints, checkpoints_of
from tenuto.util.errors import SettingsError
from tenuto.util.tasks import in_thread
from tenuto.util.text import encodable, one_line
from tenuto.workspace.checkpoints.baseline import Baseline, Stamps
from tenuto.workspace.checkpoints.git import CheckpointError
from tenuto.workspace.checkpoints.messages import some

_TO_USER = (
    "Protected files had changed, and were put back: {}. `tenuto undo {} --redo` brings the changes back."
)
_TO_MODEL = "These files are protected, so the changes to them were undone: {}. Do the task without them."
_STUCK = "These protected files have changed, and can't be put back: {}."
_DURING = "It doesn't count, because protected files changed while it ran: {}. They must stay as they are."
_MOUNTS = 500
"""The sandbox gets a mount for each protected path up to this many. The rest are only put back."""


class Protect:
    def __init__(self, workspace: Workspace, patterns: Sequence[str]) -> None:
        self._workspace, self._patterns = workspace, patterns

    @asynccontextmanager
    async def attach(self, runtime: Runtime, wiring: Wiring) -> AsyncIterator[None]:
        workspace = self._workspace.in_run(wiring.workspace)
        checkpoints = checkpoints_of(runtime, workspace)
        assert checkpoints
        try:
            protection = await self._protection(runtime, checkpoints, workspace)
        except CheckpointError as error:
            raise SettingsError(
                f"--protect (protect=) needs checkpoints, and there are none: {error}"
            ) from error
        baseline = protection.baseline
        runtime.record(ev.ProtectionChanged(str(workspace.root), baseline.name), sync=True)
        wiring.workspace = workspace.protecting(baseline.roots()[:_MOUNTS], baseline.covers_place)
        wiring.facts["Protected"] = ", ".join(baseline.patterns)
        runtime.locals[Protection] = protection
        try:
            yield
        finally:
            await checkpoints.settle()
            if not await protection.put_back():
                # Whatever changes from now on is the user's doing, and the next run takes it as it is.
                runtime.record(ev.ProtectionChanged(str(workspace.root), ""))

    async def _protection(
        self, runtime: Runtime, checkpoints: RunCheckpoints, workspace: Workspace
    ) -> "Protection":
        """A run that crashed never let go of its protected files, so they are put back first."""
        held = runtime.root.protection
        if held and held.checkpoint and held.workspace == str(workspace.root):
            old = Protection(
                runtime, checkpoints, await checkpoints.in_store(partial(Baseline.load, held.checkpoint))
            )
            if await old.put_back():
                return old
        take = partial(Baseline.take, runtime.conversation, self._patterns, self._workspace.root)
        return Protection(runtime, checkpoints, await checkpoints.in_store(take))


def protection_of(runtime: Runtime) -> "Protection | None":
    return runtime.locals.get(Protection)


@dataclass(frozen=True, slots=True)
class Watch:
    stamps: Stamps
    had_jobs: bool


@dataclass(frozen=True, slots=True)
class Protection:
    runtime: Runtime
    checkpoints: RunCheckpoints
    baseline: Baseline

    async def put_back(self) -> str | None:
        """Returns what is wrong if the protected files are still not as the user left them."""
        return (await self._put_back())[1]

    async def watch(self) -> Watch:
        return Watch(await in_thread(self.baseline.stamps), bool(self.runtime.root.processes))

    async def changed_since(self, watch: Watch) -> str | None:
        """File times show even a change that was reversed. A check may add files, but a job may not."""
        now = await in_thread(self.baseline.stamps)
        touched = {path for path, _ in watch.stamps.items() ^ now.items()}
        changed, problem = await self._put_back()
        touched.update(changed if watch.had_jobs else ())
        return problem or (_DURING.format(some(sorted(touched))) if touched else None)

    async def _put_back(self) -> tuple[list[str], str | None]:
        runtime = self.runtime
        try:
            if caches := await self.checkpoints.in_store(self.baseline.caches):
                async with self.checkpoints.changing():
                    await in_thread(_remove, caches)
            plan = await self.checkpoints.in_store(self.baseline.plan)
            left = await self.checkpoints.put_back(plan, "protect")
        except CheckpointError as error:
            runtime.record(
                ev.WarningRaised(problem := encodable(f"The protected files can't be checked: {error}"))
            )
            runtime.record(ev.FilesChanged(()))
            return [], problem
        if restored := [path for path in plan.files if path not in left]:
            runtime.record(ev.WarningRaised(_TO_USER.format(some(restored), one_line(runtime.conversation))))
            runtime.record(ev.NoticeAdded("info", _TO_MODEL.format(some(restored))))
        if not left:
            return restored, None
        runtime.record(
            ev.WarningRaised(problem := _STUCK.format(some([f"{p} ({why})" for p, why in left.items()])))
        )
        runtime.record(ev.FilesChanged(()))
        return restored, problem


def _remove(files: Sequence[Path]) -> None:
    for file in files:
        with suppress(OSError):
            file.unlink()
