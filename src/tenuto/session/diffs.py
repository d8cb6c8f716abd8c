"""A unified diff, row by row."""

import re

_HUNK = re.compile(r"@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")
GAP = "⋮"
"""The text of the row between two hunks."""


def rows_of(diff: str) -> list[tuple[str, int, str]]:
    """Each row's sign, number and text. A file's name has the sign `=`, and anything else none."""
    rows: list[tuple[str, int, str]] = []
    old = new = old_left = new_left = 0
    for line in diff.replace("\r\n", "\n").removesuffix("\n").split("\n"):
        # Counting is what tells a removed line `-- x` from a file's header.
        if (old_left > 0 or new_left > 0) and line[:1] in ("+", "-", " "):
            rows.append((line[0], old if line[0] == "-" else new, line[1:]))
            old, old_left = old + (line[0] != "+"), old_left - (line[0] != "+")
            new, new_left = new + (line[0] != "-"), new_left - (line[0] != "-")
        elif hunk := _HUNK.match(line):
            old, old_left, new, new_left = (int(number or 1) for number in hunk.groups())
            rows += [("", 0, GAP)] * bool(rows and rows[-1][0] != "=")
        elif line.startswith("--- "):
            rows.append(("=", 0, line[4:].removeprefix("a/")))
        elif line.startswith("+++ ") and rows and line != "+++ /dev/null":
            rows[-1] = ("=", 0, line[4:].removeprefix("b/"))
        elif line and not line.startswith(("diff --git ", "index ", "+++ ")):
            rows.append(("", 0, line))
    return rows
