"""Watching the inside of ignored folders, so that undo can name what a command destroyed there.

Nothing in them is stored, and only so many paths are watched, shallowest first.
"""

import os
import stat
from collections import deque
from collections.abc import Callable, Collection
from contextlib import suppress
from itertools import islice

from tenuto.workspace.checkpoints.capture.files import fingerprint
from tenuto.workspace.checkpoints.capture.listing import IGNORED, INSIDE, PARTLY_WATCHED, Listing, child
from tenuto.workspace.checkpoints.records import within

WATCHED_INSIDE = 2_000
_IN_ONE_FOLDER = 500
_REBUILT = ("node_modules", ".git", ".tox", ".nox", ".gradle")


def watch_inside(
    root: str,
    listing: Listing,
    folders: Collection[str],
    times: dict[str, int],
    settled: Callable[[os.stat_result], int],
) -> None:
    """`times` has the change time of each watched path, and is brought up to date along with the listing."""
    tops = {folder for folder in folders if folder in times or not is_rebuilt(root + folder)}
    queue = deque([*times, *sorted(tops.difference(times))])
    # A new ignore rule changes what is inside, but no path's time.
    same_tops = {path for path in times if path.rpartition("/")[0] not in times} == tops & times.keys()
    while queue:
        path = queue.popleft()
        try:
            info = os.lstat(root + path)
        except OSError:
            info = None
        if info and same_tops and times.get(path) == info.st_ctime_ns:
            continue
        if not (info and within(path, tops)):
            times.pop(path, None)
            listing.put(INSIDE + path, None)
            continue
        times[path], entry = settled(info), None
        if stat.S_ISDIR(info.st_mode):
            names = _first_names(root + path)
            new = [each for name in names if (each := child(path, name)) not in times]
            new = [each for each in new if not is_rebuilt(root + each)]
            room = max(WATCHED_INSIDE - len(times), 0)
            times.update(dict.fromkeys(new[:room], 0))
            queue += new[:room]
            if len(new) > room or len(names) == _IN_ONE_FOLDER:
                entry = f"{PARTLY_WATCHED} {info.st_mtime_ns}"
        # A top folder's own entry is in the main listing.
        if entry or path not in tops:
            entry = entry or IGNORED + fingerprint(root + path, info)
        listing.put(INSIDE + path, entry)


def is_rebuilt(place: str) -> bool:
    """Caches and installed packages, which their tools make again."""
    name = os.path.basename(place)
    is_cache = name == "__pycache__" or (name.startswith(".") and "cache" in name)
    return is_cache or name in _REBUILT or os.path.exists(f"{place}/pyvenv.cfg")


def _first_names(folder: str) -> list[str]:
    with suppress(OSError), os.scandir(folder) as entries:
        return [entry.name for entry in islice(entries, _IN_ONE_FOLDER)]
    return []
