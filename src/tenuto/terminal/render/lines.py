"""A line of styled text, which is all that the app ever shows, and how it is fitted to a width."""

import re
from collections.abc import Iterable, Iterator

from prompt_toolkit.utils import get_cwidth

from tenuto.util.text import printable

Piece = tuple[str, str]
"""A style, and the text that has it."""
Line = list[Piece]

_WORDS = re.compile(r" +|[^ ]+")
_UNSEEN = re.compile(
    "[\x00-\x08\x0b-\x1f\x7f-\x9f\xad\u200b\u200e\u200f\u2028-\u202e\u2060-\u2069\ufeff\ud800-\udfff]"
)


def safe(line: Line) -> Line:
    """Every line passes through here on its way to the terminal, whatever was decoded or joined before."""
    return [(style, printable(text).replace("\n", " ").replace("\t", "    ")) for style, text in line]


def spelled_out(text: str) -> str:
    """For what a person must judge: an escape code is shown as such, since dropping it would hide text."""
    return _UNSEEN.sub(lambda found: ascii(found[0])[1:-1], text)


def cells(text: str) -> int:
    return len(text) if text.isascii() else sum(map(get_cwidth, text))


def width_of(line: Line) -> int:
    return sum(cells(text) for _, text in line)


def clipped(line: Line, width: int) -> Line:
    line = safe([(style, text[: width * 8 + 8]) for style, text in line])
    if width_of(line) <= width:
        return line
    head = next(folded(line, width - 1))
    return [*head, (head[-1][0], "…")]


def folded(line: Line, width: int) -> Iterator[Line]:
    """Break at the edge, and keep every character."""
    row: Line = []
    used = 0
    for style, text in safe(line):
        start = 0
        for index, character in enumerate(text):
            size = get_cwidth(character)
            if used and used + size > width:
                yield [*row, (style, text[start:index])]
                row, used, start = [], 0, index
            used += size
        row.append((style, text[start:]))
    yield row


def wrapped(line: Line, width: int) -> Iterator[Line]:
    """Break between words."""
    row: Line = []
    used = 0
    for style, text in safe(line):
        for word in _WORDS.findall(text):
            if used and used + cells(word) > width:
                yield trimmed(row)
                row, used = [], 0
                if word[0] == " ":
                    continue
            *full, last = folded([(style, word)], width)
            yield from full
            row += last
            used += width_of(last)
    yield row


def trimmed(line: Line) -> Line:
    line = list(line)
    while line and not line[-1][1].strip():
        line.pop()
    return [*line[:-1], (line[-1][0], line[-1][1].rstrip())] if line else []


def hanging(mark: Piece, lines: Iterable[Line]) -> list[Line]:
    """A mark before the first line, and as much space before the others."""
    space = ("", " " * cells(mark[1]))
    return [[space if index else mark, *line] if line else [] for index, line in enumerate(lines)]


def paragraphs(mark: Piece, style: str, text: str, width: int) -> list[Line]:
    room = max(width - cells(mark[1]), 4)
    rows = (row for line in printable(text).split("\n") for row in wrapped([(style, line)], room))
    return hanging(mark, rows)
