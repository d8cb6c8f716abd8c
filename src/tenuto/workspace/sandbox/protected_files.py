"""Protecting the paths that a mount can't: those that don't exist yet, and links.

A mount would leave an empty `tenuto.toml` in every workspace. So these are looked at after each command, and
what has appeared is renamed, which stops it from running and loses nothing.
"""

import os
from contextlib import suppress
from itertools import count
from pathlib import Path

from tenuto.workspace import protected as places


class ProtectedFiles:
    """Notes the protected paths before a command, to compare afterwards. Its methods block."""

    def __init__(self, workspace: Path) -> None:
        self._workspace = workspace
        self._repositories = set(places.git_folders(workspace))
        paths = [path for path in places.protected(workspace) if path.is_relative_to(workspace)]
        self._links = {path: os.readlink(path) for path in paths if os.path.islink(path)}
        self._absent = [path for path in paths if not os.path.lexists(path)]

    def check(self) -> list[str]:
        """Undo what appeared, and say what that was."""
        created = [path for path in self._absent if os.path.lexists(path)]
        moved = {path: to for path, to in self._links.items() if not _points_to(path, to)}
        for folder in set(places.git_folders(self._workspace)) - self._repositories:
            if folder.is_relative_to(self._workspace):
                hooks = (folder / "hooks").glob("*")
                created += [hook for hook in hooks if not hook.suffix.startswith((".sample", ".blocked"))]
        notes = [note for path in (*created, *moved) if (note := self._set_aside(path))]
        for path, target in moved.items():
            with suppress(OSError):
                os.symlink(target, path)
        return notes

    def _set_aside(self, path: Path) -> str | None:
        names = (path.with_name(f"{path.name}.blocked{number or ''}") for number in count())
        aside = next(name for name in names if not os.path.lexists(name))
        try:
            path.rename(aside)
        except OSError:
            return None
        return (
            f"The sandbox keeps {path.relative_to(self._workspace)} read-only, so the new one was renamed "
            f"to {aside.name}. The user can allow it with --sandbox off."
        )


def _points_to(path: Path, target: str) -> bool:
    return os.path.islink(path) and os.readlink(path) == target
