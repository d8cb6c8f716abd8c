"""The sandbox's settings, and whether this machine has one."""

import os
import shutil
import subprocess
import sys
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from tenuto.util.errors import SettingsError
from tenuto.util.text import one_line
from tenuto.workspace import protected as places
from tenuto.workspace.sandbox import seatbelt
from tenuto.workspace.sandbox.layout import Layout, layout_of
from tenuto.workspace.sandbox.linux import bubblewrap

MACOS = sys.platform == "darwin"
MODES = ("auto", "on", "off")
_TRYING = threading.Lock()
_CURES = (
    "Ubuntu 24.04 and later limit user namespaces: allow them with "
    "`sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0`, or give bwrap an AppArmor profile. "
    "Docker needs `--security-opt seccomp=unconfined --security-opt apparmor=unconfined`. "
    "Elsewhere, set the sysctls user.max_user_namespaces and kernel.unprivileged_userns_clone above 0"
)


@dataclass(frozen=True, slots=True)
class Sandbox:
    workspace: Path
    mode: str = "auto"
    network: bool = False
    writable: tuple[Path, ...] = ()
    protect: tuple[Path, ...] = ()
    read_only: bool = False
    """Commands can write only to their /tmp and the caches."""

    def __post_init__(self) -> None:
        if self.mode not in MODES:
            raise SettingsError(f"Unknown sandbox setting {self.mode!r}. Choose auto, on or off.")
        if self.mode == "on" and (reason := why_unavailable()):
            raise SettingsError(f"--sandbox on needs a sandbox, but {reason}. Or pass --sandbox off.")

    @property
    def works(self) -> bool:
        """The first call in a process blocks, while it tries one."""
        return self.mode == "on" or (self.mode == "auto" and not why_unavailable())

    def layout(self, caches: Path, private: Sequence[Path]) -> Layout:
        """It blocks."""
        own = (
            []
            if self.read_only
            else [self.workspace, *self.writable, *places.own_git_folders(self.workspace)]
        )
        return layout_of(
            self.workspace, [*own, caches], protect=self.protect, private=private, network=self.network
        )

    def for_git_readers(self, argv: list[str], private: Sequence[Path]) -> list[str]:
        """The command, in a sandbox that sees only the workspace and its repository. It blocks."""
        workspace = self.workspace
        visible = [places.repository_root(workspace) or workspace, *places.own_git_folders(workspace)]
        visible += [places.real(git)] if (git := shutil.which("git")) else []
        visible += [Path(os.path.expanduser("~/.config/git/ignore"))]
        wrap = seatbelt.reader_command if MACOS else bubblewrap.reader_command
        return wrap(argv, layout_of(workspace, [], private=private), visible)


def why_unavailable() -> str | None:
    """`None` if a sandbox really starts here. A container often has the program and forbids its use."""
    if MACOS:
        return _failure(seatbelt.PROBE)
    if not bubblewrap.program():
        return "bubblewrap is not installed. Install the package bubblewrap"
    if has_own_proc() or not (failure := _failure(bubblewrap.probe(own_proc=False))):
        return None
    return f"{failure}. {_CURES}"


def has_own_proc() -> bool:
    """A container may forbid a fresh /proc. The sandbox then shows the container's, read-only."""
    return not _failure(bubblewrap.probe(own_proc=True))


def _failure(argv: tuple[str, ...]) -> str | None:
    """A caller that comes during the trial waits for it, and doesn't start another."""
    with _TRYING:
        return _tried(argv)


@cache
def _tried(argv: tuple[str, ...]) -> str | None:
    try:
        done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, timeout=20, env={})
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"{Path(argv[0]).name} can't start here ({one_line(str(error))})"
    detail = one_line(done.stderr.decode(errors="replace"))
    return f"{Path(argv[0]).name} can't start here ({detail})" if done.returncode else None
