"""Proof that a writer is alive: a locked file, which the kernel unlocks however its process ends.

A conversation names its owner, and one owner stands for all of a journal object's conversations.
"""

import fcntl
import os
import time
from contextlib import suppress
from pathlib import Path

_held: set[int] = set()


class Owner:
    def __init__(self, folder: Path) -> None:
        self._pid = os.getpid()
        self.name = f"{self._pid}-{os.urandom(8).hex()}"
        self._path = folder / self.name
        self._descriptor = os.open(self._path, os.O_CREAT | os.O_EXCL | os.O_RDWR, 0o600)
        _held.add(self._descriptor)
        fcntl.flock(self._descriptor, fcntl.LOCK_EX)

    def release(self) -> None:
        if self._pid != os.getpid():
            return
        with suppress(OSError):
            self._path.unlink()
        _held.discard(self._descriptor)
        os.close(self._descriptor)


def is_alive(folder: Path, name: str | None) -> bool:
    if not name:
        return False
    try:
        with open(folder / name, "rb", buffering=0) as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except FileNotFoundError:
        pass
    return False


def sweep(folder: Path) -> None:
    """Remove the files of dead locks. A new file may be about to be locked, so it stays."""
    with suppress(OSError):
        for path in folder.iterdir():
            if path.stat().st_mtime < time.time() - 3600 and not is_alive(folder, path.name):
                path.unlink()


def _disown() -> None:
    """A forked child shares the lock, and would keep a crashed run looking live."""
    while _held:
        os.close(_held.pop())


os.register_at_fork(after_in_child=_disown)
