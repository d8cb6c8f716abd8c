"""Writing to SQLite from an event loop.

A commit that doesn't wait for the disk takes less time than a hand-off to a thread, so it runs in place.
All that can wait goes to a thread: another process's lock, the sync, and folding the log into the file.
"""

import fcntl
import os
import sqlite3
import sys
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path
from typing import TypeVar

from tenuto.journal.sqlite import schema as database
from tenuto.journal.sqlite.group_commit import SharedJob
from tenuto.journal.sqlite.schema import LOG_BYTES

T = TypeVar("T")


class Connection:
    """Shared by any number of threads and event loops. Making and closing one block."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._log = str(database.beside(path, "wal"))
        self._db = database.connect(path, patience=0)
        self._lock = threading.Lock()
        self._commits = self._synced = 0
        self._pausing, self._syncing = SharedJob[None](), SharedJob[None]()
        self._folding: threading.Thread | None = None
        self._fold_at = LOG_BYTES

    async def transact(self, work: Callable[[sqlite3.Connection], T], *, write: bool = True) -> T:
        """Run short work as one transaction. If the wait is cancelled, none of it has happened."""
        deadline = time.monotonic() + database.PATIENCE
        with database.explained(self._path, "write"):
            while True:
                try:
                    return self._attempt(work, write)
                except sqlite3.OperationalError as error:
                    if not database.is_busy(error) or time.monotonic() > deadline:
                        raise
                await self._pausing.join(_pause)

    async def sync(self) -> None:
        """Make every commit so far survive a power cut. Those who ask together share one sync."""
        wanted = self._commits
        with database.explained(self._path, "write"):
            while self._synced < wanted:
                await self._syncing.join(self._sync_log)

    def close(self) -> None:
        if self._folding:
            self._folding.join()
        self._db.close()

    def _attempt(self, work: Callable[[sqlite3.Connection], T], write: bool) -> T:
        with self._lock:
            self._db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            with self._db:
                result = work(self._db)
            if write:
                self._commits += 1
                self._fold_if_due()
            return result

    def _sync_log(self) -> None:
        # A commit is whole once the log is on disk. SQLite keeps no lock on that file for our close to drop.
        covered = self._commits
        descriptor = os.open(self._log, os.O_RDWR)
        try:
            if sys.platform == "darwin":
                fcntl.fcntl(descriptor, fcntl.F_FULLFSYNC)
            else:
                os.fdatasync(descriptor)
        finally:
            os.close(descriptor)
        self._synced = max(self._synced, covered)

    def _fold_if_due(self) -> None:
        with suppress(OSError):
            if os.stat(self._log).st_size > self._fold_at and not (
                self._folding and self._folding.is_alive()
            ):
                self._folding = threading.Thread(target=self._fold, name="tenuto-journal", daemon=True)
                self._folding.start()

    def _fold(self) -> None:
        # A fold that fails loses nothing. It is tried again when the log has grown as much again.
        with suppress(sqlite3.Error), closing(database.connect(self._path, patience=0.1)) as db:
            # The first pass holds nobody up. The second holds writers only for what came meanwhile, and
            # the idle write (it skips an id) takes on the sync that starting the log afresh costs.
            db.executescript(
                "PRAGMA wal_checkpoint(PASSIVE); PRAGMA wal_checkpoint(RESTART);"
                "UPDATE sqlite_sequence SET seq = seq + 1 WHERE name = 'conversations';"
            )
        with suppress(OSError):
            size = os.stat(self._log).st_size
            self._fold_at = LOG_BYTES if size <= LOG_BYTES else size + LOG_BYTES


def _pause() -> None:
    time.sleep(0.002)
