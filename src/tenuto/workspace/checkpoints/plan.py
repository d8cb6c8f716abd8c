"""Deciding what an undo may put back."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import pairwise
from pathlib import Path

from tenuto.core.events import CheckpointSaved
from tenuto.workspace.checkpoints.changes import LARGE, Change, Version, changes, files, folders, within
from tenuto.workspace.checkpoints.git import Git, joined
from tenuto.workspace.checkpoints.scan import FILE_BYTES, ancestors
from tenuto.workspace.checkpoints.snapshot import read_manifest

CHANGED_SINCE = "changed by someone else since"
TOO_LARGE = f"over {FILE_BYTES >> 20} MB"


@dataclass(frozen=True, slots=True)
class Plan:
    workspace: Path
    files: dict[str, Change]
    """Each from what it is now to what it will be."""
    remove_folders: list[str]
    make_folders: list[str]
    diff: str
    conflicts: dict[str, str]
    """Files that the run changed and that are left alone, each with the reason."""
    not_covered: dict[str, str]
    """Files and folders that the checkpoints don't hold, each with the reason."""

    @property
    def empty(self) -> bool:
        return not (self.files or self.remove_folders or self.make_folders)


def steps_after(checkpoints: Sequence[CheckpointSaved], step: int) -> list[tuple[str, str]]:
    """The spans in which the run was at work. What changed between them is someone else's doing."""
    spans = pairwise(checkpoints)
    return [(a.tree, b.tree) for a, b in spans if a.phase == "before" and a.iteration > step]


def make_plan(git: Git, spans: Sequence[tuple[str, str]], now: str) -> Plan:
    histories: dict[str, list[Change]] = {}
    made: dict[str, bool] = {}
    # One span mostly starts where the last one ended.
    folders_at, manifest_at = lru_cache(2)(partial(folders, git)), lru_cache(2)(partial(read_manifest, git))
    for before, after in spans:
        if before != after:
            for path, change in changes(git, before, after).items():
                histories.setdefault(path, []).append(change)
            were, are = folders_at(before), folders_at(after)
            hidden = {*manifest_at(before).ignored, *manifest_at(after).ignored}
            made = {path: path in are for path in were ^ are if not within(path, hidden)} | made

    present, manifest = files(git, now), read_manifest(git, now)
    hidden = set(manifest.ignored)
    first = read_manifest(git, spans[0][0])
    not_covered = dict.fromkeys((*first.ignored, *manifest.ignored), "ignored")
    not_covered |= dict.fromkeys((*first.large, *manifest.large), TOO_LARGE)
    restore: dict[str, Change] = {}
    conflicts: dict[str, str] = {}
    for path, history in sorted(histories.items()):
        original, current = history[0].old, present.get(path)
        unseen = current is None and within(path, hidden)
        if current == original and not unseen:
            continue
        if unseen or current not in _own_versions(history):
            conflicts[path] = "changed after the crash" if history[-1].after_crash else CHANGED_SINCE
        elif any(version and version.kind == LARGE for version in (original, current)):
            conflicts[path] = TOO_LARGE
        else:
            restore[path] = Change(current, original)

    existing = folders(git, now)
    new_folders = {path for path in existing if made.get(path)}
    staying = [*(present.keys() - restore.keys()), *hidden, *(existing - new_folders)]
    return Plan(
        workspace=git.workspace,
        files=restore,
        remove_folders=sorted(new_folders - ancestors(staying), reverse=True),
        make_folders=sorted(path for path, is_new in made.items() if not is_new and path not in existing),
        diff=_diff(git, restore),
        conflicts=conflicts,
        not_covered={path: why for path, why in sorted(not_covered.items()) if path not in histories},
    )


def _own_versions(history: list[Change]) -> set[Version | None]:
    """The versions that the run alone led to. One built on someone else's edit holds that edit too."""
    own = {history[0].old}
    for change in history:
        if change.old in own and not change.after_crash:
            own.add(change.new)
    return own


def _diff(git: Git, restore: dict[str, Change]) -> str:
    def tree(versions: dict[str, Version | None]) -> str:
        scratch = git.with_empty_index()
        lines = (f"{v.kind} {v.content}\t{path}" for path, v in versions.items() if v)
        scratch("update-index", "-z", "--index-info", stdin=joined(lines))
        return scratch("write-tree").decode().strip()

    old = tree({path: change.old for path, change in restore.items()})
    new = tree({path: change.new for path, change in restore.items()})
    return git("diff-tree", "-p", "--no-renames", old, new).decode(errors="replace")
