"""Saving the workspace around each step with effects, for `tenuto undo` and `files_changed`."""

import asyncio
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Literal

from tenuto.core.events import CheckpointSaved, FilesChanged, WarningRaised
from tenuto.core.plugin import Wiring
from tenuto.core.state import State
from tenuto.core.tool import Runtime
from tenuto.core.workspace import Workspace
from tenuto.util.tasks import in_thread
from tenuto.util.text import encodable
from tenuto.workspace.checkpoints.changes import changes
from tenuto.workspace.checkpoints.crash import Heartbeat, snapshot_after_crash
from tenuto.workspace.checkpoints.git import CheckpointError, NoCheckpoints, locked, store_of
from tenuto.workspace.checkpoints.snapshot import snapshot


class Checkpoints:
    """`private` paths, such as a journal inside the workspace, are never saved or put back."""

    def __init__(self, workspace: Workspace | Path, private: Collection[Path] = ()) -> None:
        self._root = workspace if isinstance(workspace, Path) else workspace.root
        self._private = private

    @asynccontextmanager
    async def attach(self, runtime: Runtime, wiring: Wiring) -> AsyncIterator[None]:
        run = _RunCheckpoints(runtime, self._root, self._private)
        wiring.before_effects.append(run.before_effects)
        wiring.after_effects.append(run.after_effects)
        if run.span_open:
            await run.save("after", crashed=True)
        try:
            yield
        finally:
            try:
                if run.span_open:
                    await run.save("after")
            finally:
                run.stop_heartbeat()


class _RunCheckpoints:
    """One run's checkpoints. What changes between a "before" and the next checkpoint is the run's doing."""

    def __init__(self, runtime: Runtime, workspace: Path, private: Collection[Path]) -> None:
        self._runtime = runtime
        self._workspace = workspace
        self._private = private
        self._lock = asyncio.Lock()
        self._busy: set[State] = set()
        self._heartbeat: Heartbeat | None = None
        self._warned = self._off = False

    @property
    def span_open(self) -> bool:
        saved = self._runtime.root.run.checkpoints.get(str(self._workspace))
        return saved is not None and saved[1].phase == "before"

    async def before_effects(self, runtime: Runtime, _: object = None) -> None:
        self._busy.add(runtime.state)
        await self.save("before")

    async def after_effects(self, runtime: Runtime) -> None:
        self._busy = {state for state in self._busy if state.batch and state is not runtime.state}
        # A sub-agent's batch or a background process may still be writing.
        if self.span_open:
            await self.save("before" if self._busy or runtime.root.processes else "after")

    async def save(self, phase: Literal["before", "after"], *, crashed: bool = False) -> None:
        runtime = self._runtime
        async with self._lock:
            if self._off:
                return
            assert runtime.root.run.started
            run_id, iteration = runtime.root.run.started.run_id, runtime.root.iterations
            first, last = runtime.root.run.checkpoints.get(str(self._workspace), (None, None))
            span = (first.tree, last.tree) if first and last and last.phase == "before" else None
            try:
                tree, changed = await in_thread(self._snapshot, span, run_id if crashed else None)
            except CheckpointError as error:
                self._warn(error)
                return
            if changed:
                runtime.record(changed)
            runtime.record(CheckpointSaved(str(self._workspace), tree, iteration, phase))
            if phase == "after":
                self.stop_heartbeat()
            elif not self._heartbeat:
                self._heartbeat = Heartbeat(store_of(self._workspace), runtime.conversation, run_id)

    def stop_heartbeat(self) -> None:
        if self._heartbeat:
            self._heartbeat.stop()
            self._heartbeat = None

    def _snapshot(
        self, span: tuple[str, str] | None, crashed_run: str | None
    ) -> tuple[str, FilesChanged | None]:
        """`span` is the run's first checkpoint, and the one since which it has been at work."""
        conversation, name = self._runtime.conversation, str(self._workspace)
        if encodable(name) != name:
            raise NoCheckpoints("the workspace's path is not valid UTF-8. Rename that folder.")
        with locked(store_of(self._workspace), self._workspace) as git:
            if span and crashed_run:
                tree = snapshot_after_crash(git, conversation, crashed_run, span[1], self._private)
            else:
                tree = snapshot(git, conversation, self._private)
            found = changes(git, span[1], tree) if span else {}
            touched = [path for path, change in found.items() if not change.after_crash]
            if not (span and touched):
                return tree, None
            differing = set(touched) if span[0] == span[1] else changes(git, span[0], tree)
        paths = tuple(encodable(path) for path in touched if path in differing)
        return tree, FilesChanged(paths, tuple(encodable(path) for path in touched if path not in differing))

    def _warn(self, error: CheckpointError) -> None:
        self._off = isinstance(error, NoCheckpoints)
        if not self._warned:
            self._warned = True
            self._runtime.record(
                WarningRaised(encodable(f"No checkpoint, so undo may miss changes: {error}"))
            )
