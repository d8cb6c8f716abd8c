"""The files that `list_files` and `grep` look at, and what to say when they find nothing."""

import os
import threading
from collections.abc import Iterator
from pathlib import Path

from tenuto.tools.builtin.paths import Paths, shown
from tenuto.workspace.globs import glob_matcher
from tenuto.workspace.walk import walk

_NAMED = 8


class Tree:
    """What lies below `start`, which the model calls `name`, and matches the glob if there is one."""

    def __init__(self, paths: Paths, start: Path, name: str, glob: str) -> None:
        self._paths, self._start = paths, start
        self.prefix = "" if name == "." else os.path.join(name, "")
        self._start_chars = len(os.path.join(start, ""))
        self._inverted = glob.startswith("!")
        self._glob = glob.removeprefix("!").removeprefix(f"{paths.workspace}/").removeprefix("./")
        self._matcher = glob_matcher(self._glob) if self._glob else None
        self._skipped: list[os.DirEntry[str]] = []
        self._denied = False

    def entries(self, stop: threading.Event) -> Iterator[os.DirEntry[str]]:
        is_excluded = self._paths.exclusions(self._start)

        def excluded(path: str) -> bool:
            self._denied |= (found := is_excluded(path))
            return found

        for entry in walk(self._start, self._paths.workspace, excluded, stop, self._skipped):
            if entry.is_symlink():
                self._skipped.append(entry)
            if self._matches(entry):
                yield entry

    def relative(self, entry: os.DirEntry[str]) -> str:
        return shown(entry.path[self._start_chars :]) + "/" * entry.is_dir(follow_symlinks=False)

    def left_out(self) -> str:
        """Why something that exists may not have been found. Call it after `entries`."""
        likely = [each for each in self._skipped if os.path.isdir(each) or self._matches(each)]
        likely.sort(key=lambda each: (each.name not in self._glob, each.path.count("/")))
        names = [self.prefix + self.relative(each) for each in likely[:_NAMED]]
        more = f" and {len(likely) - _NAMED:,} more" if len(likely) > _NAMED else ""
        text = (
            f" Left out, as ignored by git or as links: {', '.join(names)}{more}. Pass one as `path`."
            if names
            else ""
        )
        return text + " Paths that you may not read were left out." * self._denied

    def _matches(self, entry: os.DirEntry[str]) -> bool:
        if not self._matcher:
            return True
        name = self.relative(entry)
        return (
            self._matcher(name) or bool(self.prefix and self._matcher(self.prefix + name))
        ) != self._inverted
