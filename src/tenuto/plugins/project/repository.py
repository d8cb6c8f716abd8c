"""Reading a repository's own files for the model. A link in a stranger's clone must not lead out of it."""

import os
from functools import cached_property
from pathlib import Path

from tenuto import home
from tenuto.core.events import WarningRaised
from tenuto.core.tool import Runtime
from tenuto.core.workspace import Permissions
from tenuto.util.errors import TenutoError
from tenuto.util.text import one_line
from tenuto.util.text_file import read_text
from tenuto.workspace import protected as places


class Repository:
    """The methods that read, block."""

    def __init__(self, workspace: Path, policy: Permissions) -> None:
        self.workspace, self._policy = workspace, policy
        self.warnings: list[str] = []

    @cached_property
    def folders(self) -> list[Path]:
        """From the root down to the workspace. Outside git, the workspace alone."""
        upwards = [self.workspace, *self.workspace.parents]
        root = next((i for i, folder in enumerate(upwards) if os.path.lexists(folder / ".git")), 0)
        return upwards[root::-1]

    @cached_property
    def user_skills(self) -> list[Path]:
        user = Path(os.path.expanduser("~"))
        return [user / ".claude/skills", user / ".agents/skills", home.config_dir() / "skills"]

    def read(self, path: Path, *, users_own: bool = False) -> str:
        """Raises TenutoError. The user's own instructions and skills may lie, and link, anywhere."""
        real, plain = places.real(path), Path(os.path.normpath(path))
        users_own = users_own or any(map(plain.is_relative_to, self.user_skills))
        secret = places.within(real, places.hidden(self.workspace), self.workspace)
        if users_own and real.is_relative_to(config := places.real(home.config_dir())):
            secret = real.suffix.lower() != ".md" and not real.is_relative_to(config / "skills")
        if secret or not (users_own or real.is_relative_to(self.folders[0])):
            raise TenutoError(f"{path} leads outside the repository, or to credentials.")
        if rule := self._policy.path_denials("read_file", self.workspace)(str(real)):
            raise TenutoError(f"The rule --deny '{rule}' forbids reading {path}.")
        return read_text(path)

    def report(self, runtime: Runtime) -> None:
        while self.warnings:
            runtime.record(WarningRaised(one_line(self.warnings.pop(0), 1_000)))

    def name(self, path: Path) -> str:
        inside = path.is_relative_to(self.folders[0])
        return one_line(os.path.relpath(path, self.workspace) if inside else str(path), 500)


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
