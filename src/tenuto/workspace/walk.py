"""Walking a folder as git would see it, whether or not it is in a repository. Links are not followed."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from tenuto.util.tasks import in_thread
from tenuto.util.text import MB, decode
from tenuto.workspace.files import open_regular
from tenuto.workspace.globs import IgnoreFile

T = TypeVar("T")
MOST_SKIPPED = 10_000
_Ignores = list[tuple[str, IgnoreFile]]
"""Each with its folder, which ends in a slash. The deepest comes last."""


async def stoppable(work: Callable[[threading.Event], T]) -> T:
    """Run a search in a thread, and tell it when nobody waits for it any more."""
    stop = threading.Event()
    try:
        return await in_thread(work, stop)
    finally:
        stop.set()


def walk(
    start: Path,
    workspace: Path,
    excluded: Callable[[str], bool],
    stop: threading.Event,
    skipped: list[os.DirEntry[str]] | None = None,
) -> Iterator[os.DirEntry[str]]:
    """Each file and folder below `start`, in the order of their paths. Ignored ones go to `skipped`."""
    entries, ignores = _entries(str(start), _inherited(start, workspace))
    # A folder that is asked for by name is searched, even if a rule such as `jobs/*` ignores all of it.
    if start != workspace and _ignored(os.path.join(start, "\0"), False, ignores):
        ignores = []
    stack = [(entries, ignores)]
    while stack and not stop.is_set():
        entries, ignores = stack[-1]
        if (entry := next(entries, None)) is None:
            stack.pop()
            continue
        is_folder = entry.is_dir(follow_symlinks=False)
        if entry.name == ".git" or excluded(entry.path):
            continue
        if _ignored(entry.path, is_folder, ignores):
            if skipped is not None and len(skipped) < MOST_SKIPPED:
                skipped.append(entry)
            continue
        yield entry
        if is_folder:
            with suppress(OSError):
                stack.append(_entries(entry.path, ignores))


def is_ignored(folder: Path, workspace: Path) -> bool:
    """Whether git ignores the folder, or one that it lies in."""
    way = (each for each in (folder, *folder.parents) if workspace in each.parents)
    return any(
        _ignored(str(each), True, _inherited(each.parent, workspace) + _ignore_files(str(each.parent)))
        for each in way
    )


def _entries(folder: str, ignores: _Ignores) -> tuple[Iterator[os.DirEntry[str]], _Ignores]:
    with os.scandir(folder) as found:
        entries = sorted(found, key=lambda entry: entry.name)
    if any(entry.name in (".gitignore", ".git") for entry in entries):
        ignores = ignores + _ignore_files(folder)
    return iter(entries), ignores


def _ignored(path: str, is_folder: bool, ignores: _Ignores) -> bool:
    for folder, file in reversed(ignores):
        if (verdict := file.ignores(path[len(folder) :], is_folder)) is not None:
            return verdict
    return False


def _inherited(start: Path, workspace: Path) -> _Ignores:
    """From the repository's root or the workspace down. A folder asked for by name is never ignored."""
    above = [start, *start.parents]
    top = next((folder for folder in above if os.path.lexists(folder / ".git")), workspace)
    ignores: _Ignores = []
    for folder in reversed([folder for folder in above if folder.is_relative_to(top)]):
        if _ignored(str(folder), True, ignores):
            ignores = []
        ignores += _ignore_files(str(folder)) if folder != start else []
    return ignores


def _ignore_files(folder: str) -> _Ignores:
    found = []
    for name in (".git/info/exclude", ".gitignore"):
        with suppress(OSError), open_regular(os.path.join(folder, name)) as file:
            found.append((os.path.join(folder, ""), IgnoreFile(decode(file.read(MB)))))
    return found
