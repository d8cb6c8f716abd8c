"""What differs between two checkpoints."""

from dataclasses import replace
from typing import NamedTuple

from tenuto.workspace.checkpoints.git import Git, split
from tenuto.workspace.checkpoints.scan import ancestors
from tenuto.workspace.checkpoints.snapshot import Manifest, read_manifest

LINK = "120000"
LARGE = "large"


class Version(NamedTuple):
    """One state of a file."""

    kind: str
    """Git's mode, or LARGE."""
    content: str
    """A blob's id. For a large file, its size and time."""
    permissions: int = 0


class Change(NamedTuple):
    old: Version | None
    new: Version | None
    after_crash: bool = False


def changes(git: Git, before: str, after: str) -> dict[str, Change]:
    if before == after:
        return {}
    old, new = read_manifest(git, before), read_manifest(git, after)
    # Git would load the index for nothing, which in a large workspace takes longer than the comparison.
    fields = split(replace(git, index="none")("diff-tree", "-r", "-z", "--no-renames", before, after))
    found: dict[str, tuple[Version | None, Version | None]] = {}
    for line, path in zip(fields[::2], fields[1::2], strict=True):
        old_kind, new_kind, old_blob, new_blob, _ = line[1:].split()
        found[path] = _version(old, path, old_kind, old_blob), _version(new, path, new_kind, new_blob)
    noted = (old.modes.items() ^ new.modes.items()) | (old.large.items() ^ new.large.items())
    if others := {path for path, _ in noted} - found.keys():
        were, are = files(git, before), files(git, after)
        found.update({path: (were.get(path), are.get(path)) for path in others})
    # A file that was there all along, but ignored on one side, was neither created nor deleted.
    was_hidden, is_hidden, after_crash = set(old.ignored), set(new.ignored), set(new.late)
    return {
        path: Change(was, now, path in after_crash)
        for path, (was, now) in sorted(found.items())
        if was != now and (was or not within(path, was_hidden)) and (now or not within(path, is_hidden))
    }


def files(git: Git, checkpoint: str) -> dict[str, Version | None]:
    manifest = read_manifest(git, checkpoint)
    found: dict[str, Version | None] = {path: Version(LARGE, stamp) for path, stamp in manifest.large.items()}
    for line in split(git("ls-tree", "-r", "-z", checkpoint)):
        details, _, path = line.partition("\t")
        kind, _, blob = details.split()
        found[path] = _version(manifest, path, kind, blob)
    return found


def folders(git: Git, checkpoint: str) -> set[str]:
    stored = split(git("ls-tree", "-r", "-d", "-z", "--name-only", checkpoint))
    return {*stored, *read_manifest(git, checkpoint).folders}


def within(path: str, places: set[str]) -> bool:
    return path in places or not places.isdisjoint(ancestors([path]))


def _version(manifest: Manifest, path: str, kind: str, blob: str) -> Version | None:
    if path in manifest.large:
        return Version(LARGE, manifest.large[path])
    return Version(kind, blob, manifest.modes.get(path, int(kind, 8) & 0o777)) if int(kind) else None
