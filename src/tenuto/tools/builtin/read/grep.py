"""`grep`: the lines that match a regular expression."""

import os
import threading
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING, Any

from tenuto.core.errors import ToolError
from tenuto.core.tool import Arguments, Tool, ToolContext, ToolOutput, runtime_of
from tenuto.tools.builtin.declare import Param
from tenuto.tools.builtin.paths import Paths
from tenuto.tools.builtin.read.tree import Tree
from tenuto.util.secrets import redact
from tenuto.util.text import unescape_notice
from tenuto.workspace.files import open_regular
from tenuto.workspace.files.text import codec_name, text_stream
from tenuto.workspace.search import Line, candidates, compile_pattern, matching_lines
from tenuto.workspace.walk import stoppable

if TYPE_CHECKING:
    from regex import Pattern

MOST_LINES = 2000
MOST_CONTEXT = 100
LINE_CHARS = 400
_EXTENSIONS = {
    "python": "py",
    "rust": "rs",
    "ruby": "rb",
    "js": "{js,jsx,mjs,cjs}",
    "ts": "{ts,tsx,mts,cts}",
    "c": "{c,h}",
    "cpp": "{cpp,cc,cxx,hpp,h}",
    "yaml": "{yaml,yml}",
}
"""ripgrep's file types that aren't just an extension."""


def grep(paths: Paths) -> Tool:
    async def run(ctx: ToolContext[Any], arguments: Arguments) -> ToolOutput:
        start, name = await paths.to_read(runtime_of(ctx), arguments)

        def work(stop: threading.Event) -> str:
            search, tree = _Search(arguments, stop), Tree(paths, start, name, arguments["glob"])
            found = search.in_tree(tree) if start.is_dir() else search.in_file(str(start), name)
            lines = list(islice(found, MOST_LINES + 1))
            if len(lines) > MOST_LINES:
                lines[-1] = f"[Stopped at {MOST_LINES:,} lines. Narrow the pattern or the path.]"
            return "\n".join(lines).removeprefix("--\n") or f"No matches.{search.remark()}{tree.left_out()}"

        with paths.os_errors("search", start):
            return ToolOutput(await stoppable(work))

    params = {
        "pattern": Param("string", "Regex; (?i) ignores case"),
        "path": Param("string", default="."),
        "glob": Param("string", default=""),
        "context": Param("integer", "Lines around each match", default=0),
        "files_only": Param("boolean", default=False),
        "encoding": Param("string", default=""),
    }
    return paths.reading_tool(
        "grep", "Search file contents. Respects .gitignore.", params, run, adapt=_from_flags
    )


def _from_flags(arguments: Arguments) -> Arguments:
    """The options that other agents' search tools have."""
    ignore_case = [arguments.pop(key, False) for key in ("-i", "ignore_case", "case_insensitive")]
    ignore_case.append(str(arguments.pop("case_sensitive", True)).lower() == "false")
    if any(str(flag).lower() == "true" for flag in ignore_case) and isinstance(arguments.get("pattern"), str):
        arguments["pattern"] = f"(?i){arguments['pattern']}"
    if arguments.get("output_mode") in ("content", "files_with_matches"):
        arguments.setdefault("files_only", arguments.pop("output_mode") != "content")
    if around := [arguments.pop(key) for key in ("-A", "-B", "-C") if key in arguments]:
        arguments.setdefault("context", max(around, key=lambda count: str(count).zfill(9)))
    if isinstance(kind := arguments.get("type"), str) and "glob" not in arguments:
        arguments["glob"] = f"*.{_EXTENSIONS.get(arguments.pop('type'), kind)}"
    for key in ("-n", "head_limit"):  # Lines always have their numbers, and a long result is clipped.
        arguments.pop(key, None)
    return arguments


class _Search:
    def __init__(self, arguments: Arguments, stop: threading.Event) -> None:
        self._pattern: Pattern[str] = compile_pattern(unescape_notice(arguments["pattern"]))
        self._files_only, self._glob, self._stop = arguments["files_only"], arguments["glob"], stop
        self._context = 0 if self._files_only else min(max(arguments["context"], 0), MOST_CONTEXT)
        self._encoding = codec_name(arguments["encoding"]) if arguments["encoding"] else ""
        self._files = self._binary_files = 0

    def in_tree(self, tree: Tree) -> Iterator[str]:
        def files() -> Iterator[os.DirEntry[str]]:
            for entry in tree.entries(self._stop):
                if entry.is_file(follow_symlinks=False):
                    self._files += 1
                    yield entry

        for entry in files() if self._encoding else candidates(files(), self._pattern.pattern):
            with suppress(OSError):
                yield from self.in_file(entry.path, tree.prefix + tree.relative(entry))

    def in_file(self, path: str, name: str) -> Iterator[str]:
        self._files = max(self._files, 1)
        with open_regular(path) as file:
            if not (stream := text_stream(file, self._encoding)):
                self._binary_files += 1
                return
            with stream:
                try:
                    yield from self._shown(
                        matching_lines(stream, self._pattern, self._context, self._stop), name
                    )
                except TimeoutError as error:
                    raise ToolError(
                        f"The pattern takes too long on {name}. Use a simpler one, without "
                        "a repeat inside a repeat."
                    ) from error

    def remark(self) -> str:
        if self._glob and not self._files:
            return " No file matches the glob."
        return " Binary files are not searched." if self._files == self._binary_files > 0 else ""

    def _shown(self, lines: Iterator[Line], name: str) -> Iterator[str]:
        """As grep shows them: `name:1:match`, `name-2-context`, and `--` between groups."""
        previous = -1
        for line in lines:
            if self._files_only:
                yield name
                return
            if self._context and line.number != previous + 1:
                yield "--"
            mark, previous = "-" if line.match_at is None else ":", line.number
            yield f"{name}{mark}{line.number}{mark}{_around(line.text, line.match_at or 0)}"


def _around(line: str, at: int) -> str:
    if len(line) <= LINE_CHARS:
        return line
    line, at = redact(line), len(redact(line[:at]))  # A key that is cut in two wouldn't be recognised.
    start = max(0, at - LINE_CHARS // 4)
    return "…" * (start > 0) + line[start : start + LINE_CHARS] + "…" * (start + LINE_CHARS < len(line))
