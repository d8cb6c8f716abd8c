"""What differs between two checkpoints of the whole workspace."""

import time
from contextlib import suppress
from pathlib import Path

from tenuto.workspace.checkpoints.capture.files import birth_time, fingerprint
from tenuto.workspace.checkpoints.capture.listing import (
    FOLDER,
    IGNORED,
    INSIDE,
    Entry,
    Listing,
    is_ignored,
    is_large,
)
from tenuto.workspace.checkpoints.capture.snapshot import Series, open_listing
from tenuto.workspace.checkpoints.capture.trees import Trees
from tenuto.workspace.checkpoints.git import Git, joined, split
from tenuto.workspace.checkpoints.records import LARGE, LINK, Change, Checkpoint, Step, Version, ancestors

MOVED_IN = "it holds what the run moved here from a place that checkpoints don't cover"


def compare(
    git: Git, before: Checkpoint, after: Checkpoint, run_began: float, series: Series | None = None
) -> Step:
    step = Step(before.time, after.time)
    if (before.tree, before.listing) == (after.tree, after.listing):
        return step
    old = open_listing(git, before.listing, series)
    new = old if before.listing == after.listing else open_listing(git, after.listing, series)
    if before.version > 1:
        step.refs = old.changed_refs(new)
    trees = series.trees if series else Trees()
    blobs = {path: (was, now) for path, was, now in trees.changed_files(git, before.tree, after.tree)}
    entries = {path: (old.get(path), new.get(path)) for path in blobs}
    for path, was, now in old.differences(new):
        if not path.startswith(INSIDE):
            entries[path] = was, now
        elif not now and new.get(inner := path.removeprefix(INSIDE)):
            _note_if_changed(step, git, inner, was)  # The folder above it is no longer ignored.
        elif before.version > 1:
            step.ignored[path.removeprefix(INSIDE)] = _if_ignored(was), _if_ignored(now)
    # Only a file's permissions may have changed, which its blob and its tree don't show.
    if same := [path for path, (a, b) in entries.items() if path not in blobs and _new_mode(a, b)]:
        blobs |= {path: (blob, blob) for path, blob in _blobs_at(git, after.tree, same).items()}
    for path, (was, now) in sorted(entries.items()):
        old_blob, new_blob = blobs.get(path, (None, None))
        if not is_ignored(now) and now and (is_ignored(was) or (not was and _is_hidden(old, path))):
            _note_if_changed(step, git, path, was)
            # What was there all along, but ignored, is not new.
            if (version := _version(now, new_blob)) and _is_newer(git.workspace / path, run_began):
                step.unignored[path] = version
            continue
        if (was == FOLDER) != (now == FOLDER):
            step.folders[path] = now == FOLDER
        if (is_ignored(was) or is_ignored(now)) and (was or not _is_hidden(old, path)):
            partly_watched = step.ignored.get(path) if was and now else None
            step.ignored[path] = partly_watched or (_if_ignored(was), _if_ignored(now))
        if (change := Change(_version(was, old_blob), _version(now, new_blob))).old != change.new:
            step.files[path] = change
    for path in _moved_in(git, step, entries, run_began):
        step.files[path] = step.files[path]._replace(keep=MOVED_IN)
    return step


def _note_if_changed(step: Step, git: Git, path: str, was: Entry | None) -> None:
    """A step that stops ignoring a file may also have overwritten it, before any checkpoint held it."""
    if isinstance(was, str) and was.startswith(f"{IGNORED}file "):
        with suppress(OSError):
            place = git.workspace / path
            if (now := IGNORED + fingerprint(str(place), place.lstat())) != was:
                step.ignored[path] = was, now


def _is_newer(place: Path, run_began: float) -> bool:
    with suppress(OSError):
        return birth_time(place) >= run_began
    return False


def _blobs_at(git: Git, tree: str, paths: list[str]) -> dict[str, Version]:
    wanted, found = set(paths), {}
    named = ["--", *(f":(literal){path}" for path in paths)] if len(joined(paths)) < 20_000 else []
    for line in split(git("ls-tree", "-r", "-z", tree, *named)):
        details, _, path = line.partition("\t")
        if path in wanted:
            found[path] = Version(details.split()[0], details.split()[2])
    return found


def _if_ignored(entry: Entry | None) -> str | None:
    return entry if is_ignored(entry) else None


def _new_mode(was: Entry | None, now: Entry | None) -> bool:
    return isinstance(was, list) and isinstance(now, list) and was[0] != now[0]


def _is_hidden(listing: Listing, path: str) -> bool:
    return any(is_ignored(listing.get(folder)) for folder in ancestors([path]))


def _version(entry: Entry | None, blob: Version | None) -> Version | None:
    if is_large(entry):
        return Version(LARGE, entry[1:])
    if blob and isinstance(entry, list):
        return blob._replace(permissions=0 if blob.kind == LINK else entry[0])
    return None


def _moved_in(
    git: Git, step: Step, entries: dict[str, tuple[Entry | None, Entry | None]], run_began: float
) -> list[str]:
    """Files that are older than the run, and that no checkpoint held. Each may be the user's only copy."""
    inodes = {was[1] for was, _ in entries.values() if isinstance(was, list) and was[1]}
    contents = {change.old.content for change in step.files.values() if change.old}
    found = []
    for path, change in step.files.items():
        was, now = entries[path]
        if not (change.new and isinstance(now, list)) or now[1] in inodes or change.new.content in contents:
            continue
        # Format 1 kept no inodes, so there an edit in place can't be told from a move.
        if isinstance(was, list) and not was[1]:
            continue
        with suppress(OSError):
            place = git.workspace / path
            if place.lstat().st_nlink == 1 and birth_time(place) < run_began <= time.time():
                found.append(path)
    return found
