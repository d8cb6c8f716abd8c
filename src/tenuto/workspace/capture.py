"""A command's output, in bounded memory and bounded disk space."""

import os
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from tenuto.core.limits import SAVED_OUTPUT_BYTES
from tenuto.util.text import MB

_RECENT_BYTES = 4096


class Capture:
    """Keeps the first and last `limit / 2` bytes. With `spill`, longer output also goes to a file."""

    def __init__(self, limit: int, *, spill: bool = False) -> None:
        self._limit, self._may_spill = limit, spill
        self.listeners: list[Callable[[bytes], None]] = []
        self._recent = b""
        self._reset()

    def _reset(self) -> None:
        self._head, self._tail = bytearray(), bytearray()
        self._total = self._saved = 0
        self._file: int | None = None
        self._path: Path | None = None

    def add(self, data: bytes) -> None:
        self._recent = (self._recent + data)[-_RECENT_BYTES:]
        for listener in self.listeners:
            listener(data)
        before, self._total = self._total, self._total + len(data)
        if self._may_spill and before <= self._limit < self._total:
            self._open_spill()
            self._save(bytes(self._head + self._tail))
        self._save(data)
        room = self._limit // 2 - len(self._head)
        self._head += data[:room]
        self._tail += data[room:]
        del self._tail[: max(0, len(self._head) + len(self._tail) - self._limit)]

    def tail(self, lines: int) -> str:
        """The last lines, whether or not they were taken."""
        return "\n".join(self._recent.decode(errors="replace").splitlines()[-lines:])

    def peek(self) -> str:
        """What `take` would give, without its notes."""
        return (self._head + self._tail).decode(errors="replace")

    def take(self) -> tuple[str, Path | None]:
        """The output since the last call, and the file that has all of it if the text doesn't."""
        self._close_spill()
        left_out = self._total - len(self._head) - len(self._tail)
        gap = f"\n[... {left_out:,} bytes left out ...]\n" if left_out else ""
        data = self._head + gap.encode() + self._tail
        if self._may_spill and left_out and self._saved < self._total:
            # At the end, where it outlasts clipping.
            data += (
                f"\n[Of {self._total:,} bytes, only the first {self._saved / MB:.0f} MB are saved]\n".encode()
            )
        path = self._path
        self._reset()
        return data.decode(errors="replace"), path

    def discard(self) -> None:
        if path := self.take()[1]:
            path.unlink(missing_ok=True)

    def _open_spill(self) -> None:
        with suppress(OSError):
            self._file, name = tempfile.mkstemp(prefix="tenuto-output-")
            self._path = Path(name)

    def _save(self, data: bytes) -> None:
        if self._file is None:
            return
        try:
            self._saved += os.write(self._file, data[: SAVED_OUTPUT_BYTES - self._saved])
        except OSError:
            self._close_spill()
        if self._saved >= SAVED_OUTPUT_BYTES:
            self._close_spill()

    def _close_spill(self) -> None:
        if self._file is not None:
            os.close(self._file)
            self._file = None
