"""Protecting the paths that no mount covers, by looking at them after each command.

A path that doesn't exist can't be mounted, and a link can't either. Nor can one that appeared or was replaced
while the sandbox was running. What a command puts there is renamed, which stops it from running and loses
nothing, and what was there comes back.
"""

import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from itertools import count
from pathlib import Path

from tenuto.workspace import protected as places
from tenuto.workspace.sandbox.layout import Layout

Stamps = dict[str, tuple[int, int] | None]


def stamps(paths: Iterable[str | Path]) -> Stamps:
    """What changes when a file is made, replaced or written to."""
    found: Stamps = {}
    for path in map(str, paths):
        try:
            status = os.lstat(path)
            found[path] = status.st_ino, status.st_ctime_ns
        except OSError:
            found[path] = None
    return found


class ProtectedFiles:
    """The protected paths as they were before a command. Making one blocks, and so does `put_back`."""

    def __init__(self, layout: Layout, mounted: Stamps | None) -> None:
        """`mounted` is how the read-only paths were as the sandbox started, if they have changed since."""
        self._workspace = workspace = layout.workspace
        self._entries = places.git_entries(workspace)
        self._repositories = set(places.git_folders(workspace))
        roots = [root for root in layout.writable if root == workspace or root in self._repositories]
        paths = [path for path in places.protected(workspace) if any(map(path.is_relative_to, roots))]
        self._links = {path: os.readlink(path) for path in paths if os.path.islink(path)}
        self._absent = [path for path in paths if not os.path.lexists(path)]
        now = {} if mounted is None else stamps(path for path in paths if path not in self._links)
        self._unmounted = [
            Path(path) for path, stamp in now.items() if stamp and stamp != (mounted or {}).get(path)
        ]
        self._contents = _contents(self._unmounted)
        modules = (folder / "modules" for folder in self._repositories)
        self._stamps = stamps(
            [*paths, *self._contents, *layout.read_only, *modules, *places.stores(workspace)]
        )

    def changed(self) -> bool:
        """It runs before and after every command, so it only compares."""
        return stamps(self._stamps) != self._stamps or places.git_entries(self._workspace) != self._entries

    def put_back(self, *, contents: bool) -> list[str]:
        """Undo what appeared, and say what that was. With `contents`, also changes to unmounted files."""
        created = [path for path in self._absent if os.path.lexists(path)]
        moved = {path: to for path, to in self._links.items() if not _points_to(path, to)}
        for folder in set(places.git_folders(self._workspace)) - self._repositories:
            if folder.is_relative_to(self._workspace):
                hooks = (folder / "hooks").glob("*")
                created += [hook for hook in hooks if not hook.suffix.startswith((".sample", ".blocked"))]
        created += filter(Path.is_symlink, self._unmounted)
        before, now = (self._contents, _contents(self._unmounted)) if contents else ({}, {})
        edited = [path for path in sorted({*before, *now}) if before.get(path) != now.get(path)]
        notes = [note for path in (*created, *moved, *edited) if (note := self._set_aside(path))]
        for path, target in moved.items():
            with suppress(OSError):
                os.symlink(target, path)
        for path in filter(before.__contains__, edited):
            with suppress(OSError):
                path.parent.mkdir(exist_ok=True)
            with suppress(OSError), open(path, "xb") as file:
                file.write(before[path][0])
                os.fchmod(file.fileno(), before[path][1])
        return notes

    def _set_aside(self, path: Path) -> str | None:
        names = (path.with_name(f"{path.name}.blocked{number or ''}") for number in count())
        aside = next(name for name in names if not os.path.lexists(name))
        try:
            path.rename(aside)
        except OSError:
            return None
        return (
            f"The sandbox keeps {os.path.relpath(path, self._workspace)} read-only, so the new one was "
            f"renamed to {aside.name}. The user can allow it with --sandbox off."
        )


def _contents(paths: list[Path]) -> dict[Path, tuple[bytes, int]]:
    """The bytes and mode of these files, and of those in these folders. A link's bytes are its target."""
    found = {}
    for path in (path for path in paths if not path.is_symlink()):
        for file in path.iterdir() if path.is_dir() else [path]:
            with suppress(OSError):
                mode = file.lstat().st_mode
                if not file.suffix.startswith(".blocked") and not stat.S_ISDIR(mode):
                    data = file.read_bytes() if stat.S_ISREG(mode) else os.fsencode(os.readlink(file))
                    found[file] = data, stat.S_IMODE(mode)
    return found


def _points_to(path: Path, target: str) -> bool:
    return os.path.islink(path) and os.readlink(path) == target
