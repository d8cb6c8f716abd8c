"""A unified diff, row by row."""

import re

_HUNK = re.compile(r"@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")
GAP = "⋮"
"""The text of the row between two hunks."""


def rows_of(diff: str) -> list[tuple[str, int, str]]:
    """Each row's sign, number and text. A file's name has the sign `=`, and anything else none."""
    rows: list[tuple[str, int, str]] = []
    header: int | None = None  # The row of the file's name, until its first hunk.
    old = new = old_left = new_left = 0
    for line in diff.replace("\r\n", "\n").removesuffix("\n").split("\n"):
        # Counting is what tells a removed line `-- x` from a file's header.
        if (old_left > 0 or new_left > 0) and line[:1] in ("+", "-", " "):
            rows.append((line[0], old if line[0] == "-" else new, line[1:]))
            old, old_left = old + (line[0] != "+"), old_left - (line[0] != "+")
            new, new_left = new + (line[0] != "-"), new_left - (line[0] != "-")
        elif hunk := _HUNK.match(line):
            old, old_left, new, new_left = (int(number or 1) for number in hunk.groups())
            rows += [("", 0, GAP)] * bool(rows and header is None)
            header = None
        elif line.startswith("diff --git ") or (line.startswith("--- ") and header is None):
            header = len(rows)
            rows.append(
                ("=", 0, line[4:].removeprefix("a/") if line[0] == "-" else line.rpartition(" b/")[2])
            )
        elif line.startswith("+++ ") and header is not None and line != "+++ /dev/null":
            rows[header] = ("=", 0, line[4:].removeprefix("b/"))
        elif line and not line.startswith(("index ", "--- ", "+++ ")):
            rows.append(("", 0, re.sub(r"^(new file|deleted file) mode 100644", r"\1", line)))
    return rows
