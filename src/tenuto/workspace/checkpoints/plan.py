"""Deciding what may be put back, so that no file's only copy is lost."""

import os
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from tenuto.util.text import MB
from tenuto.workspace.checkpoints.capture.compare import MOVED_IN
from tenuto.workspace.checkpoints.capture.files import fingerprint, is_folder, read_files
from tenuto.workspace.checkpoints.capture.listing import IGNORED, child
from tenuto.workspace.checkpoints.capture.scan import FILE_BYTES
from tenuto.workspace.checkpoints.git import Git
from tenuto.workspace.checkpoints.other_runs import OTHER_RUN
from tenuto.workspace.checkpoints.patch import is_stored, patch
from tenuto.workspace.checkpoints.records import Change, Step, Version, ancestors

CHANGED_SINCE = "changed by someone else since"
TOO_LARGE = f"over {FILE_BYTES // MB} MB"


@dataclass(slots=True)
class Plan:
    workspace: Path
    title: str = ""
    """Which run it is about."""
    files: dict[str, Change] = field(default_factory=dict)
    """Each from what it is now to what it will be."""
    remove_folders: list[str] = field(default_factory=list)
    make_folders: list[str] = field(default_factory=list)
    diff: str = ""
    already_back: list[str] = field(default_factory=list)
    conflicts: dict[str, str] = field(default_factory=dict)
    """Files that the run changed and that are left alone, each with the reason."""
    other_runs: list[str] = field(default_factory=list)
    """Files that changed during the run's steps, but that another run wrote."""
    lost: dict[str, str] = field(default_factory=dict)
    """What the run changed and no checkpoint holds, each with what happened to it."""
    remains: list[str] = field(default_factory=list)
    """Sentences on what else can't be put back: commits, and steps with no checkpoint."""
    not_covered: dict[str, str] = field(default_factory=dict)
    """Files and folders that the checkpoints don't hold, each with the reason."""
    hint: str = ""

    @property
    def empty(self) -> bool:
        return not (self.files or self.remove_folders or self.make_folders)


def make_plan(git: Git, steps: Sequence[Step]) -> Plan:
    """The plan that reverses these steps."""
    plan = Plan(git.workspace)
    histories: dict[str, list[Change]] = {}
    for step in steps:
        for path, change in step.files.items():
            histories.setdefault(path, []).append(change)
    removed = _note_losses(plan, steps)
    present = read_files(git, histories, store=False)
    copies = _copies_of(git.workspace, removed, histories)
    for path, history in sorted(histories.items()):
        original, current = history[0].old, present[path]
        if current == original:
            plan.already_back.append(path)
        elif all(change.keep == OTHER_RUN for change in history):
            plan.other_runs.append(path)
        elif not is_stored(Change(original, history[-1].new)):
            plan.conflicts[path] = TOO_LARGE
        elif current not in _own_versions(history):
            plan.conflicts[path] = next((change.keep for change in history if change.keep), CHANGED_SINCE)
        elif current and not current.stored:
            plan.conflicts[path] = TOO_LARGE
        elif path in copies:
            plan.conflicts[path] = f"it may be the only copy of {copies[path]}"
        else:
            plan.files[path] = Change(current, original)
    _keep_renamed(plan, histories)
    _plan_folders(plan, steps)
    plan.diff = patch(git, plan.files).decode(errors="replace")
    return plan


def _own_versions(history: list[Change]) -> set[Version | None]:
    """The versions that the run alone led to. One built on someone else's edit holds that edit too."""
    own = {history[0].old}
    for change in history:
        if change.old in own and not change.keep:
            own.add(change.new)
    return own


def _keep_renamed(plan: Plan, histories: dict[str, list[Change]]) -> None:
    """A file that the run moved in from an uncovered place is left alone under any later name too."""
    changes = [change for history in histories.values() for change in history]
    moved_in = {change.new.content for change in changes if change.new and change.keep == MOVED_IN}
    last = (histories[path][-1].new for path in plan.conflicts)
    renamed = moved_in - {version.content for version in last if version}
    for path, history in histories.items():
        if (
            path in plan.files
            and plan.files[path].old
            and any(c.new and c.new.content in renamed for c in history)
        ):
            plan.conflicts[path] = MOVED_IN
            del plan.files[path]


def _note_losses(plan: Plan, steps: Iterable[Step]) -> dict[str, str]:
    """Name the ignored paths that the steps removed or changed. Returns the removed ones' fingerprints."""
    net: dict[str, tuple[str | None, str | None]] = {}
    for step in steps:
        net |= {path: (net.get(path, entries)[0], entries[1]) for path, entries in step.ignored.items()}
        plan.lost |= dict.fromkeys(step.outside, "outside the workspace")
    removed = {}
    for path, (was, now) in sorted(net.items()):
        if was and not now and not os.path.lexists(plan.workspace / path):
            plan.lost[path], removed[path] = "ignored, and removed or moved", was
        elif was and now and was != now and was.startswith(f"{IGNORED}file"):
            plan.lost[path], removed[path] = "ignored, and changed", was
    return removed


def _copies_of(workspace: Path, removed: dict[str, str], files: Collection[str]) -> dict[str, str]:
    """The files that look like a copy of a lost ignored path, or that lie in one, each with that path."""
    # The time of a large file is left out, since a copy has a new one. Empty things have no fingerprint.
    sources = {tuple(entry[1:].split()[:2]): path for path, entry in removed.items() if " " in entry}
    if not sources:
        return {}
    found = {}
    for path in {*files, *ancestors(files)}:
        with suppress(OSError):
            place = f"{workspace}/{path}"
            if source := sources.get(tuple(fingerprint(place, os.lstat(place)).split()[:2])):
                found[path] = source
    return {path: found[place] for path in files for place in (path, *ancestors([path])) if place in found}


def _plan_folders(plan: Plan, steps: Iterable[Step]) -> None:
    made: dict[str, bool] = {}
    for step in steps:
        made = step.folders | made
    going = {path for path, change in plan.files.items() if change.new is None}
    for folder in sorted((path for path, is_new in made.items() if is_new), reverse=True):
        with suppress(OSError):
            inside = (child(folder, name) for name in os.listdir(plan.workspace / folder))
            if is_folder(plan.workspace, folder) and going.issuperset(inside):
                plan.remove_folders.append(folder)
                going.add(folder)
    wanted = ancestors(plan.files.keys() - going).union(path for path, is_new in made.items() if not is_new)
    plan.make_folders = sorted(path for path in wanted if not is_folder(plan.workspace, path))
