"""`list_files`: the files below a folder, or those that match a glob."""

import os
import threading
from collections import Counter
from itertools import islice
from typing import Any

from tenuto.core.tool import Arguments, Tool, ToolContext, ToolOutput, runtime_of
from tenuto.tools.builtin.declare import Param
from tenuto.tools.builtin.paths import Paths, os_errors, shown
from tenuto.workspace.globs import glob_matcher
from tenuto.workspace.walk import stoppable, walk

MOST_ENTRIES = 200_000
OVERVIEW_CHARS = 8000
"""A listing without a pattern folds its deeper folders to stay within this."""
_LEAN_CHARS = 1000


def list_files(paths: Paths) -> Tool:
    async def run(ctx: ToolContext[Any], arguments: Arguments) -> ToolOutput:
        runtime = runtime_of(ctx)
        start, name = await paths.to_read(runtime, arguments)
        prefix = "" if name == "." else os.path.join(name, "")
        pattern = arguments["pattern"].removeprefix(f"{paths.workspace}/").removeprefix("./")
        matches = glob_matcher(pattern or "*")
        max_chars = min(_LEAN_CHARS if runtime.info.lean else OVERVIEW_CHARS, runtime.result_chars)

        def work(stop: threading.Event) -> str:
            if start.is_file():
                return name
            skip = len(os.path.join(start, ""))
            entries = walk(start, paths.workspace, paths.exclusions(start), stop)
            names = (shown(e.path[skip:]) + "/" * e.is_dir(follow_symlinks=False) for e in entries)
            if pattern:
                names = (n for n in names if matches(n.rstrip("/")) or matches((prefix + n).rstrip("/")))
            found = list(islice(names, MOST_ENTRIES))
            lines = found if pattern else _overview(found, max_chars)
            text = "\n".join(prefix + line for line in lines)
            if len(found) == MOST_ENTRIES:
                text += f"\n[Stopped at {MOST_ENTRIES:,} entries. Narrow the path or the pattern.]"
            return text or "No files found. Those in .gitignore are left out."

        with os_errors("list", name):
            return ToolOutput(await stoppable(work))

    params = {"path": Param("string", default="."), "pattern": Param("string", "Glob, as *.py", default="")}
    return paths.reading_tool("list_files", "List files, recursively. Respects .gitignore.", params, run)


def _overview(names: list[str], max_chars: int) -> list[str]:
    """The deepest listing that fits, with a count for each folder that is folded."""

    def to_depth(depth: int) -> list[str]:
        counts: Counter[str] = Counter()
        for index, name in enumerate(names):
            parts = name.split("/", depth)
            if len(parts) > depth:
                counts["/".join(parts[:depth]) + "/"] += not name.endswith("/")
            elif not (name.endswith("/") and index + 1 < len(names) and names[index + 1].startswith(name)):
                counts[name] = 0
        return [f"{name} ({count:,} files)" if count else name for name, count in counts.items()]

    lines = to_depth(1)
    for depth in range(2, max((name.count("/") for name in names), default=0) + 2):
        deeper = to_depth(depth)
        if sum(map(len, deeper)) + len(deeper) > max_chars:
            break
        lines = deeper
    return lines
