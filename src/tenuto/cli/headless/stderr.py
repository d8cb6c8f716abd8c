"""Standard error, written by a thread, so that a slow, stalled or closed reader never holds up a run."""

import os
import select
import threading
from collections.abc import Callable

from tenuto.util.text import MB

_BACKLOG = 64 * MB
_PIECE = 4096


def write_all(descriptor: int, data: bytes, progress: Callable[[int], None] = lambda _: None) -> None:
    """Also where a parent process has made the descriptor non-blocking."""
    rest = memoryview(data)
    while rest:
        try:
            written = os.write(descriptor, rest[:_PIECE])
        except BlockingIOError:
            select.select([], [descriptor], [])
        else:
            rest = rest[written:]
            progress(written)


class Outlet:
    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._changed = threading.Condition()
        self._queue: list[bytes] = []
        self._unwritten = 0
        self._closed = False
        threading.Thread(target=self._work, name="tenuto-stderr", daemon=True).start()

    def write(self, text: str) -> bool:
        """`False` if the reader is so far behind that the text was dropped."""
        data = text.encode(errors="replace")
        with self._changed:
            if self._unwritten > _BACKLOG:
                return False
            if not self._closed:
                self._queue.append(data)
                self._unwritten += len(data)
                self._changed.notify_all()
        return True

    def drain(self, patience: float) -> None:
        """Wait for the reader, as long as it takes something within each `patience` seconds."""
        with self._changed:
            while self._unwritten and self._changed.wait(patience):
                pass

    def _work(self) -> None:
        while not self._closed:
            with self._changed:
                self._changed.wait_for(lambda: self._queue)
                data, self._queue = b"".join(self._queue), []
            try:
                write_all(self._descriptor, data, self._wrote)
            except OSError:
                with self._changed:
                    self._closed, self._queue = True, []
                    self._wrote(self._unwritten)

    def _wrote(self, count: int) -> None:
        with self._changed:
            self._unwritten -= count
            self._changed.notify_all()
