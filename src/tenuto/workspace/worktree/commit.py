"""Committing a worktree's files and freeing its branch, without running anything that is in it."""

import os
from collections.abc import Collection

from tenuto.workspace.checkpoints.capture.files import is_folder
from tenuto.workspace.checkpoints.git import joined
from tenuto.workspace.checkpoints.messages import some
from tenuto.workspace.checkpoints.records import within
from tenuto.workspace.worktree.create import remove
from tenuto.workspace.worktree.place import Place, RunGit, WorktreeError, worktrees

_NO_FILTER = ("unspecified", "unset")


def release(place: Place, message: str, changed: Collection[str]) -> list[str]:
    """`changed` is what the run is known to have changed in its workspace. Returns warnings."""
    place.repair()
    tip, head = place.tip(), place.head()
    # Commits that the model made are kept, if they build on the branch.
    builds_on_it = not tip or place.in_repository("merge-base", tip, head, check=False) == tip
    parent = head if builds_on_it else tip
    with place.isolated() as git:
        tree, warnings = _write_tree(place, git, parent, {place.prefix + path for path in changed})
        is_same = tree == git("rev-parse", f"{parent}^{{tree}}")
        commit = parent if is_same else git("commit-tree", tree, "-p", parent, stdin=message.encode())
    place.in_repository("update-ref", "-m", "tenuto: commit", place.ref, commit, tip)
    place.on_head("update-ref", "--no-deref", "HEAD", commit)
    place.released = True
    place.save()
    return warnings


def places_of(conversations: Collection[str]) -> list[Place]:
    places = (Place.load(record) for record in sorted(worktrees().glob("*.json")))
    return [place for place in places if place.conversation in conversations]


def prune_worktree(place: Place) -> str | None:
    """Remove the worktree once its work is on the branch. Returns why it stays, if it does."""
    try:
        if place.folder.is_dir():
            warnings = [] if place.released else release(place, "Commit the work of a run that crashed\n", ())
            place.repair()
            with place.isolated() as git:
                tree, more = _write_tree(place, git, head := place.head(), ())
                if warnings or more or tree != git("rev-parse", f"{head}^{{tree}}"):
                    return "it has changes that are not committed."
    except (WorktreeError, OSError) as error:
        return str(error)
    remove(place, keep_branch=True)
    return None


def _write_tree(place: Place, git: RunGit, parent: str, changed: Collection[str]) -> tuple[str, list[str]]:
    """As `git add -A` would, but that starts git inside each nested repository, with its config."""

    def listed(*arguments: str, stdin: bytes = b"") -> list[str]:
        return git(*arguments, stdin=stdin).split("\0")[:-1]

    def exists(path: str) -> bool:
        return os.path.lexists(place.folder / path) and is_folder(place.folder, path.rpartition("/")[0])

    if not (entries := listed("ls-files", "-z", "-v")):
        git("read-tree", parent)
    # The commit must hold the files as they were checked, so none may be hidden from git or dropped by it.
    hidden = joined(entry[2:] for entry in entries if entry[0] not in "HM" and exists(entry[2:]))
    for flag in ("--no-assume-unchanged", "--no-skip-worktree") if hidden else ():
        git("update-index", flag, "-z", "--stdin", stdin=hidden)
    fields = listed("diff-files", "-z", "--name-status", "--ignore-submodules=dirty")
    statuses = dict(zip(fields[1::2], fields[::2], strict=True))
    gone = {path for path, status in statuses.items() if status == "D" or not exists(path)}
    git("update-index", "--force-remove", "-z", "--stdin", stdin=joined(gone))
    new = [
        path
        for path in listed("ls-files", "-z", "--others", "--exclude-standard")
        if not within(path, place.copied)
    ]
    dropped = listed(
        "diff-index", "-z", "--cached", "--name-only", "--diff-filter=D", "--no-renames", place.base
    )
    new += [path for path in dropped if exists(path) and not is_folder(place.folder, path)]
    nested = [path for path in new if path.endswith("/")]
    paths = {*statuses, *new}.difference(gone, nested)
    attributes = listed("check-attr", "-z", "--stdin", "filter", stdin=joined(paths))
    filtered = {
        p for p, value in zip(attributes[::3], attributes[2::3], strict=True) if value not in _NO_FILTER
    }
    # Without its filter, as with Git LFS, git takes such a file for changed even when it isn't.
    untouched = {
        p for p in filtered.difference(changed, new) if (place.folder / p).lstat().st_mtime <= place.made
    }
    git(
        "update-index",
        "--add",
        "--remove",
        "--replace",
        "-z",
        "--stdin",
        stdin=joined(sorted(paths - untouched)),
    )
    warnings = []
    if raw := sorted(filtered - untouched):
        warnings.append(f"These are committed as they are, without their git filter: {some(raw)}")
    if nested:
        warnings.append(
            f"These are repositories of their own, so they stay in {place.folder}: {some(nested)}"
        )
    return git("write-tree", "--missing-ok"), warnings
