"""`edit_file`: replace exact text. Only line ends are matched loosely, so an edit never lands by a guess."""

import re
from bisect import bisect_left
from itertools import islice

from tenuto.core.errors import ToolError
from tenuto.core.tool import Arguments, Tool
from tenuto.tools.builtin.declare import Param
from tenuto.tools.builtin.edit.apply import ENCODING, changing_tool
from tenuto.tools.builtin.edit.draft import Draft, as_written
from tenuto.tools.builtin.paths import Paths
from tenuto.util.secrets import redact
from tenuto.util.text import clean, one_line, readable
from tenuto.workspace.files.notebooks import notebook_json, parse_notebook, source_of
from tenuto.workspace.files.text import ENCODING_ADVICE, UNDECODED, TextFile, restyle

_SHOWN_MATCHES = 5
_SHOWN_CHARS = 4000
_COMPARED_LINES = 20_000
_UNSHOWN = "It holds control characters, which aren't shown, so match a shorter piece of it"


def edit_file(paths: Paths) -> Tool:
    params = {
        "path": Param("string"),
        "old": Param("string", "Exact text, with enough context to be unique"),
        "new": Param("string"),
        "all": Param("boolean", "Replace every match", default=False),
        "encoding": ENCODING,
    }
    return changing_tool(paths, "edit_file", "Replace text in a file.", params, _plan)


def _plan(draft: Draft, arguments: Arguments) -> str:
    path = draft.path(arguments["path"])
    name, file = draft.paths.name(path), draft.load(path)
    old, new = readable(as_written(arguments["old"], file.text)), as_written(arguments["new"], file.text)
    if not old and file.text:
        raise ToolError("`old` is empty. Give the text to replace, or use write_file for the whole file.")
    notebook = parse_notebook(file.text) if path.suffix == ".ipynb" else None
    sources = [source_of(cell) for cell in notebook["cells"]] if notebook else []
    # read_file shows a notebook's cells, so `old` is looked for there first.
    if notebook and (any(old in source for source in sources) or old not in file.text):
        _matches("\n[Next cell]\n".join(sources), old, name, arguments)
        numbers = [number for number, source in enumerate(sources, 1) if old in source]
        for number in numbers:
            notebook["cells"][number - 1]["source"] = sources[number - 1].replace(old, new).splitlines(True)
        raw = restyle(notebook_json(notebook, file.text), file.raw, file.line_end, file)
        where = f"in cell {', '.join(map(str, numbers))}"
    else:
        starts = _matches(file.text, old, name, arguments)
        raw, line = _replaced(file, starts, len(old), new), file.text.count("\n", 0, starts[0]) + 1
        where = f"at line {line}" if len(starts) == 1 else f"in {len(starts):,} places"
    if raw == file.raw:
        return f"{name} already has that text, so nothing changed."
    draft.put(path, file.text, file, raw)
    assumed = (
        " It is not UTF-8, so it was taken for Windows-1252." if not new.isascii() and file.legacy else ""
    )
    return f"Edited {name} {where}.{assumed}"


def _matches(text: str, old: str, name: str, arguments: Arguments) -> list[int]:
    if (first := text.find(old)) < 0:
        nearest = nearest_text(text, old) if arguments.get("explain", True) else ""
        raise ToolError(f"No match for `old` in {name}, so nothing changed. {nearest}")
    if not arguments["all"] and text.find(old, first + 1) >= 0:
        raise ToolError(_ambiguous(redact(text), redact(old), name))
    return [match.start() for match in re.finditer(re.escape(old), text)]


def _replaced(file: TextFile, starts: list[int], length: int, new: str) -> str:
    # Each CRLF before a position in the text as seen puts it one further on in the raw text.
    doubles = [match.start() - index for index, match in enumerate(re.finditer("\r\n", file.raw))]
    next_end = re.compile(r"\r\n?|\n")
    pieces, done = [], 0
    styled: dict[tuple[str, str | None], str] = {}
    for start in starts:
        begin, end = (at + bisect_left(doubles, at) for at in (start, start + length))
        nearby = next_end.search(file.raw, end, end + 1000)
        key = (file.raw[begin:end], nearby[0] if nearby else file.line_end)
        # In Shift-JIS and GBK, the second byte of a character can look like an ASCII letter or a backslash.
        if file.guessed and begin and UNDECODED.match(file.raw, begin - 1) and file.raw[begin] >= "@":
            raise ToolError(
                f"The file is not UTF-8, and `old` may start inside a character. Start it earlier, "
                f"or {ENCODING_ADVICE}."
            )
        if key not in styled:
            styled[key] = restyle(new, *key, file)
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


def nearest_text(text: str, old: str) -> str:
    """Show the block that is most like `old`: the one with the most lines in common, else one like line."""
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
        squeezed = "".join(key.split())
        close = [line for line in islice(where, _COMPARED_LINES) if squeezed in "".join(line.split())]
        close = close or difflib.get_close_matches(key, list(islice(where, _COMPARED_LINES)), 1, cutoff=0.5)
        close = close or [line for line in where if any(word in line for word in re.findall(r"\w{4,}", key))]
        votes.update(where[line][0] - shift for line in close[:1])
    if not votes:
        return "Nothing like it is there. Read the file again."
    start = max(0, votes.most_common(1)[0][0])
    block = "\n".join(lines[start : start + len(wanted)])
    spacing = " Only white space differs." if "".join(old.split()) in "".join(block.split()) else ""
    block = redact(block)[:_SHOWN_CHARS]
    advice = "Copy it exactly" if clean(block) == block else _UNSHOWN
    return f"The nearest text is at line {start + 1}.{spacing} {advice}:\n{block}"
