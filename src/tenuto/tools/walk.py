"""Walking a folder as git would see it, whether or not it is in a repository. Links are not followed."""

import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from tenuto.core.limits import MB
from tenuto.core.tasks import in_thread
from tenuto.core.text import decode
from tenuto.tools.text_file import open_regular

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class _IgnoreFile:
    folder: str
    """With a slash at its end."""
    spec: "GitIgnoreSpec"
    hint: re.Pattern[str]
    """Finds a piece of any pattern, which spares most paths the slow check against each."""

    def verdict(self, path: str) -> bool | None:
        relative = path[len(self.folder) :]
        return self.spec.check_file(relative).include if self.hint.search(relative) else None


async def stoppable(work: Callable[[threading.Event], T]) -> T:
    """Run a search in a thread, and tell it when nobody waits for it any more."""
    stop = threading.Event()
    try:
        return await in_thread(work, stop)
    finally:
        stop.set()


def walk(
    start: Path, workspace: Path, veiled: Callable[[str], bool], stop: threading.Event
) -> Iterator[os.DirEntry[str]]:
    """Each file and folder below `start`, in the order of their paths."""
    stack = [_entries(str(start), _inherited(start, workspace))]
    while stack and not stop.is_set():
        entries, ignores = stack[-1]
        if (entry := next(entries, None)) is None:
            stack.pop()
            continue
        is_folder = entry.is_dir(follow_symlinks=False)
        if entry.name == ".git" or veiled(entry.path) or _ignored(entry.path + "/" * is_folder, ignores):
            continue
        yield entry
        if is_folder:
            with suppress(OSError):
                stack.append(_entries(entry.path, ignores))


def _entries(folder: str, ignores: list[_IgnoreFile]) -> tuple[Iterator[os.DirEntry[str]], list[_IgnoreFile]]:
    with os.scandir(folder) as found:
        entries = sorted(found, key=lambda entry: entry.name)
    if any(entry.name in (".gitignore", ".git") for entry in entries):
        ignores = ignores + _ignore_files(folder)
    return iter(entries), ignores


def _ignored(path: str, ignores: list[_IgnoreFile]) -> bool:
    for ignore in reversed(ignores):
        if (verdict := ignore.verdict(path)) is not None:
            return verdict
    return False


def _inherited(start: Path, workspace: Path) -> list[_IgnoreFile]:
    """From the repository's root or the workspace down. A folder asked for by name is never ignored."""
    above = [start, *start.parents]
    top = next((folder for folder in above if os.path.lexists(folder / ".git")), workspace)
    folders = [folder for folder in reversed(above[1:]) if folder.is_relative_to(top)]
    ignores = [ignore for folder in folders for ignore in _ignore_files(str(folder))]
    return [ignore for ignore in ignores if not ignore.verdict(f"{start}/")]


def _ignore_files(folder: str) -> list[_IgnoreFile]:
    found = []
    for name in (".git/info/exclude", ".gitignore"):
        with suppress(OSError), open_regular(os.path.join(folder, name)) as file:
            lines = [line for line in decode(file.read(MB)).split("\n") if line.strip() and line[0] != "#"]
            if lines:
                found.append(_compile(os.path.join(folder, ""), lines))
    return found


def _compile(folder: str, lines: list[str]) -> _IgnoreFile:
    from pathspec import GitIgnoreSpec

    try:
        spec = GitIgnoreSpec.from_lines(lines)
    except (ValueError, re.error):
        spec = GitIgnoreSpec.from_lines([line for line in lines if _is_valid(line)])
    pieces = (max(re.split(r"\[.*\]|\\.?|[*?/!\s]", line), key=len) for line in lines)
    return _IgnoreFile(folder, spec, re.compile("|".join(map(re.escape, pieces))))


def _is_valid(line: str) -> bool:
    from pathspec import GitIgnoreSpec

    try:
        GitIgnoreSpec.from_lines([line])
    except (ValueError, re.error):
        return False
    return True
