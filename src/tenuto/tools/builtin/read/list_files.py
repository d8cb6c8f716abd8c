"""`list_files`: the files below a folder, or those that match a glob."""

import threading
from collections import Counter
from itertools import islice
from typing import Any

from tenuto.core.tool import Arguments, Tool, ToolContext, ToolOutput, runtime_of
from tenuto.tools.builtin.declare import Param
from tenuto.tools.builtin.paths import Paths
from tenuto.tools.builtin.read.tree import Tree
from tenuto.workspace.walk import stoppable

MOST_ENTRIES = 200_000
OVERVIEW_CHARS = 8000
"""A listing without a pattern folds its deeper folders to stay within this."""
_LEAN_CHARS = 1000


def list_files(paths: Paths) -> Tool:
    async def run(ctx: ToolContext[Any], arguments: Arguments) -> ToolOutput:
        runtime = runtime_of(ctx)
        start, name = await paths.to_read(runtime, arguments)
        max_chars = min(_LEAN_CHARS if runtime.info.lean else OVERVIEW_CHARS, runtime.result_chars)

        def work(stop: threading.Event) -> str:
            if start.is_file():
                return name
            tree = Tree(paths, start, name, arguments["pattern"])
            found = list(map(tree.relative, islice(tree.entries(stop), MOST_ENTRIES)))
            lines = found if arguments["pattern"] else _overview(found, max_chars)
            text = "\n".join(tree.prefix + line for line in lines)
            if len(found) == MOST_ENTRIES:
                text += f"\n[Stopped at {MOST_ENTRIES:,} entries. Narrow the path or the pattern.]"
            return text or f"No files found.{tree.left_out()}"

        with paths.os_errors("list", start):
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
