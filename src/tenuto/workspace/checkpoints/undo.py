"""Putting back what a conversation's last run with changes did to its workspace."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from tenuto.core import events as ev
from tenuto.core.journal import Journal, JournalWriter
from tenuto.core.state import State
from tenuto.util.errors import SettingsError
from tenuto.util.tasks import finish_in_thread, in_thread
from tenuto.util.text import encodable, one_line
from tenuto.workspace.checkpoints.changes import changes, folders
from tenuto.workspace.checkpoints.crash import snapshot_after_crash
from tenuto.workspace.checkpoints.git import CheckpointError, Git, locked, store_of
from tenuto.workspace.checkpoints.plan import Plan, make_plan, steps_after
from tenuto.workspace.checkpoints.restore import restore
from tenuto.workspace.checkpoints.snapshot import read_manifest, snapshot
from tenuto.workspace.orphans import end_leftovers

_ByWorkspace = dict[str, list[ev.CheckpointSaved]]
_NAMED = 20
_NOTICE = "The user undid your changes to these files, so read them again before you rely on them: {}"


@dataclass(frozen=True, slots=True)
class Outcome:
    plan: Plan
    applied: bool
    """False if there was nothing to put back, or the answer was no."""
    restored: list[str]
    conflicts: dict[str, str]

    def lines(self) -> list[str]:
        """What to tell the user at the end. If the plan had anything in it, they have seen its `caveats`."""
        if self.plan.empty:
            return ["Nothing to put back.", *caveats(self.plan)]
        if not self.applied:
            return ["Nothing was changed."]
        count = len(self.restored)
        new = {path: why for path, why in self.conflicts.items() if path not in self.plan.conflicts}
        return [f"Put back {count} file{'s' * (count != 1)}.", *_conflict_lines(new)]


async def undo(
    journal: Journal, conversation: str, *, to: int = 0, confirm: Callable[[Plan], Awaitable[bool]]
) -> list[Outcome]:
    """Go back to the end of step `to`, or with 0 to the run's start. One outcome for each workspace.

    It holds the conversation meanwhile, so it raises `ConversationBusy` for a live run.
    """
    writer = await journal.open(conversation)
    try:
        state, runs = await _read(journal, conversation)
        # What a crash left running would write over the files that are put back.
        await in_thread(end_leftovers, state.processes)
        for run_id, run in reversed(runs.items()):
            is_last = run_id == next(reversed(runs))
            found = [await in_thread(_plan, conversation, run_id, saved, to) for saved in run.values()]
            if not any(plan for plan, _ in found):
                continue
            last_step = max(saved[-1].iteration for saved in run.values())
            if to > max(last_step, state.iterations if is_last else 0):
                raise SettingsError(
                    f"There is no step {to} to go back to. The last with effects is {last_step}."
                )
            outcomes = []
            for plan, closing in found:
                if plan is None:
                    continue
                if plan.empty or not await confirm(plan):
                    outcomes.append(Outcome(plan, False, [], plan.conflicts))
                    continue
                if closing and is_last:
                    await _record(writer, state, closing)
                left = await finish_in_thread(_apply, conversation, plan)
                restored = [path for path in plan.files if path not in left]
                outcomes.append(Outcome(plan, True, restored, plan.conflicts | left))
                if restored:
                    await _notify(writer, state, restored, to_start=not to)
            return outcomes
        return []
    finally:
        await writer.close()


def caveats(plan: Plan) -> list[str]:
    """What to show under the diff."""
    lines = [f"Remove folder: {one_line(path)}" for path in reversed(plan.remove_folders)]
    lines += [f"Make folder: {one_line(path)}" for path in plan.make_folders]
    lines += [
        f"Set the mode of {one_line(path)} to {new.permissions:o}"
        for path, (old, new, _) in plan.files.items()
        if old and new and old.kind == new.kind and old.permissions != new.permissions
    ]
    lines += _conflict_lines(plan.conflicts)
    for reason in sorted(set(plan.not_covered.values())):
        lines.append(
            f"Not covered ({reason}): {_some([p for p, why in plan.not_covered.items() if why == reason])}"
        )
    return lines


def _conflict_lines(conflicts: dict[str, str]) -> list[str]:
    return [f"Conflict, left alone: {one_line(path)} ({why})" for path, why in conflicts.items()]


def _some(paths: list[str]) -> str:
    more = f" and {len(paths) - _NAMED} more" if len(paths) > _NAMED else ""
    return ", ".join(one_line(path) for path in paths[:_NAMED]) + more


async def _read(journal: Journal, conversation: str) -> tuple[State, dict[str, _ByWorkspace]]:
    state, runs = State(), dict[str, _ByWorkspace]()
    async for page in journal.read(conversation):
        for event in page:
            state.apply(event)
            if isinstance(event, ev.RunStarted) and not event.agent:
                run = runs[event.run_id] = {}
            elif isinstance(event, ev.CheckpointSaved):
                run.setdefault(event.workspace, []).append(event)
    return state, runs


def _plan(
    conversation: str, run_id: str, saved: list[ev.CheckpointSaved], to: int
) -> tuple[Plan | None, ev.CheckpointSaved | None]:
    """The plan, if the run changed anything, and the closing checkpoint that a crash left out."""
    workspace, closing = Path(saved[0].workspace), None
    if not workspace.is_dir():
        raise CheckpointError(f"The workspace {workspace} is gone. Make that folder again, then undo.")
    with locked(store_of(workspace), workspace) as git:
        read_manifest(git, saved[0].tree)
        if saved[-1].phase == "before":
            tree = snapshot_after_crash(git, conversation, run_id, saved[-1].tree)
            closing = replace(saved[-1], tree=tree, phase="after", agent="")
            saved = [*saved, closing]
        if not _changed_anything(git, saved):
            return None, None
        spans = steps_after(saved, to) or [(saved[-1].tree, saved[-1].tree)]
        return make_plan(git, spans, snapshot(git, conversation)), closing


def _changed_anything(git: Git, saved: list[ev.CheckpointSaved]) -> bool:
    return any(
        changes(git, *span) or folders(git, span[0]) != folders(git, span[1])
        for span in steps_after(saved, 0)
    )


def _apply(conversation: str, plan: Plan) -> dict[str, str]:
    with locked(store_of(plan.workspace), plan.workspace) as git:
        # The question may have stood for an hour, so look again.
        return restore(git, plan, snapshot(git, conversation))


async def _notify(writer: JournalWriter, state: State, restored: list[str], *, to_start: bool) -> None:
    if to_start:
        await _record(writer, state, ev.FilesChanged((), tuple(map(encodable, restored))))
    await _record(writer, state, ev.NoticeAdded("undo", _NOTICE.format(_some(restored))))


async def _record(writer: JournalWriter, state: State, event: ev.Event) -> None:
    event = replace(event, seq=state.seq + 1, time=time.time())
    await writer.append([event], sync=True)
    state.apply(event)
