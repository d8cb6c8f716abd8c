"""The protected files as the user left them, and the plan that makes them so again."""

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from tenuto.util.errors import SettingsError
from tenuto.util.text import one_line
from tenuto.workspace.checkpoints.capture.files import is_folder, read_files
from tenuto.workspace.checkpoints.capture.ignored import is_rebuilt
from tenuto.workspace.checkpoints.capture.listing import Listing, child, is_ignored
from tenuto.workspace.checkpoints.capture.snapshot import snapshot
from tenuto.workspace.checkpoints.git import Git
from tenuto.workspace.checkpoints.patterns import is_glob, matcher, relative_pattern
from tenuto.workspace.checkpoints.plan import Plan
from tenuto.workspace.checkpoints.records import (
    LARGE,
    LINK,
    VERSION,
    Change,
    Checkpoint,
    ancestors,
    load_checkpoint,
    save_checkpoint,
    within,
)

Stamps = dict[str, tuple[int, ...]]


class Baseline:
    def __init__(self, git: Git, name: str, saved: Checkpoint) -> None:
        self.name, self.patterns = name, saved.patterns
        self._root, self._saved, self._covers = git.workspace, saved, matcher(saved.patterns)
        self._ignored = set(Listing(git, saved.listing).ignored())

    @classmethod
    def load(cls, name: str, git: Git) -> "Baseline":
        return cls(git, name, load_checkpoint(git, name))

    @classmethod
    def take(cls, conversation: str, given: Sequence[str], typed_in: Path, git: Git) -> "Baseline":
        """`typed_in` is the folder that the patterns were written for, which a worktree is a copy of."""
        patterns = [relative_pattern("--protect (protect=)", pattern, typed_in) for pattern in given]
        saved = Checkpoint(VERSION, time.time(), patterns=patterns)
        saved.listing = snapshot(git)[1] if any(map(is_glob, patterns)) else ""
        files, folders = cls(git, "", saved)._find(git)
        for typed, pattern in zip(given, patterns, strict=True):
            if not (
                os.path.exists(git.workspace / pattern.lstrip("/")) or any(map(matcher([pattern]), files))
            ):
                where = f" in {git.workspace}" if typed_in == git.workspace else " that is committed"
                raise SettingsError(f"--protect (protect=) {one_line(typed)} matches nothing{where}.")
        # A link is only as safe as what it leads to.
        for link in [*(pattern for pattern in patterns if not is_glob(pattern)), *files]:
            target = Path(os.path.realpath(git.workspace / link))
            if target != git.workspace / link and git.workspace in target.parents:
                saved.patterns.append(str(target.relative_to(git.workspace)))
        files, folders = cls(git, "", saved)._find(git)
        saved.files = {
            path: version for path, version in read_files(git, files, store=True).items() if version
        }
        saved.folders = sorted(folders)
        return cls(git, save_checkpoint(git, conversation, saved), saved)

    def covers_place(self, place: Path) -> bool:
        return self._root in place.parents and self._covers(str(place.relative_to(self._root)))

    def roots(self) -> list[Path]:
        """The topmost protected files and folders, shallowest first."""
        files = (path for path, version in self._saved.files.items() if version and version.kind != LINK)
        folders = set(self._saved.folders)
        paths = [path for path in (*folders, *files) if folders.isdisjoint(ancestors([path]))]
        return [self._root / path for path in sorted(paths, key=lambda path: (path.count("/"), path))]

    def stamps(self) -> Stamps:
        """These differ after any change to a protected file, or a move of a folder above it."""
        stamps: Stamps = {}
        for path in {*self._saved.files, *ancestors(self._saved.files)}:
            with suppress(OSError):
                info = os.lstat(self._root / path)
                # A new file in a folder sets both of its times. Moving the folder sets only one.
                moved = info.st_ctime_ns if info.st_ctime_ns != info.st_mtime_ns else 0
                stamps[path] = info.st_ino, info.st_ctime_ns if path in self._saved.files else moved
        return stamps

    def caches(self, git: Git) -> list[Path]:
        """Python would run a forged cache in place of the protected source, and makes a true one again."""
        folders = (self._root / path for path in self._find(git)[1])
        return [cache for folder in folders if folder.name == "__pycache__" for cache in folder.glob("*.pyc")]

    def plan(self, git: Git) -> Plan:
        saved, plan = self._saved, Plan(self._root)
        files, folders = self._find(git)
        needed = ancestors(saved.files).union(saved.folders)
        # A file or a link may have taken the place of a folder.
        present = read_files(git, sorted({*files, *saved.files, *needed}), store=False)
        for path, now in present.items():
            if now == (wanted := saved.files.get(path)):
                continue
            if (wanted and not wanted.stored) or (now and now.kind == LARGE):
                plan.conflicts[path] = "too large to save, or unreadable"
            else:
                plan.files[path] = Change(now, wanted)
        caches = {path for path in folders if path.rpartition("/")[2] == "__pycache__"}
        plan.remove_folders = sorted(
            folders - needed - {p for p in caches if p.rpartition("/")[0] in needed}, reverse=True
        )
        plan.make_folders = sorted(path for path in needed if not is_folder(self._root, path))
        return plan

    def _find(self, git: Git) -> tuple[set[str], set[str]]:
        """The protected files and folders there are now. A glob skips folders ignored at the start."""
        starts = {pattern.lstrip("/") for pattern in self.patterns}
        if any(map(is_glob, self.patterns)):
            for path, entry in Listing(git, snapshot(git)[1]).entries():
                if self._covers(path) and not within(path.rpartition("/")[0], self._ignored):
                    starts.add(path)
                elif is_ignored(entry) and not within(path, self._ignored) and is_folder(self._root, path):
                    starts.update(self._matches_in(path))
        files, folders = set[str](), set[str]()
        for start in sorted(starts):
            if (
                start not in files
                and start not in folders
                and is_folder(self._root, start.rpartition("/")[0])
            ):
                for path, is_a_folder in self._walk("" if start == "." else start):
                    (folders if is_a_folder else files).add(path)
        return files, folders - {""}

    def _walk(self, path: str) -> Iterator[tuple[str, bool]]:
        place = self._root / path
        if not is_folder(self._root, path):
            yield from [(path, False)] if os.path.lexists(place) else []
            return
        yield path, True
        # A repository that was there at the start changes whenever git looks at it.
        if place.name == ".git" and (not self.name or path in self._saved.folders):
            return
        with suppress(OSError):
            for name in os.listdir(place):
                if not (place.name == "__pycache__" and name.endswith(".pyc")):
                    yield from self._walk(child(path, name))

    def _matches_in(self, folder: str) -> Iterator[str]:
        for parent, folders, names in (
            os.walk(self._root / folder) if not is_rebuilt(f"{self._root}/{folder}") else ()
        ):
            folders[:] = [name for name in folders if not is_rebuilt(f"{parent}/{name}")]
            paths = (os.path.relpath(f"{parent}/{name}", self._root) for name in (*folders, *names))
            yield from filter(self._covers, paths)
