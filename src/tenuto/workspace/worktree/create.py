"""Making a worktree, opening it again, and removing it."""

import os
import re
import shutil
import time
from collections.abc import Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path

from tenuto.core.events import WorktreeOpened
from tenuto.util.text import encodable, one_line
from tenuto.workspace.checkpoints.patterns import matcher, relative_pattern
from tenuto.workspace.sandbox.tmp import remove_tree
from tenuto.workspace.worktree.place import Place, WorktreeError, git, worktrees


def locate(root: Path, conversation: str, known: WorktreeOpened | None) -> Place:
    """It changes nothing."""
    try:
        found = git(root, "rev-parse", "--show-toplevel", "--git-common-dir", "--show-prefix")
    except WorktreeError as error:
        raise WorktreeError(f"It needs a git repository, and found none at {root}. {error}") from error
    top, common, prefix = [*found.split("\n"), ""][:3]
    if encodable(found) != found:
        raise WorktreeError("The repository's path is not valid UTF-8. Rename that folder.")
    name = re.sub(r"[^\w.-]+|^\.|\.(?=\.|lock$|$)", "-", conversation[:100])
    place = Place(
        conversation, Path(top), Path(os.path.realpath(root / common)), prefix, f"tenuto/{name}", ""
    )
    if known and known.ready:
        if known.repository != top:
            raise WorktreeError(f"This conversation's branch is in {known.repository}. Run it from there.")
        place.branch, place.base = known.branch, known.base
        return Place.load(place.record) if place.is_made else place
    place.base = git(root, "rev-parse", "-q", "--verify", "HEAD^{commit}", check=False)
    if not place.base:
        raise WorktreeError("The repository has no commit yet. Make a first commit.")
    if prefix and not git(root, "ls-tree", "--name-only", "HEAD", "."):
        raise WorktreeError(f"Nothing in {prefix} is committed, so a worktree wouldn't hold it. Commit it.")
    return place


def require_new(place: Place, tried_before: bool, warnings: list[str]) -> None:
    if tried_before and place.admin.exists() and not place.released and place.tip() == place.head():
        remove(place, keep_branch=False)  # A crash cut its setup short, before any work.
    if place.tip():
        raise WorktreeError(
            f"The branch {place.branch} exists. Name another conversation, or delete or rename the branch."
        )
    if os.path.lexists(place.folder):
        raise WorktreeError(f"{place.folder} holds an earlier worktree. Name another conversation.")
    if changed := git(place.repository, "status", "--porcelain").splitlines():
        names = one_line(", ".join(line[3:] for line in changed[:5])) + " and more" * (len(changed) > 5)
        warnings.append(f"The worktree starts from HEAD, without your uncommitted changes to: {names}")


def make(place: Place, root: Path, copy: Sequence[str], warnings: list[str]) -> None:
    worktrees().parent.mkdir(0o700, parents=True, exist_ok=True)
    worktrees().mkdir(0o700, exist_ok=True)
    with place.locked():
        start = place.tip() or place.base
        # Only a worktree whose setup never ended can be in the way.
        for leftover in (place.folder, place.admin):
            remove_tree(leftover)
        git(place.repository, "worktree", "add", "-q", "--detach", "--no-checkout", str(place.folder), start)
        _take_branch(place, start, warnings)
    git(place.folder, "reset", "-q", "--hard", "--no-recurse-submodules")
    place.made = time.time()
    _copy_ignored(place, root, copy, warnings)


def reopen(place: Place, warnings: list[str]) -> None:
    """Take in what the user has committed to the branch meanwhile, and go back on it."""
    place.repair()
    if not place.released:
        return
    head, tip = place.head(), place.tip()
    if tip and tip != head:
        with place.isolated() as isolated:
            isolated("update-index", "-q", "--ignore-submodules", "--refresh", check=False)
            try:
                isolated("read-tree", "-m", "-u", head, tip)
            except WorktreeError as error:
                raise WorktreeError(
                    f"The branch {place.branch} now conflicts with changes in {place.folder}. {error}"
                ) from error
    with place.locked():
        _take_branch(place, tip or head, warnings)
    place.released = False
    place.save()


def remove(place: Place, keep_branch: bool) -> None:
    with suppress(OSError, WorktreeError), place.locked():
        ours = place.on_head("symbolic-ref", "-q", "HEAD", check=False) == place.ref
        remove_tree(place.admin)
        if ours and not keep_branch:
            place.in_repository("update-ref", "-d", place.ref)
    remove_tree(place.folder)
    place.record.unlink(missing_ok=True)


def _take_branch(place: Place, commit: str, warnings: list[str]) -> None:
    """Moving a branch that is checked out elsewhere would change that checkout, so a new one is made."""
    listed = place.in_repository("worktree", "list", "--porcelain").split("\n\n")
    if any(
        f"\nbranch {place.ref}\n" in f"{e}\n"
        for e in listed
        if not e.startswith(f"worktree {place.folder}\n")
    ):
        taken, numbers = place.branch, count(2)
        while place.tip():
            place.branch = f"{taken}-{next(numbers)}"
        warnings.append(
            f"The branch {taken} is checked out elsewhere, so the work goes on in {place.branch}."
        )
    if not place.tip():
        place.in_repository("update-ref", "-m", "tenuto: created", place.ref, commit, "")
    place.on_head("symbolic-ref", "HEAD", place.ref)


def _copy_ignored(place: Place, root: Path, patterns: Sequence[str], warnings: list[str]) -> None:
    if not patterns:
        return
    listed = git(root, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    ignored = [path.rstrip("/") for path in listed.split("\0")[:-1]]
    for typed in patterns:
        pattern = relative_pattern("worktree_copy", typed, root)
        named = [pattern] if os.path.lexists(root / pattern) and pattern != "." else []
        if not (paths := named or list(filter(matcher([pattern]), ignored))):
            warnings.append(f"worktree_copy names {one_line(typed)}, which matches no ignored file.")
        for path in paths:
            _copy_missing(root / path, place.workspace / path, place)


def _copy_missing(source: Path, target: Path, place: Place) -> None:
    """What the commit has stays as it is, and nothing is written through a link."""
    is_folder = source.is_dir() and not source.is_symlink()
    if source.name == ".git" or Path(os.path.realpath(target.parent)) != target.parent:
        return
    if not os.path.lexists(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        if is_folder:
            shutil.copytree(source, target, symlinks=True)
        else:
            shutil.copy2(source, target, follow_symlinks=False)
        place.copied.append(str(target.relative_to(place.folder)))
    elif is_folder:
        for each in source.iterdir():
            _copy_missing(each, target / each.name, place)
