"""The diff that a person is shown."""

import re

from tenuto.workspace.files.text import shared_start

DIFF_CHARS = 100_000
_COMPARED_LINES = 2000
"""difflib is quadratic, so a longer change is shown as one block out and one in."""
_CONTEXT = 3


def diff(name: str, before: str, after: str) -> str:
    """A unified diff."""
    import difflib

    old, new = _lines(before), _lines(after)
    start = max(0, shared_start(old, new) - _CONTEXT)
    end = max(0, shared_start(old[start:][::-1], new[start:][::-1]) - 2 * _CONTEXT)
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    if len(old) + len(new) <= 2 * _COMPARED_LINES:
        body = list(difflib.unified_diff(old, new, n=_CONTEXT))[2:]
    else:
        header = f"@@ -{min(1, len(old))},{len(old)} +{min(1, len(new))},{len(new)} @@\n"
        body = [header, *(f"-{line}" for line in old), *(f"+{line}" for line in new)]
    for index, line in enumerate(body):
        if line.startswith("@@"):
            body[index] = re.sub(r"(?<=[-+])\d+", lambda number: str(int(number[0]) + start), line)
        elif not line.endswith("\n"):
            body[index] += "\n\\ No newline at end of file\n"
    text = f"--- a/{name}\n+++ b/{name}\n{''.join(body)}"
    if len(text) > DIFF_CHARS:
        return f"{text[:DIFF_CHARS]}\n[... {len(text) - DIFF_CHARS:,} more characters]\n"
    return text


def _lines(text: str) -> list[str]:
    return re.findall(r"[^\n]*\n|[^\n]+", text)
