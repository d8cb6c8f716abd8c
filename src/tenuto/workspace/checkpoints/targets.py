"""Choosing the steps that an undo or a redo reverses."""

import shlex
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from tenuto.core import events as ev
from tenuto.util.errors import SettingsError
from tenuto.util.text import one_line
from tenuto.workspace.checkpoints.capture.listing import Listing, is_ignored, is_large
from tenuto.workspace.checkpoints.capture.snapshot import branches
from tenuto.workspace.checkpoints.git import CheckpointError, Git, locked, store_of
from tenuto.workspace.checkpoints.history import (
    USERS_OWN,
    RunLog,
    checkpoints_in,
    entries_of,
    read_checkpoint,
)
from tenuto.workspace.checkpoints.messages import branch_lines
from tenuto.workspace.checkpoints.plan import TOO_LARGE, Plan, make_plan
from tenuto.workspace.checkpoints.records import Step, load_checkpoint


def choose_run(conversation: str, runs: list[RunLog], number: int | None, since: str | None) -> list[RunLog]:
    """Unasked, a run is passed over only if it is certain that it changed nothing."""
    if since is not None:
        return next((runs[run.number - 1 :] for run in runs if run.id == since), [])
    if number is not None:
        return [run_numbered(runs, number)]
    return next(([run] for run in reversed(runs) if _may_have_changed(conversation, run)), [])


def run_numbered(runs: list[RunLog], number: int) -> RunLog:
    if not 1 <= number <= len(runs):
        raise SettingsError(f"There is no run {number}. The conversation has {len(runs)}.")
    return runs[number - 1]


def plan_undo(conversation: str, runs: list[RunLog], chosen: list[RunLog], to: int) -> list[Plan]:
    plans = []
    for name in dict.fromkeys(name for run in chosen for name in run.workspaces):
        with _opened(name) as git:
            steps = [step for run in chosen for step in _own_steps(git, conversation, run, to)]
            plans.append(plan := make_plan(git, steps))
            if any(step.refs for step in steps):
                plan.remains += branch_lines(steps, branches(git))
            plan.not_covered = _not_covered(git, chosen, steps, plan)
            if chosen[0].number > 1 and not any(step.files for step in steps):
                command = f"tenuto undo {shlex.quote(one_line(conversation, 1000))} --run N"
                plan.hint = f"This is run {chosen[0].number}. To undo an earlier one: {command}"
    failures = [failure for run in chosen for failure in run.failures if failure.iteration > to]
    plans = plans or [Plan(Path(failure.workspace)) for failure in failures[:1]]
    if failures:
        numbers = ", ".join(map(str, dict.fromkeys(failure.iteration for failure in failures)))
        plans[0].remains.append(
            f"There is no checkpoint for step {one_line(numbers)}, so what it changed can't be put back: "
            f"{one_line(failures[0].error, 500)}"
        )
    for plan in plans:
        later = " and the later ones" if len(chosen) > 1 else ""
        plan.title = f'Run {chosen[0].number} of {len(runs)}{later}: "{one_line(chosen[0].prompt, 60)}"'
        if branch := chosen[0].branch:
            plan.hint = f"This changes only the run's worktree. The branch {branch} keeps its commits."
    return plans


def redoable(events: Iterable[ev.Event]) -> list[ev.FilesRestored]:
    """The last undo that is not yet redone. One that was killed and run again has several events."""
    stack: list[ev.FilesRestored] = []
    for event in events:
        if isinstance(event, ev.FilesRestored) and event.cause == "redo":
            stack = [e for e in stack if (e.group, e.workspace) != (event.group, event.workspace)]
        elif isinstance(event, ev.FilesRestored) and event.cause != "attempt":
            stack.append(event)
    return [event for event in stack if event.group == stack[-1].group]


def plan_redo(saved: Sequence[ev.FilesRestored]) -> list[Plan]:
    plans = []
    for name in dict.fromkeys(event.workspace for event in saved):
        with _opened(name) as git:
            steps = (
                load_checkpoint(git, event.checkpoint).step for event in saved if event.workspace == name
            )
            plans.append(plan := make_plan(git, [step for step in steps if step]))
            plan.title = (
                "What the last undo replaced" if saved[0].cause == "undo" else "What the run set aside"
            )
    return plans


@contextmanager
def _opened(name: str) -> Iterator[Git]:
    if not Path(name).is_dir():
        raise CheckpointError(f"The workspace {name} is gone. Make that folder again, then undo.")
    with locked(store_of(Path(name)), Path(name)) as git:
        yield git


def _own_steps(git: Git, conversation: str, run: RunLog, after: int = 0) -> list[Step]:
    entries = entries_of(git, conversation, run.events)
    return [entry.step for entry in entries if entry.iteration > after and entry.cause not in USERS_OWN]


def _may_have_changed(conversation: str, run: RunLog) -> bool:
    for name in run.workspaces:
        with _opened(name) as git:
            steps = _own_steps(git, conversation, run)
            if any(step.files or step.folders or step.ignored or step.refs or step.outside for step in steps):
                return True
            if _not_covered(git, [run], steps, Plan(git.workspace)):
                return True
    return bool(run.failures)


def _not_covered(git: Git, runs: list[RunLog], steps: list[Step], plan: Plan) -> dict[str, str]:
    """What a command could have changed unseen. Those that are known to have changed come first."""
    saved = [event for run in runs for event in checkpoints_in(run.events, git.workspace)]
    found: dict[str, str] = {}
    for order in (saved, saved[::-1]):
        listings = (read_checkpoint(git, event).listing for event in order)
        for path, entry in Listing(git, next(filter(None, listings), "")).entries():
            if (is_ignored(entry) or is_large(entry)) and path.rpartition("/")[2] != ".git":
                found[path] = "ignored" if is_ignored(entry) else TOO_LARGE
    touched = {path for step in steps for path in step.ignored}
    named = {*plan.lost, *plan.moved, *(path for step in steps for path in step.files)}
    return {path: found[path] for path in sorted(found.keys() - named, key=lambda p: (p not in touched, p))}
