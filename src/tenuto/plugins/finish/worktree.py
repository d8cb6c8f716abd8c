"""Running in a git worktree, on a branch of the conversation's own."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from msgspec.structs import replace

from tenuto.core import events as ev
from tenuto.core.plugin import Wiring
from tenuto.core.tool import Runtime
from tenuto.core.workspace import Workspace
from tenuto.plugins.user_code import command_fault
from tenuto.util.errors import SettingsError
from tenuto.util.tasks import finish_in_thread, in_thread
from tenuto.util.text import encodable, one_line
from tenuto.workspace.worktree import commit, create
from tenuto.workspace.worktree.place import Place, WorktreeError

SETUP_SECONDS = 3_600.0


class Worktree:
    def __init__(self, workspace: Workspace, setup: str | None, copy: Sequence[str]) -> None:
        self._workspace, self._setup, self._copy = workspace, setup, copy

    @asynccontextmanager
    async def attach(self, runtime: Runtime, wiring: Wiring) -> AsyncIterator[None]:
        unused = False
        was_ready = bool(runtime.root.worktree and runtime.root.worktree.ready)
        try:
            place = await self._open(runtime, warnings := list[str]())
        except (WorktreeError, OSError) as error:
            raise SettingsError(f"--worktree (worktree=True) can't be used. {error}") from error
        try:
            for text in warnings:
                _warn(runtime, text)
            wiring.workspace = self._workspace.at(place.workspace)
            wiring.facts["Worktree"] = f"your changes are committed to {place.branch} when you finish"
            yield
        except SettingsError:
            # Another setting was refused before any work, so a corrected command can use the same name.
            unused = not (was_ready or runtime.root.usage.total_tokens)
            raise
        finally:
            if unused:
                await finish_in_thread(create.remove, place, False)
                runtime.record(_event(place))
            else:
                await _commit(runtime, place)

    async def _open(self, runtime: Runtime, warnings: list[str]) -> Place:
        known = runtime.root.worktree
        runtime.record(ev.Progress("Preparing the worktree"))
        place = await in_thread(create.locate, self._workspace.root, runtime.conversation, known)
        if known and known.ready and place.is_made:
            await finish_in_thread(create.reopen, place, warnings)
        else:
            if not (known and known.ready):
                await in_thread(create.require_new, place, known is not None, warnings)
                # Recorded first, so that after a crash the branch is known to be ours.
                runtime.record(_event(place), sync=True)
                await runtime.flush()
            await self._make(runtime, place, warnings, keep_branch=bool(known and known.ready))
        runtime.record(replace(_event(place), ready=True), sync=True)
        return place

    async def _make(self, runtime: Runtime, place: Place, warnings: list[str], *, keep_branch: bool) -> None:
        try:
            await finish_in_thread(create.make, place, self._workspace.root, self._copy, warnings)
            if self._setup:
                runtime.record(ev.Progress(f"Running the setup `{one_line(self._setup)}`"))
                done = await self._workspace.at(place.workspace).run(
                    runtime, self._setup, timeout=SETUP_SECONDS
                )
                if problem := command_fault(done, SETUP_SECONDS):
                    raise SettingsError(f"The setup `{one_line(self._setup)}` failed. {_ends(problem)}")
            place.save()
        except BaseException:
            await finish_in_thread(create.remove, place, keep_branch)
            raise


async def _commit(runtime: Runtime, place: Place) -> None:
    run = runtime.root.run
    prompt = run.started.prompt.content.strip().partition("\n")[0] if run.started else ""
    message = f"{one_line(prompt, 72)}\n\nTenuto conversation: {one_line(runtime.conversation)}\n"
    try:
        for text in await finish_in_thread(commit.release, place, message, run.files_changed):
            _warn(runtime, text)
    except (WorktreeError, OSError) as error:
        _warn(runtime, f"The work is not committed, and is still in {place.folder}. {error}")
        runtime.record(ev.FilesChanged(()))  # The branch is not what was verified.


def _warn(runtime: Runtime, text: str) -> None:
    runtime.record(ev.WarningRaised(encodable(text)))


def _event(place: Place) -> ev.WorktreeOpened:
    return ev.WorktreeOpened(str(place.repository), str(place.workspace), place.branch, place.base)


def _ends(problem: str) -> str:
    """The status, and the end of the output, which is where the cause usually is."""
    status, _, output = problem.partition("\n")
    return f"{status} {output[-1_500:]}"
