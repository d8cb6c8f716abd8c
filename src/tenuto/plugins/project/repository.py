"""Reading a repository's own files for the model. A link in a stranger's clone must not lead out of it."""

import os
from functools import cached_property
from pathlib import Path

from tenuto.core.workspace import Permissions
from tenuto.util.errors import TenutoError
from tenuto.util.text_file import read_text
from tenuto.workspace import protected as places


class Repository:
    """Its methods block."""

    def __init__(self, workspace: Path, policy: Permissions) -> None:
        self.workspace, self._policy = workspace, policy
        self.warnings: list[str] = []

    @cached_property
    def folders(self) -> list[Path]:
        """From the root down to the workspace. Outside git, the workspace alone."""
        upwards = [self.workspace, *self.workspace.parents]
        root = next((i for i, folder in enumerate(upwards) if os.path.lexists(folder / ".git")), 0)
        return upwards[root::-1]

    def read(self, path: Path) -> str:
        """Raises TenutoError."""
        real = places.real(path)
        secret = places.within(real, places.hidden(self.workspace), self.workspace)
        if secret or not real.is_relative_to(self.folders[0]):
            raise TenutoError(f"{path} leads outside the repository, or to credentials.")
        if rule := self._policy.path_denials("read_file", self.workspace)(str(real)):
            raise TenutoError(f"The rule --deny '{rule}' forbids reading {path}.")
        return read_text(path)


def entry(folder: Path, name: str) -> Path | None:
    """What the folder holds under this name, in any case."""
    if os.path.lexists(folder / name):
        return folder / name
    return next((folder / each for each in names_in(folder) if each.lower() == name.lower()), None)


def names_in(folder: Path) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []
