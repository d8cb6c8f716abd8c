"""Finding and ending what a command started, and never a stranger that has since got its pid.

A command is known by its leader's start time, and by a marker variable that its descendants inherit. The
marker still finds those that outlive the leader or leave its process group.
"""

import os
import signal
import sys
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

GRACE = 0.5
"""Seconds between TERM and KILL."""
POLL = 0.005
_MARKER = "_TENUTO_JOB_"
_LINUX = sys.platform == "linux"


def new_marker() -> str:
    return _MARKER + os.urandom(8).hex()


def identity(pid: int, marker: str = "") -> str | None:
    """What tells this process from any other with its pid. `None` if it isn't running."""
    started = _started(pid)
    return started and f"{started} {marker}".strip()


def members(pid: int, known_as: str, recent: bool = False) -> list[int]:
    """The live processes of the command that `pid` led.

    A group with no leader and no marker could be a stranger's. It counts only if the command is `recent`.
    """
    started, _, marker = known_as.partition(" ")
    everyone = dict(_groups())
    marked = {other for other in everyone if marker.startswith(_MARKER) and _carries(other, marker)}
    group = {other for other, its_group in everyone.items() if its_group == pid}
    if (leader := _started(pid)) == started:
        marked |= group | {pid}
    elif group & marked or (recent and not leader):
        marked |= group
    return [other for other in marked if other != os.getpid() and _started(other)]


def end_leftovers(processes: Mapping[int, str], grace: float = GRACE, recent: bool = False) -> None:
    """End these commands, given by pid and identity, with all that they started. It blocks."""

    def find() -> dict[int, str | None]:
        return {other: _started(other) for item in processes.items() for other in members(*item, recent)}

    def end(victims: dict[int, str | None], number: int, patience: float) -> dict[int, str | None]:
        for pid in victims:
            with suppress(OSError):
                os.kill(pid, number)
        deadline = time.monotonic() + patience
        while victims and time.monotonic() < deadline:
            time.sleep(POLL)
            victims = {pid: started for pid, started in victims.items() if _started(pid) == started}
        return victims

    if not (found := find()):
        return
    survivors = end(found, signal.SIGTERM, grace)
    # Look again after each round, since a process can fork just before its signal comes.
    for _ in range(5):
        if not (found := survivors | find()):
            return
        survivors = end(found, signal.SIGKILL, GRACE)


def _started(pid: int) -> str | None:
    if _LINUX:
        # Ticks since boot, which unlike psutil's start time don't move when the clock is set.
        try:
            fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
            return None if fields[0] in (b"Z", b"X") else f"{_boot()}/{int(fields[19])}"
        except (OSError, IndexError):
            return None
    import psutil

    try:
        process = psutil.Process(pid)
        return None if process.status() == psutil.STATUS_ZOMBIE else f"{process.create_time():.3f}"
    except (psutil.Error, ValueError):
        return None


@cache
def _boot() -> str:
    try:
        return Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except OSError:
        return ""


def _groups() -> Iterator[tuple[int, int]]:
    if _LINUX:
        pids = [int(name) for name in os.listdir("/proc") if name.isdigit()]
    else:
        import psutil

        pids = psutil.pids()
    for pid in pids:
        with suppress(OSError):
            yield pid, os.getpgid(pid)


def _carries(pid: int, marker: str) -> bool:
    if _LINUX:
        try:
            with open(f"/proc/{pid}/environ", "rb", buffering=0) as file:
                return f"\0{marker}=".encode() in b"\0" + file.read()
        except OSError:
            return False
    import psutil

    try:
        return marker in psutil.Process(pid).environ()
    except (psutil.Error, OSError):
        return False


def kill_descendants() -> None:
    """Their process groups too, which hold whatever they have left to run on its own."""
    import psutil

    for child in psutil.Process().children(recursive=True):
        with suppress(OSError, psutil.Error):
            if os.getpgid(child.pid) == child.pid:
                os.killpg(child.pid, signal.SIGKILL)
            child.kill()
