"""The sandbox on Linux: the whole system read-only, with other mounts laid over it."""

import os
import shutil
import sys
from contextlib import suppress
from pathlib import Path

from tenuto.workspace.protected import Layout, real, tenuto_homes, within
from tenuto.workspace.sandbox.network import PrivateNetwork

# Without --die-with-parent: what a command leaves in the background lives until the run ends.
_ISOLATED = ("--unshare-pid", "--unshare-ipc", "--cap-drop", "ALL")
_IDLE = (*_ISOLATED, "--ro-bind", "/", "/", "--dev", "/dev", "--proc", "/proc", "/bin/sh", "-c", ":")
PROBE = ("--unshare-net", *_IDLE)
_KEPT_IN_RUN = ("/run/current-system", "/run/opengl-driver", "/etc/resolv.conf")
_TMP = Path("/tmp")
_EMPTY = ("--tmpfs",)


def wrap(argv: list[str], layout: Layout, private: PrivateNetwork) -> list[str]:
    program = shutil.which("bwrap") or "bwrap"
    join_command = [] if layout.network else private.join_command([program, *_IDLE])
    options = [*_ISOLATED, "--setenv", "TMPDIR", str(_TMP)]
    options += [] if layout.network or join_command else ["--unshare-net"]
    if os.geteuid() == 0 and _root_overrides_modes():
        # Root in a container often works in a folder that another user owns.
        options += ["--cap-add", "CAP_DAC_OVERRIDE"]
    _make_mount_points(layout)
    mounts = _mounts(layout)
    for path in sorted(mounts, key=lambda path: (len(path.parts), path)):
        options += map(str, (*mounts[path], path))
    for path in (path for path, mount in mounts.items() if mount == _EMPTY):
        options += ["--remount-ro", str(path)]
    return [*join_command, program, *options, "--chdir", str(layout.workspace), "--", *argv]


def _mounts(layout: Layout) -> dict[Path, tuple[str | Path, ...]]:
    """What to mount at each path. A later line overrules an earlier one."""
    hidden = [path for path in layout.hidden if os.path.exists(path)]
    read_only = [path for path in layout.read_only if os.path.exists(path)]
    # A mount point can't be renamed, so binding the folders above a mount keeps it from being moved aside.
    pinned = {
        folder
        for path in (*layout.pinned, *hidden, *read_only)
        for folder in path.parents
        if any(map(folder.is_relative_to, layout.writable)) and not within(folder, hidden, layout.workspace)
    }
    mounts: dict[Path, tuple[str | Path, ...]] = {
        Path("/"): ("--ro-bind", "/"),
        Path("/dev"): ("--dev",),
        Path("/proc"): ("--proc",),
        _TMP: ("--bind", layout.temporary),
    }
    mounts |= {Path("/run"): _EMPTY} if os.path.isdir("/run") else {}
    mounts |= {path: ("--ro-bind", path) for path in _still_visible(layout)}
    mounts |= {path: ("--bind", path) for path in (*layout.writable, *layout.pinned, *pinned)}
    mounts |= {path: ("--ro-bind", path) for path in read_only}
    for path in sorted(hidden):
        above = next(folder for folder in (path, *path.parents) if folder in mounts)
        # What isn't there in the sandbox needs no cover.
        if mounts[above] not in (_EMPTY, ("--bind", layout.temporary)):
            mounts[path] = _EMPTY if path.is_dir() else ("--ro-bind", os.devnull)
    return mounts


def _still_visible(layout: Layout) -> set[Path]:
    """/tmp and /run are replaced, since they hold other programs' sockets. These parts of them stay."""
    needed: list[Path | str] = [layout.workspace, *layout.writable, sys.prefix, os.path.expanduser("~")]
    needed += [folder for folder in os.get_exec_path() if os.path.isabs(folder)]
    in_tmp = {Path(*path.parts[:3]) for path in map(real, needed) if _TMP in path.parents}
    in_run = {Path(name) if name.startswith("/run/") else real(name) for name in _KEPT_IN_RUN}
    return {path for path in in_tmp | in_run if path.parts[1] in ("tmp", "run") and os.path.exists(path)}


def _make_mount_points(layout: Layout) -> None:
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


def _root_overrides_modes() -> bool:
    with open("/proc/self/status") as status:
        return any(line.startswith("CapEff:") and int(line.split()[1], 16) & 2 for line in status)
