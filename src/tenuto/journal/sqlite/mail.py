"""Waking the runs that have mail from another process.

One thread looks for all of a journal's runs. It keeps real time, whatever clock their event loops keep.
"""

import asyncio
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from tenuto.core.errors import JournalError
from tenuto.journal.sqlite import schema as database

POLL_SECONDS = 0.05


class Doorbell:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._listeners: dict[asyncio.Event, tuple[int, asyncio.AbstractEventLoop]] = {}
        self._closed = threading.Event()
        self._lock = threading.Lock()
        self._thread: threading.Thread | None = None

    @contextmanager
    def listening(self, conversation: int) -> Iterator[asyncio.Event]:
        rung = asyncio.Event()
        self._listeners[rung] = (conversation, asyncio.get_running_loop())
        with self._lock:
            if not self._thread:
                self._thread = threading.Thread(target=self._watch, name="tenuto-mail", daemon=True)
                self._thread.start()
        try:
            yield rung
        finally:
            del self._listeners[rung]

    def ring(self, conversations: set[int]) -> None:
        for rung, (conversation, loop) in self._listeners.copy().items():
            if conversation in conversations:
                with suppress(RuntimeError):  # Its loop has closed.
                    loop.call_soon_threadsafe(rung.set)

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
            with suppress(JournalError), database.reading(self._path) as db:
                while db and self._listeners:
                    if new := db.execute(
                        "SELECT id, conversation FROM mail WHERE id > ?", (seen,)
                    ).fetchall():
                        seen = max(number for number, _ in new)
                        self.ring({conversation for _, conversation in new})
                    if self._closed.wait(POLL_SECONDS):
                        return
