"""`grep`: the lines that match a regular expression.

ripgrep, where there is one, only rules files out. One walk picks the files and one engine picks the lines,
so the results don't depend on what is installed.
"""

import math
import os
import re
import shutil
import subprocess
import threading
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING, Any, TextIO

from tenuto.core.errors import ToolError
from tenuto.core.tool import Arguments, Tool, ToolContext, ToolOutput, runtime_of
from tenuto.tools.builtin.declare import Param
from tenuto.tools.builtin.paths import Paths, os_errors, shown
from tenuto.util.text import readable, unescape_notice
from tenuto.workspace.files import open_regular
from tenuto.workspace.files.text import text_stream
from tenuto.workspace.walk import stoppable, walk

if TYPE_CHECKING:
    from regex import Pattern

MOST_MATCHES = 2000
LINE_CHARS = 400
MATCH_SECONDS = 2.0
"""What one line may take. Only a pattern that backtracks without end comes near it."""
_PATTERN_CHARS = 10_000
_MOST_REPEATS = 100_000
_BLOCK = 1 << 20
_LONGEST_LINE = 16 << 20
_FILES_AT_ONCE = 1000
_RIPGREP_SECONDS = 30
_SEES_PAST_LINE = re.compile(r"\\[AZzGK]|\(\?[<!>(-]|[*+?}]\+|\(\*")
_NOT_UTF8 = r"(?-u)\x00|(?:^|[\x01-\x7f])[\x80-\xc1\xf5-\xff]|[\xc2-\xf4](?:[^\x80-\xbf]|$)"
"""A file with this may be in an encoding that only our own search reads, so it is never ruled out."""
_ANCHOR = re.compile(r"[$^]|\\[AZz]")
_OTHER_DIALECT = re.compile(r"&&|--|~~|\\[<>xuUNmM0-9]|\[[^\]]*\[(?!:)|\{[^\d]|\(\?[^:i]")


def grep(paths: Paths) -> Tool:
    async def run(ctx: ToolContext[Any], arguments: Arguments) -> ToolOutput:
        start, name = await paths.to_read(runtime_of(ctx), arguments)
        prefix, skip = "" if name == "." else os.path.join(name, ""), len(os.path.join(start, ""))

        def matches(stop: threading.Event) -> Iterator[str]:
            pattern = _compile(unescape_notice(arguments["pattern"]))
            if not start.is_dir():
                yield from (f"{name}:{line}" for line in _search(str(start), pattern, stop))
                return
            entries = walk(start, paths.workspace, paths.exclusions(start), stop)
            files = (entry.path for entry in entries if entry.is_file(follow_symlinks=False))
            for file in _candidates(files, pattern.pattern):
                with suppress(OSError):
                    label = prefix + shown(file[skip:])
                    yield from (f"{label}:{line}" for line in _search(file, pattern, stop))

        with os_errors("search", name):
            lines = await stoppable(lambda stop: list(islice(matches(stop), MOST_MATCHES + 1)))
        if len(lines) > MOST_MATCHES:
            lines[-1] = f"[Stopped at {MOST_MATCHES:,} matches. Narrow the pattern or the path.]"
        return ToolOutput("\n".join(lines) or "No matches.")

    params = {"pattern": Param("string", "Regex; (?i) ignores case"), "path": Param("string", default=".")}
    return paths.reading_tool("grep", "Search file contents. Respects .gitignore.", params, run)


def _compile(pattern: str) -> "Pattern[str]":
    import regex

    # The engine unrolls counted repeats as it compiles, which has no time-out.
    counts = [int(count) or 1 for count in re.findall(r"\{(\d{1,12})", pattern[:_PATTERN_CHARS])]
    nested = re.search(r"\}.*\)\{\d", pattern[:_PATTERN_CHARS])
    if len(pattern) > _PATTERN_CHARS or (math.prod(counts) if nested else sum(counts)) > _MOST_REPEATS:
        raise ToolError("The pattern is too large. Search for a shorter one, with smaller repeat counts.")
    try:
        return regex.compile(pattern, regex.MULTILINE)
    except (regex.error, RecursionError, OverflowError, ValueError) as error:
        raise ToolError(
            f"The pattern is not a valid regex: {error}. Put \\ before a literal ( [ {{ * + or ?."
        ) from error


def _candidates(files: Iterable[str], pattern: str) -> Iterator[str]:
    ripgrep = shutil.which("rg")
    if not ripgrep or not pattern.isascii() or "\0" in pattern or _OTHER_DIALECT.search(pattern):
        yield from files
        return
    argv = [ripgrep, "--no-config", "-l", "--null", "--text", "-e", pattern, "-e", _NOT_UTF8]
    # ripgrep ends lines at LF alone, so an anchor can't rule out a file that has a CR.
    argv += ["-e", r"\r", "--"] if _ANCHOR.search(pattern) else ["--"]
    while batch := list(islice(files, _FILES_AT_ONCE)):
        with suppress(OSError, subprocess.TimeoutExpired):
            done = subprocess.run(
                argv + batch, stdin=subprocess.DEVNULL, capture_output=True, timeout=_RIPGREP_SECONDS, env={}
            )
            if done.returncode in (0, 1):
                found = set(os.fsdecode(done.stdout).split("\0"))
                batch = [file for file in batch if file in found]
        yield from batch


def _search(path: str, pattern: "Pattern[str]", stop: threading.Event) -> Iterator[str]:
    with open_regular(path) as file:
        if not (stream := text_stream(file)):
            return
        with stream:
            try:
                yield from _matching_lines(stream, pattern, stop)
            except TimeoutError as error:
                raise ToolError(
                    f"The pattern takes too long on {shown(os.path.basename(path))}. Use a simpler one, "
                    "without a repeat inside a repeat."
                ) from error


def _matching_lines(stream: TextIO, pattern: "Pattern[str]", stop: threading.Event) -> Iterator[str]:
    first = 1
    while not stop.is_set() and (block := stream.read(_BLOCK)):
        block += stream.readline(_LONGEST_LINE)
        # A stray CR doesn't start a line for read_file, so it doesn't here.
        block = readable(block.replace("\r\n", "\n").replace("\r", " "))
        if _may_match(block, pattern):
            for number, line in enumerate(block.removesuffix("\n").split("\n"), first):
                if stop.is_set():
                    return
                if match := pattern.search(line, timeout=MATCH_SECONDS, concurrent=len(line) > 20):
                    yield f"{number}:{_around(line, match.start())}"
        first += block.count("\n")


def _may_match(block: str, pattern: "Pattern[str]") -> bool:
    if _SEES_PAST_LINE.search(pattern.pattern):
        return True
    try:
        return pattern.search(block, timeout=0.1, concurrent=True) is not None
    except TimeoutError:
        return True


def _around(line: str, at: int) -> str:
    if len(line) <= LINE_CHARS:
        return line
    start = max(0, at - LINE_CHARS // 4)
    return "…" * (start > 0) + line[start : start + LINE_CHARS] + "…" * (start + LINE_CHARS < len(line))
