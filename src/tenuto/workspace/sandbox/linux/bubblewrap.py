"""The sandbox on Linux: the whole system read-only, with other mounts laid over it."""

import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path

from tenuto.core.tool import SAVED
from tenuto.workspace.protected import real, tenuto_homes, within
from tenuto.workspace.sandbox.layout import Layout, kept_in_tmp
from tenuto.workspace.sandbox.tmp import TMP

BIN = Path("/run/tenuto/bin")
"""Comes first on a command's PATH."""
_INIT = Path("/run/tenuto/init")
_ISOLATED = ("--unshare-pid", "--unshare-ipc", "--cap-drop", "ALL")
_KEPT_IN_RUN = ("/run/current-system", "/run/opengl-driver", "/etc/resolv.conf")
_PROGRAMS = (
    "/usr",
    "/bin",
    "/lib",
    "/lib32",
    "/lib64",
    "/nix/store",
    "/etc/ld.so.cache",
    "/etc/alternatives",
)
_EMPTY = ("--tmpfs",)
Mounts = dict[Path, tuple[str | Path, ...]]


def program() -> str | None:
    return shutil.which("bwrap")


def probe(own_proc: bool) -> tuple[str, ...]:
    mounts = ("--ro-bind", "/", "/", "--dev", "/dev", *(("--proc", "/proc") if own_proc else ()))
    return (program() or "bwrap", "--unshare-net", *_ISOLATED, *mounts, "/bin/sh", "-c", ":")


def start_command(layout: Layout, own_files: Path, own_proc: bool) -> list[str]:
    """Starts the long-lived sandbox. `own_files` is the parent of its /tmp."""
    tmp = ("--bind", own_files / "tmp")
    # The root is made of the machine's top folders, so that the folder of saved output can be added to it.
    mounts = {Path("/"): _EMPTY, **dict(map(_as_it_is, Path("/").iterdir()))}
    mounts |= {Path("/dev"): ("--dev",), Path("/run"): _EMPTY, TMP: tmp}
    mounts |= {Path("/proc"): ("--proc",)} if own_proc else {}
    mounts |= {
        BIN: ("--ro-bind", own_files / "bin"),
        _INIT: ("--ro-bind", Path(__file__).with_name("init.py")),
    }
    mounts |= {} if Path("/") in layout.writable else {Path(SAVED): ("--ro-bind", own_files / "saved")}
    in_run = {Path(name) if name.startswith("/run/") else real(name) for name in _KEPT_IN_RUN}
    visible = kept_in_tmp(layout.workspace, layout.writable) | {p for p in in_run if p.is_relative_to("/run")}
    mounts |= {path: ("--ro-bind", path) for path in (*visible, layout.workspace) if os.path.exists(path)}
    mounts |= _workspace_mounts(layout)
    _hide(mounts, layout, absent_under=(_EMPTY, tmp))
    mounts |= {path: ("--ro-bind", path) for path in layout.shown if os.path.isdir(path)}
    python = [os.path.realpath(sys.executable), "-I", "-S", str(_INIT)]
    return [*_command(mounts, layout.network), "--as-pid-1", "--", *python]


def reader_command(argv: list[str], layout: Layout, visible: list[Path]) -> list[str]:
    """One command that sees only the system's programs and `visible`, and can write nothing."""
    paths = [Path(name) for name in _PROGRAMS if os.path.lexists(name)]
    mounts = {Path("/"): _EMPTY, **dict(map(_as_it_is, paths)), Path("/dev"): ("--dev",)}
    mounts |= {path: ("--ro-bind", path) for path in visible if os.path.exists(path)}
    _hide(mounts, layout, absent_under=(_EMPTY,))
    options = ["--remount-ro", "/dev", "--die-with-parent", "--chdir", str(layout.workspace)]
    return [*_command(mounts, network=False), *options, "--", *argv]


def make_mount_points(layout: Layout) -> None:
    """Only what exists can be covered. These are harmless to make; `ProtectedFiles` watches the rest."""
    for folder in layout.pinned:
        if not os.path.exists(folder / "commondir"):
            with suppress(OSError):
                (folder / "hooks").mkdir(exist_ok=True)
                os.close(os.open(folder / "config", os.O_CREAT | os.O_EXCL, 0o666))
    for home in tenuto_homes(layout.workspace):
        if any(map(home.is_relative_to, layout.writable)):
            with suppress(OSError):
                home.mkdir(0o700, parents=True, exist_ok=True)


def _command(mounts: Mounts, network: bool) -> list[str]:
    options = [program() or "bwrap", *_ISOLATED, *(() if network else ("--unshare-net",))]
    if os.geteuid() == 0 and _root_overrides_modes():
        # Root in a container often works in a folder that another user owns.
        options += ["--cap-add", "CAP_DAC_OVERRIDE"]
    for path in sorted(mounts, key=lambda path: (len(path.parts), path)):
        options += map(str, (*mounts[path], path))
    for path in (path for path, mount in mounts.items() if mount == _EMPTY):
        options += ["--remount-ro", str(path)]
    return options


def _as_it_is(path: Path) -> tuple[Path, tuple[str | Path, ...]]:
    return path, ("--symlink", os.readlink(path)) if path.is_symlink() else ("--ro-bind-try", path)


def _workspace_mounts(layout: Layout) -> Mounts:
    hidden = [path for path in layout.hidden if os.path.exists(path)]
    read_only = [path for path in layout.read_only if os.path.exists(path)]
    # A mount point can't be renamed, so binding the folders above a mount keeps it from being moved aside.
    above = {
        folder
        for path in (*layout.pinned, *hidden, *read_only)
        for folder in path.parents
        if any(map(folder.is_relative_to, layout.writable))
        and not within(folder, hidden, layout.workspace)
        and not any(map(folder.is_relative_to, read_only))
    }
    mounts: Mounts = {path: ("--bind", path) for path in (*layout.writable, *layout.pinned, *above)}
    return mounts | {path: ("--ro-bind", path) for path in read_only}


def _hide(mounts: Mounts, layout: Layout, absent_under: tuple[tuple[str | Path, ...], ...]) -> None:
    for path in sorted(filter(os.path.exists, layout.hidden)):
        above = next(folder for folder in (path, *path.parents) if folder in mounts)
        # What isn't there in the sandbox needs no cover.
        if mounts[above] not in absent_under:
            mounts[path] = _EMPTY if path.is_dir() else ("--ro-bind", os.devnull)


def _root_overrides_modes() -> bool:
    with open("/proc/self/status") as status:
        return any(line.startswith("CapEff:") and int(line.split()[1], 16) & 2 for line in status)
