"""A unified diff, in colour and with line numbers."""

import re

from tenuto.terminal.render.lines import Line, folded, hanging, spelled_out
from tenuto.terminal.render.theme import BAD, BOLD, DIM, GOOD, PLAIN

_HUNK = re.compile(r"@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")
_STYLES = {"+": GOOD, "-": BAD, " ": PLAIN}


def rows_of(diff: str) -> list[tuple[str, int, str]]:
    """Each row's sign, number and text. A file's name has the sign `=`, and anything else none."""
    rows: list[tuple[str, int, str]] = []
    old = new = old_left = new_left = 0
    for line in spelled_out(diff.replace("\r\n", "\n")).removesuffix("\n").split("\n"):
        # Counting is what tells a removed line `-- x` from a file's header.
        if (old_left > 0 or new_left > 0) and line[:1] in _STYLES:
            rows.append((line[0], old if line[0] == "-" else new, line[1:]))
            old, old_left = old + (line[0] != "+"), old_left - (line[0] != "+")
            new, new_left = new + (line[0] != "-"), new_left - (line[0] != "-")
        elif hunk := _HUNK.match(line):
            old, old_left, new, new_left = (int(number or 1) for number in hunk.groups())
            rows += [("", 0, "⋮")] * bool(rows and rows[-1][0] != "=")
        elif line.startswith("--- "):
            rows.append(("=", 0, line[4:].removeprefix("a/")))
        elif line.startswith("+++ ") and rows and line != "+++ /dev/null":
            rows[-1] = ("=", 0, line[4:].removeprefix("b/"))
        elif line and not line.startswith(("diff --git ", "index ", "+++ ")):
            rows.append(("", 0, line))
    return rows


def diff_lines(diff: str, width: int, *, most: int | None = None, names: bool = False) -> list[Line]:
    rows = [row for row in rows_of(diff) if names or row[0] != "="]
    digits = len(str(max((number for _, number, _ in rows), default=0)))
    lines: list[Line] = []
    for index, (sign, number, text) in enumerate(rows):
        if most and len(lines) >= most:
            return [*lines, [(DIM, f"… {len(rows) - index:,} more lines")]]
        if sign in _STYLES:
            text = text if not most or len(text) <= width * 3 else text[: width * 3] + "…"
            parts = folded([(_STYLES[sign], text)], max(width - digits - 3, 2))
            lines += hanging((DIM, f"{number:>{digits}} "), hanging((_STYLES[sign], f"{sign} "), parts))
        else:
            lines += folded([(BOLD if sign else DIM, text)], width)
    return lines


def diff_size(diff: str) -> Line:
    signs = [sign for sign, _, _ in rows_of(diff)]
    return [(_STYLES[sign], f" {sign}{signs.count(sign)}") for sign in "+-" if sign in signs]
