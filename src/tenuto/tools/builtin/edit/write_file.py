"""`write_file`: create a file, or replace its text while keeping its encoding and line ends."""

import re
from collections import Counter
from contextlib import suppress
from pathlib import Path

from tenuto.core.errors import ToolError
from tenuto.core.tool import Arguments, Tool
from tenuto.tools.builtin.declare import Param
from tenuto.tools.builtin.edit.apply import ENCODING, changing_tool
from tenuto.tools.builtin.edit.draft import UNSHOWN, Draft, as_written
from tenuto.tools.builtin.paths import Paths
from tenuto.util.text import readable
from tenuto.workspace.files.notebooks import parse_notebook
from tenuto.workspace.files.text import UNDECODED, TextFile, restyle


def write_file(paths: Paths) -> Tool:
    params = {"path": Param("string"), "content": Param("string"), "encoding": ENCODING}
    return changing_tool(paths, "write_file", "Create or overwrite a file.", params, _plan)


def _plan(draft: Draft, arguments: Arguments) -> str:
    path = draft.path(arguments["path"])
    if arguments["path"].endswith("/"):
        raise ToolError(f"{draft.paths.name(path)}/ names a folder. Give the path of a file.")
    return plan_write(draft, path, arguments["content"])


def plan_write(draft: Draft, path: Path, content: str) -> str:
    name, encoding = draft.paths.name(path), draft.encoding(path)
    draft.require_unchanged(path)
    exists = draft.exists(path)
    file = _existing(draft, path) if exists else None
    content = as_written(content, file.text if file else "")
    blank = TextFile(encoding=encoding or "utf-8", named=bool(encoding))
    size = f"{name} ({_lines(len(content.splitlines()))})."
    if not file:
        draft.put(path, UNSHOWN if exists else "", blank, content)
        return f"Replaced {size} It held binary or too much data to compare." if exists else f"Created {size}"
    if path.suffix == ".ipynb" and parse_notebook(file.text) and not parse_notebook(content):
        raise ToolError(f"{name} is a notebook, so it must stay JSON. Change its cells with edit_file.")
    target, raw = _in_style_of(file, content, blank)
    if target.encode(raw) == file.encode(file.raw):
        return f"{name} already has that text, so nothing changed."
    draft.put(path, file.text, target, raw)
    old_lines = Counter(file.text.splitlines())
    gone = (old_lines - Counter(content.splitlines())).total()
    converted = f" It is now in {target.encoding}." if target is not file else ""
    return (
        f"Replaced {size} It had {_lines(old_lines.total())}, of which {gone:,} went or changed.{converted}"
    )


def _existing(draft: Draft, path: Path) -> TextFile | None:
    with suppress(ToolError):
        return draft.load(path)
    with suppress(ToolError):  # The named encoding is one to convert it to.
        return TextFile.parse(draft.read(path))
    return None


def _in_style_of(file: TextFile, content: str, blank: TextFile) -> tuple[TextFile, str]:
    """The encoding to write in, and the raw text. `blank` has the encoding that was named, or UTF-8."""
    content = content.removeprefix("\ufeff") if file.bom else content
    converts = blank.named and (
        not file.encoding.startswith(blank.encoding.removesuffix("-sig")) or UNDECODED.search(file.raw)
    )
    if not converts:
        try:
            return file, restyle(content, file.raw, file.line_end, file)
        except UnicodeEncodeError:
            # Text that the model saw garbled would be garbled for good in another encoding.
            if any(readable(run) in content for run in set(re.findall(f"{UNDECODED.pattern}+", file.raw))):
                raise
    return blank, restyle(content, "", file.line_end, blank)


def _lines(count: int) -> str:
    return f"{count:,} line{'s' * (count != 1)}"
