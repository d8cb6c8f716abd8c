"""Putting back what a conversation's run did to its workspace, and taking that back in turn."""

import shlex
import time
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from msgspec.structs import replace

from tenuto.core import events as ev
from tenuto.core.journal import Journal, JournalWriter
from tenuto.core.state import State
from tenuto.util.errors import SettingsError
from tenuto.util.tasks import finish_in_thread, in_thread
from tenuto.util.text import encodable, one_line
from tenuto.workspace.checkpoints.git import CheckpointError, locked, store_of
from tenuto.workspace.checkpoints.history import RunLog, checkpoints_in, close_span, runs_of
from tenuto.workspace.checkpoints.messages import caveats, conflict_lines, some
from tenuto.workspace.checkpoints.plan import Plan
from tenuto.workspace.checkpoints.restore import restore, save_replaced
from tenuto.workspace.checkpoints.targets import choose_run, plan_redo, plan_undo, redoable
from tenuto.workspace.orphans import end_leftovers

__all__ = ["Outcome", "caveats", "undo"]

_NOTICES = {
    "undo": "The user undid your changes to these files, so read them again before you rely on them: {}",
    "redo": "The user brought back changes that had been undone, so read these files again: {}",
}


@dataclass(frozen=True, slots=True)
class Outcome:
    plan: Plan
    applied: bool
    """False if there was nothing to put back, or the answer was no."""
    restored: list[str]
    conflicts: dict[str, str]
    way_back: str = ""

    @property
    def complete(self) -> bool:
        return not (self.conflicts or self.plan.lost or self.plan.moved or self.plan.remains)

    def lines(self) -> list[str]:
        """What to tell the user at the end. If the plan had anything in it, they have seen its `caveats`."""
        if self.plan.empty:
            return [
                "Nothing to put back." if self.complete else "Nothing can be put back.",
                *caveats(self.plan),
            ]
        if not self.applied:
            return ["Nothing was changed."]
        count = len(self.restored)
        new = {path: why for path, why in self.conflicts.items() if path not in self.plan.conflicts}
        rest = "" if self.complete else " Not everything could be put back; see above."
        return [*conflict_lines(new), f"Put back {count} file{'s' * (count != 1)}.{rest}{self.way_back}"]


async def undo(
    journal: Journal,
    conversation: str,
    *,
    confirm: Callable[[Plan], Awaitable[bool]],
    to: int = 0,
    run: int | None = None,
    since_run: str | None = None,
    redo: bool = False,
) -> list[Outcome]:
    """Put files back, with one outcome for each workspace. Raises `ConversationBusy` for a live run.

    Args:
        to: Go back to the end of this step, or with 0 to the run's start.
        run: The run's number in the conversation. By default it is the last that may have changed a file.
        since_run: Undo the run of this id and all later ones.
        redo: Bring back what the last undo removed or overwrote.
    """
    writer = await journal.open(conversation)
    try:
        events = [event async for page in journal.read(conversation) for event in page]
        log = _Log(writer, events)
        # What a crash left running would write over the files that are put back.
        await in_thread(end_leftovers, log.state.processes)
        runs = runs_of(events)
        if redo:
            saved = redoable(events)
            plans, group = await in_thread(plan_redo, saved), saved[0].group if saved else ""
            chosen = [each for each in runs if each.id in group]
        else:
            closings = await in_thread(_close_spans, conversation, runs)
            chosen = await in_thread(choose_run, conversation, runs, run, since_run)
            _require_step(to, chosen, runs, log.state)
            plans = await in_thread(plan_undo, conversation, runs, chosen, to)
            group = f"{' '.join(each.id for each in chosen)} {to}"
        outcomes = []
        for plan in plans:
            if not plan.empty and not await confirm(plan):
                outcomes.append(Outcome(plan, False, [], plan.conflicts))
                continue
            for closing in () if redo or plan.empty else closings.pop(str(plan.workspace), ()):
                await log.record(closing)
            outcome = await _carry_out(log, conversation, plan, "redo" if redo else "undo", group)
            if chosen[-1:] == runs[-1:] and not to:
                await _update_files_changed(log, outcome, redo)
            outcomes.append(outcome)
        return outcomes
    finally:
        await writer.close()


class _Log:
    """Adds events to a conversation that has no live run."""

    def __init__(self, writer: JournalWriter, events: Sequence[ev.Event]) -> None:
        self._writer, self.state = writer, State()
        for event in events:
            self.state.apply(event)

    async def record(self, event: ev.Event) -> None:
        event = replace(event, seq=self.state.seq + 1, time=time.time(), version=ev.version_of(event))
        await self._writer.append([event], sync=True)
        self.state.apply(event)


def _close_spans(conversation: str, runs: list[RunLog]) -> dict[str, list[ev.CheckpointSaved]]:
    """Give each run the closing checkpoints that a crash left out. Returns those of the last run."""
    closings: dict[str, list[ev.CheckpointSaved]] = {}
    for run in runs:
        for workspace in map(Path, run.workspaces):
            saved = checkpoints_in(run.events, workspace)
            if saved[-1].phase == "before" and workspace.is_dir():
                with locked(store_of(workspace), workspace) as git:
                    run.events.append(closing := close_span(git, conversation, run.id, saved))
                closings[str(workspace)] = [closing] if run is runs[-1] else []
    return closings


def _require_step(to: int, chosen: list[RunLog], runs: list[RunLog], state: State) -> None:
    if chosen:
        events = (e for e in chosen[0].events if isinstance(e, ev.CheckpointSaved | ev.CheckpointFailed))
        last = max((event.iteration for event in events), default=0)
        if to > max(last, state.iterations if chosen[0] is runs[-1] else 0):
            raise SettingsError(f"There is no step {to} to go back to. The last with effects is {last}.")


async def _carry_out(
    log: _Log, conversation: str, plan: Plan, cause: Literal["undo", "redo"], group: str
) -> Outcome:
    def save() -> str:
        with locked(store_of(plan.workspace), plan.workspace) as git:
            return save_replaced(git, conversation, plan)

    def apply() -> dict[str, str]:
        with locked(store_of(plan.workspace), plan.workspace) as git:
            return restore(git, plan)

    if plan.empty and (cause == "undo" or plan.conflicts):
        return Outcome(plan, False, [], plan.conflicts)
    try:
        checkpoint = await in_thread(save)
    except CheckpointError as error:
        problem = f"Nothing was changed, since what it would replace can't be saved first. {error}"
        raise CheckpointError(problem) from error
    event = ev.FilesRestored(str(plan.workspace), checkpoint, cause, tuple(map(encodable, plan.files)), group)
    # An undo is journalled first, so that a killed one can be redone. A redo is journalled once it is
    # whole, so that until then it can be run again.
    if cause == "undo":
        await log.record(event)
    left = await finish_in_thread(apply)
    if cause == "redo" and not (left or plan.conflicts):
        await log.record(event)
    if restored := [path for path in plan.files if path not in left]:
        await log.record(ev.NoticeAdded("undo", _NOTICES[cause].format(some(restored))))
    command = f"tenuto undo {shlex.quote(one_line(conversation, 1000))} --redo"
    way_back = f" To take this back: {command}" if cause == "undo" else ""
    return Outcome(plan, not plan.empty, restored, plan.conflicts | left, way_back)


async def _update_files_changed(log: _Log, outcome: Outcome, redo: bool) -> None:
    """It takes in the files that were back already, as after an undo that was killed."""
    paths = {encodable(path) for path in (*outcome.restored, *outcome.plan.already_back)}
    listed = log.state.run.files_changed
    if redo and paths - listed:
        await log.record(ev.FilesChanged(tuple(sorted(paths - listed))))
    elif not redo and paths & listed:
        await log.record(ev.FilesChanged((), tuple(sorted(paths & listed))))
