"""Paths and globs that a user gives to pick files in a workspace."""

import os
from collections.abc import Callable, Collection
from pathlib import Path

from tenuto.core.errors import ToolError
from tenuto.util.errors import SettingsError
from tenuto.util.text import one_line
from tenuto.workspace.checkpoints.records import ancestors
from tenuto.workspace.globs import glob_matcher


def relative_pattern(setting: str, pattern: str, root: Path) -> str:
    """The pattern as a path below `root`. A leading slash stays on a glob that names its own folder."""
    place = os.path.normpath(root / os.path.expanduser(pattern))
    if not Path(place).is_relative_to(root):
        place = os.path.realpath(place)
    if not Path(place).is_relative_to(root):
        raise SettingsError(f"{setting} names {one_line(pattern)}, which is outside the workspace {root}.")
    relative = os.path.relpath(place, root)
    return (
        f"/{relative}"
        if is_glob(relative) and "/" in pattern.rstrip("/") and "/" not in relative
        else relative
    )


def is_glob(pattern: str) -> bool:
    return any(sign in pattern for sign in "*?[{")


def matcher(patterns: Collection[str]) -> Callable[[str], bool]:
    """True of a path that a pattern names, and of all below it. A glob with no slash matches at any depth."""
    literal = {pattern.lstrip("/") for pattern in patterns}
    try:
        globs = [glob_matcher(pattern) for pattern in patterns if is_glob(pattern)]
    except ToolError as error:
        raise SettingsError(str(error)) from None

    def covers(path: str) -> bool:
        places = (path, *ancestors([path]))
        return "." in literal or any(place in literal or any(g(place) for g in globs) for place in places)

    return covers
