"""Writing to SQLite from an event loop.

A commit that doesn't wait for the disk takes less time than a hand-off to a thread, so it runs in place.
All that can wait goes to a thread: another process's lock, the sync, and checkpointing the log.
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

from tenuto.journal.sqlite import schema
from tenuto.journal.sqlite.group_commit import SharedCall
from tenuto.journal.sqlite.schema import LOG_BYTES

T = TypeVar("T")
_CHECK_LOG_EVERY = 8
"""The log's size is read at the first commit, and then after so many more."""


class Connection:
    """Shared by any number of threads and event loops. The constructor and `close` block."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._log = str(schema.beside(path, "wal"))
        self._db = schema.connect(path, timeout=0)
        self._lock = threading.Lock()
        self._commits = self._synced = 0
        self._pausing, self._syncing = SharedCall(), SharedCall()
        self._thread: threading.Thread | None = None
        self._checkpoint_at = LOG_BYTES

    async def transact(self, work: Callable[[sqlite3.Connection], T], *, write: bool = True) -> T:
        """Run short work as one transaction. If the wait is cancelled, none of it has happened."""
        deadline = time.monotonic() + schema.BUSY_TIMEOUT
        while True:
            try:
                return self.attempt(work, write)
            except schema.FAULTS as error:
                if not schema.is_busy(error) or time.monotonic() > deadline:
                    raise schema.explain(self._path, "write", error) from error
            await self._pausing.join(_pause)

    def attempt(self, work: Callable[[sqlite3.Connection], T], write: bool = True) -> T:
        """One try at a transaction. It never waits for another process, and raises SQLite's own errors."""
        with self._lock:
            self._db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            with self._db:
                result = work(self._db)
            if write:
                self._commits += 1
                if self._commits % _CHECK_LOG_EVERY == 1:
                    self._checkpoint_if_due()
            return result

    async def sync(self) -> None:
        """Make every commit so far survive a power cut. Those who ask together share one sync."""
        wanted = self._commits
        with schema.explained(self._path, "write"):
            while self._synced < wanted:
                await self._syncing.join(self._sync_log)

    def close(self) -> None:
        if self._thread:
            self._thread.join()
        self._db.close()

    def _sync_log(self) -> None:
        # A commit is durable once the log is on disk. Closing a file drops its locks, but the log has none.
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

    def _checkpoint_if_due(self) -> None:
        running = self._thread and self._thread.is_alive()
        with suppress(OSError):
            if not running and os.stat(self._log).st_size > self._checkpoint_at:
                self._thread = threading.Thread(target=self._checkpoint, name="tenuto-journal", daemon=True)
                self._thread.start()

    def _checkpoint(self) -> None:
        # A checkpoint that fails loses nothing. It is tried again when the log has grown as much again.
        with suppress(sqlite3.Error), closing(schema.connect(self._path, timeout=0.1)) as db:
            # PASSIVE blocks nobody, and leaves RESTART little to do. The first write to a restarted log must
            # sync it, so a harmless UPDATE (it skips an id) does that here, off the event loop.
            db.executescript(
                "PRAGMA wal_checkpoint(PASSIVE); PRAGMA wal_checkpoint(RESTART);"
                "UPDATE sqlite_sequence SET seq = seq + 1 WHERE name = 'conversations';"
            )
        with suppress(OSError):
            size = os.stat(self._log).st_size
            self._checkpoint_at = LOG_BYTES if size <= LOG_BYTES else size + LOG_BYTES


def _pause() -> None:
    time.sleep(0.002)
