"""The shell's sandbox: what it permits, whether this machine has one, and what a block looks like."""

import os
import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from tenuto.permissions.shell.read_only import is_read_only
from tenuto.util.errors import SettingsError
from tenuto.util.text import one_line
from tenuto.workspace import protected as places
from tenuto.workspace.sandbox import bubblewrap, seatbelt
from tenuto.workspace.sandbox.network import PrivateNetwork

_MACOS = sys.platform == "darwin"
MODES = ("auto", "on", "off")
_WRITE_BLOCKED = re.compile(r"Read-only file system|EROFS|(?:Device or r|R)esource busy")
_SEATBELT_BLOCKED = re.compile("Operation not permitted")
_NETWORK_BLOCKED = re.compile(
    r"Network is unreachable|name resolution|not resolve|Name or service not known|nodename nor servname"
    r"|Connection refused|Failed to connect|n't connect|not connect|ENETUNREACH|EAI_AGAIN|ENOTFOUND"
    r"|ECONNREFUSED|dns error|no such host",
    re.IGNORECASE,
)
_DOWNLOADS = re.compile(r"\b(?:curl|wget|nc|ping)\s")
_EXPLAINED_PATHS = 50
_NOT_THERE = re.compile(r"No such file|nonexistent|Permission denied|not permitted|unable to open")


@dataclass(frozen=True, slots=True)
class Sandbox:
    workspace: Path
    mode: str = "auto"
    network: bool = False
    writable: tuple[Path, ...] = ()

    def __post_init__(self) -> None:
        if self.mode not in MODES:
            raise SettingsError(f"Unknown sandbox setting {self.mode!r}. Choose auto, on or off.")
        if self.mode == "on" and (reason := why_unavailable()):
            raise SettingsError(f"--sandbox on needs a sandbox, but {reason}. Or pass --sandbox off.")

    def wrap(self, argv: list[str], temporary: Path, private: PrivateNetwork) -> list[str]:
        """The command inside the sandbox. It blocks."""
        roots = [self.workspace, *(path for path in self.writable if os.path.exists(path))]
        protected = [places.real(path) for path in places.protected(self.workspace)]
        layout = places.Layout(
            workspace=self.workspace,
            temporary=temporary,
            writable=roots,
            read_only=[path for path in protected if any(map(path.is_relative_to, roots))],
            pinned=[g for g in places.git_folders(self.workspace) if any(map(g.is_relative_to, roots))],
            hidden=places.hidden(self.workspace),
            network=self.network,
        )
        return seatbelt.wrap(argv, layout) if _MACOS else bubblewrap.wrap(argv, layout, private)

    def explain(self, command: str, output: str, failed: bool) -> list[str]:
        """Notes on the failures in `output` that the sandbox may have caused."""
        notes = []
        if not failed and is_read_only(command):
            # A file that it showed may quote any error.
            output = ""
        quiet_download = failed and _DOWNLOADS.search(command)
        seatbelt_blocked = _MACOS and _SEATBELT_BLOCKED.search(output)
        if _WRITE_BLOCKED.search(output) or seatbelt_blocked:
            notes.append(
                "The sandbox blocks writes outside the workspace and $TMPDIR, and to git's hooks and config "
                "and tenuto.toml. The user can add a folder to the setting `sandbox_writable`, "
                "or pass --sandbox off."
            )
        if not self.network and (_NETWORK_BLOCKED.search(output) or seatbelt_blocked or quiet_download):
            notes.append(
                "The sandbox blocks the network, also to servers on this machine outside it. "
                "The user can allow it with --network."
            )
        if place := self._hidden_place(command, output):
            notes.append(f"The sandbox hides {place}. The user can show it with --sandbox off.")
        return notes

    def _hidden_place(self, command: str, output: str) -> str | None:
        """A hidden folder just looks empty, so naming one is enough."""
        missing = output if _NOT_THERE.search(output) else ""
        text = re.sub(r"~(?=/)|\$\{?HOME\b\}?", lambda _: os.path.expanduser("~"), f"{command}\n{missing}")
        hidden = [place for place in places.hidden(self.workspace) if os.path.exists(place)]
        for name in [word for word in re.findall(r"[\w./@+-]+", text) if "/" in word][:_EXPLAINED_PATHS]:
            if places.within(Path(os.path.normpath(self.workspace / name)), hidden, self.workspace):
                return str(name)
        for name in re.findall(r"(?<![\w/.])/(?:tmp|run|var/run)/[\w.-]+", missing)[:_EXPLAINED_PATHS]:
            if os.path.exists(name) and not self.workspace.is_relative_to(name):
                return str(name)
        return None


def why_unavailable() -> str | None:
    """`None` if a sandbox really starts here. A container often has the program and forbids its use."""
    if _MACOS:
        return _probe(seatbelt.PROBE)
    if not (program := shutil.which("bwrap")):
        return "bubblewrap is not installed. Install the package bubblewrap"
    return _probe((program, *bubblewrap.PROBE))


@cache
def _probe(argv: tuple[str, ...]) -> str | None:
    try:
        done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, timeout=20, env={})
    except (OSError, subprocess.TimeoutExpired) as error:
        return f"{Path(argv[0]).name} can't start here ({one_line(str(error))})"
    detail = one_line(done.stderr.decode(errors="replace"))
    return f"{Path(argv[0]).name} can't start here ({detail})" if done.returncode else None
