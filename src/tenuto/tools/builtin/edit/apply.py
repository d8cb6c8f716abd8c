"""What `write_file` and `edit_file` share: plan a change, show it, make it and record it."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from tenuto.core.errors import ToolError
from tenuto.core.events import FilesChanged
from tenuto.core.tool import Arguments, Permission, Tool, ToolContext, ToolOutput, runtime_of
from tenuto.tools.builtin.declare import Param, builtin
from tenuto.tools.builtin.paths import Paths, os_errors
from tenuto.util.tasks import finish_in_thread
from tenuto.util.text import MB
from tenuto.workspace.files import write_atomically
from tenuto.workspace.files.text import shared_start

DIFF_CHARS = 100_000
_COMPARED_LINES = 2000
"""difflib is quadratic, so a longer change is shown as one block out and one in."""
_CONTEXT = 3


@dataclass(frozen=True, slots=True)
class Change:
    before: str
    after: str
    data: bytes | None
    """The file's new bytes. `None` if it has them already."""
    report: str


def changing_tool(
    paths: Paths,
    name: str,
    description: str,
    params: dict[str, Param],
    plan: Callable[[Path, str, Arguments], Change],
) -> Tool:
    def permit(arguments: Arguments) -> Permission:
        permission = paths.permit(name, arguments)
        if permission.decision != "ask":
            return permission
        path = paths.permitted(arguments)
        before, after = arguments.get("old", ""), arguments["new" if "new" in arguments else "content"]
        # This runs on the event loop, so a large file gets the arguments' own diff.
        with suppress(OSError, ToolError):
            if path.stat().st_size <= MB:
                change = plan(path, paths.name(path), arguments | {"explain": False})
                before, after = change.before, change.after
        return replace(permission, preview=diff(paths.name(path), before, after))

    async def run(ctx: ToolContext[Any], arguments: Arguments) -> ToolOutput:
        path = paths.permitted(arguments)
        label, written = paths.name(path), False

        def apply() -> ToolOutput:
            nonlocal written
            with os_errors("write", label):
                change = plan(path, label, arguments)
                if change.data is None:
                    return ToolOutput(f"{label} already has that text, so nothing changed.")
                write_atomically(path, change.data)
            written = True
            return ToolOutput(change.report, diff=diff(label, change.before, change.after))

        try:
            return await finish_in_thread(apply)
        finally:
            if written:
                runtime_of(ctx).record(FilesChanged(paths=(label,)))

    effects = partial(paths.effects, read_only=False)
    return builtin(name, description, params, run, permit=permit, effects=effects)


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
