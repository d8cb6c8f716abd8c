"""What a plugin may ask of the folder that a run works in. `workspace/local.py` implements it."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol

if TYPE_CHECKING:
    from tenuto.core.tool import Permission

Level = Literal["read", "edit", "all"]


class Permissions(Protocol):
    def judge(self, name: str, needs: Level = "read") -> "Permission": ...
    def path_denials(self, tool: str, workspace: Path) -> Callable[[str], object]: ...


class Workspace(Protocol):
    @property
    def root(self) -> Path: ...
    @property
    def policy(self) -> Permissions: ...
    def at(self, root: Path) -> "Workspace":
        """The same settings on another folder. To move a run there, set `Wiring.workspace` to it."""

    def in_run(self, current: "Workspace | None") -> "Workspace":
        """This workspace, or the copy that a run was moved to. `current` is the run's `Wiring.workspace`."""

    def checkpoints(self) -> AbstractContextManager[Any]:
        """Sole use of this folder's checkpoint store. It blocks."""
