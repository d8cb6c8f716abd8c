"""A sandbox's own files on this machine: its /tmp, and the saved output that it can read."""

import os
import shutil
import stat
import tempfile
from collections.abc import Callable, Collection
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from tenuto.workspace.protected import real

TMP = Path("/tmp")


class PrivateTmp:
    """The folders are made on first use. `mounted` gives the folders in /tmp that are the machine's own.

    It gives `None` where commands have no /tmp of their own.
    """

    def __init__(self, mounted: Callable[[], Collection[Path] | None]) -> None:
        self._mounted = mounted

    @cached_property
    def parent(self) -> Path:
        parent = real(tempfile.mkdtemp(prefix="tenuto-tmp-"))
        for name in ("tmp", "saved", "bin"):
            (parent / name).mkdir()
        return parent

    @property
    def folder(self) -> Path:
        return self.parent / "tmp"

    @property
    def exists(self) -> bool:
        return "parent" in vars(self)

    def to_host(self, path: str | Path) -> Path:
        """The file that a command means by this path. One that only the machine's /tmp has stays itself."""
        plain = Path(os.path.normpath(path))
        if not plain.is_relative_to(TMP) or self.holds(plain):
            return Path(path)
        if (mounted := self._mounted()) is None or any(map(plain.is_relative_to, mounted)):
            return Path(path)
        private = self.folder / plain.relative_to(TMP)
        return Path(path) if os.path.lexists(plain) and not os.path.lexists(private) else private

    def to_model(self, path: Path) -> Path:
        return TMP / path.relative_to(self.folder) if self.holds(path) else path

    def holds(self, path: Path) -> bool:
        return self.exists and path.is_relative_to(self.folder)

    def add_saved(self, source: Path) -> None:
        """Show commands a saved file, or a folder of them. It blocks."""
        for file in source.iterdir() if source.is_dir() else [source]:
            with suppress(OSError):
                shown = self.parent / "saved" / file.name
                if not (shown.exists() and shown.samefile(file)):
                    shown.unlink(missing_ok=True)
                    shown.hardlink_to(file)

    def remove(self) -> None:
        if self.exists:
            remove_tree(self.parent)


def remove_tree(folder: Path) -> None:
    """Also where a command made folders read-only, as Go does in its cache."""
    for parent, names, _ in os.walk(folder):
        for path in (os.path.join(parent, name) for name in names):
            with suppress(OSError):
                if not os.path.islink(path):
                    os.chmod(path, stat.S_IRWXU)
    shutil.rmtree(folder, ignore_errors=True)
