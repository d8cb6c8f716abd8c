"""Changes as a patch."""

import re
from collections.abc import Mapping
from itertools import groupby

from tenuto.workspace.checkpoints.git import Git, joined, split
from tenuto.workspace.checkpoints.records import Change, Version


def patch(git: Git, changes: Mapping[str, Change], *options: str) -> bytes:
    """`options` go to `git diff-tree`. Files that aren't stored are left out."""
    stored = {path: change for path, change in changes.items() if is_stored(change)}
    if not stored:
        return b""
    old = _tree(git, {path: change.old for path, change in stored.items()})
    new = _tree(git, {path: change.new for path, change in stored.items()})
    return git.with_empty_index()("diff-tree", "-r", "--no-renames", *(options or ["-p"]), old, new)


def file_patches(git: Git, changes: Mapping[str, Change], *options: str) -> dict[str, bytes]:
    """The patch of each file. One whose only change is to permissions that git doesn't keep has none."""
    stored = {path: change for path, change in changes.items() if is_stored(change)}
    names = split(patch(git, stored, "-z", "--name-only", *{"-M"}.intersection(options)))
    pieces = re.split(rb"(?m)^(?=diff --git )", patch(git, stored, *options))[1:]
    # A file that became a link, or the reverse, has two pieces under one heading.
    joined_pieces = (b"".join(same) for _, same in groupby(pieces, lambda piece: piece.partition(b"\n")[0]))
    return dict(zip(names, joined_pieces, strict=True))


def is_stored(change: Change) -> bool:
    return all(version.stored for version in change[:2] if version)


def _tree(git: Git, versions: Mapping[str, Version | None]) -> str:
    scratch = git.with_empty_index()
    lines = (f"{version.kind} {version.content}\t{path}" for path, version in versions.items() if version)
    scratch("update-index", "-z", "--index-info", stdin=joined(lines))
    return scratch("write-tree").decode().strip()
