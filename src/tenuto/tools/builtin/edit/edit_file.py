"""`edit_file`: replace exact text. Only line ends are matched loosely, so an edit never lands by a guess."""

import re
from bisect import bisect_left
from itertools import islice
from pathlib import Path

from tenuto.core.errors import ToolError
from tenuto.core.tool import Arguments, Tool
from tenuto.tools.builtin.declare import Param
from tenuto.tools.builtin.edit.apply import Change, changing_tool
from tenuto.tools.builtin.paths import Paths
from tenuto.util.secrets import redact
from tenuto.util.text import clean, one_line, readable, unescape_notice
from tenuto.workspace.files.text import TextFile, restyle

_SHOWN_MATCHES = 5
_SHOWN_CHARS = 4000
_COMPARED_LINES = 20_000
_UNSHOWN = "It holds control characters or a key, which aren't shown, so match a shorter piece of it"


def edit_file(paths: Paths) -> Tool:
    params = {
        "path": Param("string"),
        "old": Param("string", "Exact text, with enough context to be unique"),
        "new": Param("string"),
        "all": Param("boolean", "Replace every match", default=False),
    }
    return changing_tool(paths, "edit_file", "Replace text in a file.", params, _plan)


def _plan(path: Path, name: str, arguments: Arguments) -> Change:
    old, new = readable(unescape_notice(arguments["old"])), unescape_notice(arguments["new"])
    file = TextFile.load(path)
    text = readable(file.raw)
    if not old and text:
        raise ToolError("`old` is empty. Give the text to replace, or use write_file for the whole file.")
    first = text.find(old)
    if first < 0:
        nearest = _nearest(text, old) if arguments.get("explain", True) else ""
        raise ToolError(f"No match for `old` in {name}, so nothing changed. {nearest}")
    if not arguments["all"] and text.find(old, first + 1) >= 0:
        raise ToolError(_ambiguous(text, old, name))
    starts = [match.start() for match in re.finditer(re.escape(old), text)]
    raw = _replaced(file, starts, len(old), new)
    line = text.count("\n", 0, first) + 1
    where = f"at line {line}" if len(starts) == 1 else f"in {len(starts):,} places"
    return Change(
        text, readable(raw), None if raw == file.raw else file.encode(raw), f"Edited {name} {where}."
    )


def _replaced(file: TextFile, starts: list[int], length: int, new: str) -> str:
    # Each CRLF before a position in the text as seen puts it one further on in the raw text.
    doubles = [match.start() - index for index, match in enumerate(re.finditer("\r\n", file.raw))]
    usual_end, legacy = file.line_end, file.legacy
    next_end = re.compile(r"\r\n?|\n")
    pieces, done = [], 0
    styled: dict[tuple[str, str | None], str] = {}
    for start in starts:
        begin, end = (at + bisect_left(doubles, at) for at in (start, start + length))
        nearby = next_end.search(file.raw, end, end + 1000)
        key = (file.raw[begin:end], nearby[0] if nearby else usual_end)
        try:
            if key not in styled:
                styled[key] = restyle(new, *key, legacy=legacy)
        except UnicodeEncodeError as error:
            raise ToolError(
                f"The file is in a legacy encoding that can't hold {error.object[error.start]!r}, so nothing "
                "changed. Use another character, or convert the file to UTF-8 first."
            ) from error
        pieces += [file.raw[done:begin], styled[key]]
        done = end
    return "".join([*pieces, file.raw[done:]])


def _ambiguous(text: str, old: str, name: str) -> str:
    places = []
    for match in islice(re.finditer(f"(?={re.escape(old)})", text), _SHOWN_MATCHES):
        at = match.start()
        number = text.count("\n", 0, at) + 1
        start = max(text.rfind("\n", 0, at) + 1, at - 80)
        line = text[start : start + 200].strip("\n").partition("\n")[0]
        places.append(f"line {number}: {one_line(line)}")
    return (
        f"`old` matches {max(len(places), text.count(old)):,} times in {name}, so nothing changed. Add the "
        "lines around it to pick one, or pass all=true.\n" + "\n".join(places)
    )


def _nearest(text: str, old: str) -> str:
    """Each line of `old` votes for the place where the block would start, given the lines that it is like."""
    import difflib
    from collections import Counter, defaultdict

    lines, wanted = text.split("\n"), old.strip("\n").split("\n")
    where: defaultdict[str, list[int]] = defaultdict(list)
    for index, line in enumerate(lines):
        where[line.strip()[:200]].append(index)
    where.pop("", None)
    votes: Counter[int] = Counter()
    keys = [(shift, line.strip()[:200]) for shift, line in enumerate(wanted[:200]) if line.strip()]
    for shift, key in keys:
        votes.update({index - shift: len(key) for index in where.get(key, [])[:100]})
    if not votes and keys:
        shift, key = max(keys, key=lambda item: len(item[1]))
        close = difflib.get_close_matches(key, list(islice(where, _COMPARED_LINES)), 1, cutoff=0.5)
        close = close or [line for line in where if any(word in line for word in re.findall(r"\w{4,}", key))]
        votes.update(where[line][0] - shift for line in close[:1])
    if not votes:
        return "Nothing like it is there. Read the file again."
    start = max(0, votes.most_common(1)[0][0])
    block = "\n".join(lines[start : start + len(wanted)])
    spacing = " Only white space differs." if block.split() == old.split() else ""
    block = block[:_SHOWN_CHARS]
    advice = "Copy it exactly" if redact(clean(block)) == block else _UNSHOWN
    return f"The nearest text is at line {start + 1}.{spacing} {advice}:\n{block}"
