"""Finding what differs between a workspace and the store's index."""

import os
import stat
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from tenuto.util.text import MB
from tenuto.workspace.checkpoints.git import Git, NoCheckpoints, finish, joined, split

FILE_BYTES = 20 * MB
NEW_FILES = 500_000
NEW_BYTES = 2048 * MB


@dataclass(slots=True)
class Scan:
    files: dict[str, os.stat_result] = field(default_factory=dict)
    """New, or perhaps changed."""
    gone: list[str] = field(default_factory=list)
    """To leave the index."""
    folders: set[str] = field(default_factory=set)
    ignored: list[str] = field(default_factory=list)
    large: dict[str, str] = field(default_factory=dict)


def scan(git: Git, private: Collection[str], recent: Mapping[str, int]) -> Scan:
    """Git compares what it knows. New folders are walked here, since git won't enter a nested repository."""
    with git.start("diff-files", "-z", "--name-status") as known:
        unknown = [path.rstrip("/") for path in split(git("ls-files", "-z", "--others", "--directory"))]
        fields = split(finish(known))
    found = Scan()
    for status, path in zip(fields[::2], fields[1::2], strict=True):
        if status == "D" or not _classify(git, path, found):
            found.gone.append(path)
            if _is_folder(git, path):
                unknown.append(path)
    for path in recent.keys() - fields[1::2]:
        with suppress(OSError):
            changed = os.lstat(f"{git.workspace}/{path}").st_ctime_ns != recent[path]
            # Git reads it again only if it has left the index.
            if changed and _is_folder(git, path.rpartition("/")[0]) and _classify(git, path, found):
                found.gone.append(path)
    found.folders = {folder for folder in ancestors(found.gone) if _is_folder(git, folder)}
    while unknown := [path for path in unknown if path not in private]:
        unknown = _walk_one_level(git, unknown, found)
        if len(found.files) + len(unknown) > NEW_FILES:
            raise _too_much(f"{NEW_FILES:,} files")
    if sum(info.st_size for info in found.files.values()) > NEW_BYTES:
        raise _too_much(f"{NEW_BYTES // MB:,} MB")
    found.folders -= ancestors(found.files)
    return found


def ancestors(paths: Collection[str]) -> set[str]:
    folders: set[str] = set()
    for path in paths:
        while (path := path.rpartition("/")[0]) and path not in folders:
            folders.add(path)
    return folders


def _walk_one_level(git: Git, paths: list[str], found: Scan) -> list[str]:
    # "./" keeps a name that starts with a colon from being read as a pathspec.
    asked = joined(f"./{path}" for path in paths)
    ignored = set(split(git("check-ignore", "--no-index", "-z", "--stdin", stdin=asked, ok=(0, 1))))
    below: list[str] = []
    for path in paths:
        if f"./{path}" in ignored or path.rpartition("/")[2].lower() == ".git":
            found.ignored.append(path)
        elif not _classify(git, path, found) and _is_folder(git, path):
            try:
                below += (f"{path}/{name}" for name in os.listdir(git.workspace / path) if name != ".git")
                found.folders.add(path)
            except OSError:
                found.ignored.append(path)
    return below


def _classify(git: Git, path: str, found: Scan) -> bool:
    """Add a file to the right list of `found`, and say whether it can be stored."""
    full = f"{git.workspace}/{path}"
    try:
        info = os.lstat(full)
    except (FileNotFoundError, NotADirectoryError):
        return False
    except OSError:
        found.ignored.append(path)
        return False
    if stat.S_ISDIR(info.st_mode):
        return False
    if info.st_size > FILE_BYTES:
        found.large[path] = f"{info.st_size}-{info.st_mtime_ns}"
    elif stat.S_ISLNK(info.st_mode) or (stat.S_ISREG(info.st_mode) and os.access(full, os.R_OK)):
        found.files[path] = info
        return True
    else:
        found.ignored.append(path)
    return False


def _is_folder(git: Git, path: str) -> bool:
    """A real one, reached through no link."""
    full = f"{git.workspace}/{path}"
    return os.path.isdir(full) and os.path.realpath(full) == os.path.normpath(full)


def _too_much(amount: str) -> NoCheckpoints:
    return NoCheckpoints(
        f"the workspace holds over {amount} that no .gitignore covers. Ignore some, or use a smaller one."
    )
