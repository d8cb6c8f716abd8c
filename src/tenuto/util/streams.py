"""Catching what libraries print."""

import io
from collections.abc import Callable


class LineCatcher(io.TextIOBase):
    """Stands in for `sys.stdout` and `sys.stderr`, so that a library's stray print spoils neither."""

    encoding = "utf-8"

    def __init__(self, on_line: Callable[[str], None]) -> None:
        self._on_line = on_line
        self._partial = ""

    def write(self, text: str) -> int:
        *lines, self._partial = (self._partial + text).split("\n")
        for line in filter(str.strip, lines):
            self._on_line(line)
        return len(text)
