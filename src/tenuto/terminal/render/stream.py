"""Markdown that is still arriving. A block is rendered for good as soon as it has ended.

Only the open block is rendered again for each frame, and its size is bounded, so a reply takes linear time.
"""

import re
from collections.abc import Callable

from tenuto.terminal.render.code import Highlighter
from tenuto.terminal.render.lines import Line
from tenuto.terminal.render.markdown import render
from tenuto.util.text import printable

LONGEST_BLOCK = 3000
"""Characters. A paragraph or table that grows past this is printed in parts."""
_FENCE = re.compile(r"( *)(`{3,}(?!.*`)|~{3,})\s*([\w+#.-]*)")
_ITEM = re.compile(r"(?:[-*+]|(\d{1,9})[.)]) ")
_HEADING = re.compile(r"#{1,6} ")
_TABLE_RULE = re.compile(r"(?=.*\|)(?=.*-)[ |:-]+")


class MarkdownStream:
    def __init__(self, width: Callable[[], int]) -> None:
        self._width = width
        self._arrived: list[str] = []
        self._partial = ""
        """The line that has no end yet. It is kept raw, since an escape code may be cut in two."""
        self._block: list[str] = []
        self._size = 0
        self._fence: tuple[str, str, Highlighter] | None = None
        """The indent, the marker and the colours of the code that is open."""
        self._code: list[str] = []
        self._in_list, self._ones = False, 0
        self._blank = self._gap = self._begun = False
        self._done: list[Line] = []
        self._tail: tuple[int, list[Line]] | None = None

    def add(self, text: str) -> None:
        self._arrived.append(text)

    def finished(self, *, closing: bool = False) -> list[Line]:
        """The lines that have become final since the last call."""
        if self._arrived or closing:
            *lines, self._partial = "".join([self._partial, *self._arrived, "\n" * closing]).split("\n")
            self._arrived, self._tail = [], None
            for line in lines[:-1] if closing and not lines[-1] else lines:
                self._take(self._cut(line))
            self._partial = self._cut(self._partial)
            self._end_code()
        if closing:
            self._end_block()
        done, self._done = self._done, []
        return done

    def tail(self) -> list[Line]:
        """The open block as it would look if it ended now."""
        if not self._tail or self._tail[0] != self._width():
            partial = printable(self._partial).split("\n")
            if self._fence:
                shown = self._fence[2].peek([line for line in partial if line.strip(" `~")])
                self._tail = self._width(), self._spaced(shown)
            else:
                opening = [] if _FENCE.match(partial[0]) else partial
                text = "\n".join([*self._block, *[""] * self._blank, *opening])
                self._tail = self._width(), self._spaced(render(text, self._width()) if text.strip() else [])
        return self._tail[1]

    def _cut(self, line: str) -> str:
        """Print the start of an overlong line, and return the rest."""
        start = 0
        while len(line) - start > LONGEST_BLOCK:
            end = start + LONGEST_BLOCK
            breaks = (line.rfind(mark, end - LONGEST_BLOCK // 2, end) for mark in (". ", " "))
            end = next((line.index(" ", at) + 1 for at in breaks if at > 0), end)
            self._take(line[start:end])
            self._end_block()
            start = end
        return line[start:]

    def _take(self, raw: str) -> None:
        for line in printable(raw.removesuffix("\r")).split("\n"):
            if self._fence:
                self._take_code(line)
            elif not line.strip():
                self._blank = True
            else:
                self._take_prose(line)

    def _take_code(self, line: str) -> None:
        assert self._fence
        indent, marker, _ = self._fence
        closes = line.strip().startswith(marker) and not line.strip().strip(marker[0])
        if closes and not line.startswith(indent + "    "):
            self._end_code()
            self._fence, self._gap = None, True
        else:
            self._code.append(line)

    def _take_prose(self, line: str) -> None:
        fence, item, heading = _FENCE.match(line), _ITEM.match(line), _HEADING.match(line)
        if fence or item or heading or (self._blank and line[0] not in " \t"):
            self._end_block()
            self._gap |= bool(self._blank or fence or heading)
        elif self._size > LONGEST_BLOCK:
            header = self._block[:2] if _TABLE_RULE.fullmatch("".join(self._block[1:2])) else []
            self._end_block()
            self._block, self._gap = header, bool(header or self._blank)
        elif self._blank and self._block:
            self._block.append("")
        if line[0] not in " \t" and not fence:
            self._in_list, self._ones = bool(item), self._ones + 1 if item and item[1] == "1" else 0
            # A list may be written as 1, 1, 1, and each item is rendered on its own.
            line = f"{self._ones}{line[1:]}" if self._ones else line
        self._blank = False
        if fence:
            self._fence = fence[1], fence[2], Highlighter(fence[3])
        else:
            self._block.append(line.lstrip() if self._in_list and not self._block else line)
            self._size += len(line) + 1

    def _end_code(self) -> None:
        if self._fence and self._code:
            self._commit(self._fence[2].take(self._code))
            self._code = []

    def _end_block(self) -> None:
        if self._block:
            self._commit(render("\n".join(self._block), self._width()))
            self._block, self._size = [], 0

    def _commit(self, lines: list[Line]) -> None:
        if lines:
            self._done += self._spaced(lines)
            self._gap, self._begun = False, True

    def _spaced(self, lines: list[Line]) -> list[Line]:
        return [[], *lines] if lines and self._gap and self._begun else lines
