"""Putting back what a conversation's last run with changes did to its workspace."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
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
from tenuto.workspace.checkpoints.snapshot import read_note, snapshot
from tenuto.workspace.orphans import end_leftovers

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


@dataclass(slots=True)
class _Run:
    id: str
    checkpoints: dict[str, list[ev.CheckpointSaved]] = field(default_factory=dict)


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
        for run in reversed(runs):
            found = [await in_thread(_plan, conversation, run, name, to) for name in run.checkpoints]
            if not any(changed for changed, _, _ in found):
                continue
            last_step = max(saved[-1].iteration for saved in run.checkpoints.values())
            if to > max(last_step, state.iterations if run is runs[-1] else 0):
                raise SettingsError(
                    f"There is no step {to} to go back to. The last with effects is {last_step}."
                )
            outcomes = []
            for _, plan, closing in found:
                if plan is None:
                    continue
                if plan.empty or not await confirm(plan):
                    outcomes.append(Outcome(plan, False, [], plan.conflicts))
                    continue
                if closing and run is runs[-1]:
                    await _record(writer, state, closing)
                left = await finish_in_thread(_apply, conversation, plan)
                restored = [path for path in plan.files if path not in left]
                outcomes.append(Outcome(plan, True, restored, plan.conflicts | left))
                await _tell(writer, state, restored, to_start=not to)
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


async def _read(journal: Journal, conversation: str) -> tuple[State, list[_Run]]:
    state = State()
    runs: list[_Run] = []
    async for page in journal.read(conversation):
        for event in page:
            state.apply(event)
            if isinstance(event, ev.RunStarted) and not event.agent:
                runs.append(_Run(event.run_id))
            elif isinstance(event, ev.CheckpointSaved):
                runs[-1].checkpoints.setdefault(event.workspace, []).append(event)
    return state, runs


def _plan(
    conversation: str, run: _Run, name: str, to: int
) -> tuple[bool, Plan | None, ev.CheckpointSaved | None]:
    """Whether the run changed anything, the plan, and the closing checkpoint that a crash left out."""
    workspace, saved, closing = Path(name), run.checkpoints[name], None
    if not workspace.is_dir():
        raise CheckpointError(f"The workspace {name} is gone. Make that folder again, then undo.")
    with locked(store_of(workspace), workspace) as git:
        read_note(git, saved[0].tree)
        if saved[-1].phase == "before":
            tree = snapshot_after_crash(git, conversation, run.id, saved[-1].tree)
            closing = replace(saved[-1], tree=tree, phase="after", agent="")
            saved = [*saved, closing]
        if not _changed_anything(git, saved):
            return False, None, None
        spans = steps_after(saved, to) or [(saved[-1].tree, saved[-1].tree)]
        return True, make_plan(git, spans, snapshot(git, conversation)), closing


def _changed_anything(git: Git, saved: list[ev.CheckpointSaved]) -> bool:
    return any(
        changes(git, *span) or folders(git, span[0]) != folders(git, span[1])
        for span in steps_after(saved, 0)
    )


def _apply(conversation: str, plan: Plan) -> dict[str, str]:
    with locked(store_of(plan.workspace), plan.workspace) as git:
        # The question may have stood for an hour, so look again.
        return restore(git, plan, snapshot(git, conversation))


async def _tell(writer: JournalWriter, state: State, restored: list[str], *, to_start: bool) -> None:
    if restored and to_start:
        await _record(writer, state, ev.FilesChanged((), tuple(map(encodable, restored))))
    if restored:
        await _record(writer, state, ev.NoticeAdded("undo", _NOTICE.format(_some(restored))))


async def _record(writer: JournalWriter, state: State, event: ev.Event) -> None:
    event = replace(event, seq=state.seq + 1, time=time.time())
    await writer.append([event], sync=True)
    state.apply(event)
