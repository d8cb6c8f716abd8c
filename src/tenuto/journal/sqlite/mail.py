"""Waking the runs that have mail from another process.

One thread polls for all of a journal's runs. It uses the real clock, even if their event loops don't.
"""

import asyncio
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tenuto.core.errors import JournalError
from tenuto.journal.sqlite import schema

POLL_SECONDS = 0.05
_NEW_MAIL = "SELECT id, conversation FROM mail WHERE id > ?"


class MailWatcher:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._listeners: dict[asyncio.Event, tuple[int, asyncio.AbstractEventLoop]] = {}
        self._closed = threading.Event()
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None

    @contextmanager
    def listening(self, conversation: int) -> Iterator[asyncio.Event]:
        signal = asyncio.Event()
        self._listeners[signal] = (conversation, asyncio.get_running_loop())
        with self._lock:
            if not self._thread:
                self._thread = threading.Thread(target=self._watch, name="tenuto-mail", daemon=True)
                self._thread.start()
        try:
            yield signal
        finally:
            del self._listeners[signal]

    def wake(self, conversations: set[int]) -> None:
        for signal, (conversation, loop) in self._listeners.copy().items():
            if conversation in conversations:
                with suppress(RuntimeError):  # Its loop has closed.
                    loop.call_soon_threadsafe(signal.set)

    def close(self) -> None:
        self._closed.set()
        if thread := self._thread:
            thread.join()

    def _watch(self) -> None:
        seen = 0
        while not self._closed.wait(POLL_SECONDS):
            with self._lock:
                if not self._listeners:
                    self._thread = None
                    return
            # A run learns of a broken journal from its own next write.
            with suppress(JournalError), schema.reading(self._path) as db:
                while db and self._listeners:
                    if new := db.execute(_NEW_MAIL, (seen,)).fetchall():
                        seen = max(number for number, _ in new)
                        self.wake({conversation for _, conversation in new})
                    if self._closed.wait(POLL_SECONDS):
                        return
