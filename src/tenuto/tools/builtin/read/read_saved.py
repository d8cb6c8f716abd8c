"""`read_saved`: paging and searching saved text, for an agent that has no file tools."""

import re
from functools import cache
from pathlib import Path
from typing import Any

from tenuto.core.errors import ToolError
from tenuto.core.tool import HISTORY, SAVED, Tool, ToolContext, runtime_of
from tenuto.tools.decorator import tool
from tenuto.util.tasks import in_thread

AROUND = 120
"""Bytes shown on each side of a match."""


@cache
def read_saved() -> Tool:
    return tool(name="read_saved", read_only=True, independent=True)(_read_saved)


async def _read_saved(ctx: ToolContext[Any], path: str = SAVED, offset: int = 0, search: str = "") -> str:
    """Page (by byte offset) or search text that a notice or result says was saved."""
    runtime = runtime_of(ctx)
    found = await runtime.saved(path if path.startswith("/") else f"{SAVED}/{path}")
    if found is None or not found.exists():
        raise ToolError(f"Nothing is saved at {path}. {HISTORY} lists what is.")
    chars = max(runtime.result_chars - 200, 100)
    if search:
        return await in_thread(_search, found, search, max(offset, 0), chars)
    if found.is_dir():
        raise ToolError(f"Give a file's path, or text to search for. {HISTORY} lists the files.")
    return _page(found, max(offset, 0), chars)


def _page(path: Path, offset: int, chars: int) -> str:
    with path.open("rb") as file:
        file.seek(min(offset, path.stat().st_size))
        data = file.read(chars + 4)
    end = min(chars, len(data))
    while end < len(data) and data[end] & 0xC0 == 0x80:
        end += 1
    more = (
        f"\n[Go on with offset={offset + end}. The size is {path.stat().st_size}.]" if end < len(data) else ""
    )
    return data[:end].decode(errors="replace") + more


def _search(root: Path, text: str, offset: int, chars: int) -> str:
    lines: list[str] = []
    pattern = re.compile(re.escape(text.encode()) + b"(?s:.{0,%d})" % AROUND, re.IGNORECASE)
    for path in sorted(root.iterdir()) if root.is_dir() else [root]:
        data = path.read_bytes()
        for match in pattern.finditer(data, 0 if root.is_dir() else offset):
            excerpt = data[max(match.start() - AROUND, 0) : match.end()].decode(errors="ignore")
            lines.append(f"{SAVED}/{path.name} offset={match.start()}: {' '.join(excerpt.split())}")
            chars -= len(lines[-1])
            if chars < 2 * AROUND + 80:
                return "\n".join([*lines, "[There may be more. Search one file, from a later offset.]"])
    return "\n".join(lines) or "No match."
