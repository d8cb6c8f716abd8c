"""`write_file`: create a file, or replace its text while keeping its encoding and line ends."""

from pathlib import Path

from tenuto.core.errors import ToolError
from tenuto.core.tool import Arguments, Tool
from tenuto.tools.builtin.declare import Param
from tenuto.tools.builtin.edit.apply import Change, changing_tool
from tenuto.tools.builtin.paths import Paths
from tenuto.util.text import readable, unescape_notice
from tenuto.workspace.files.text import TextFile, restyle


def write_file(paths: Paths) -> Tool:
    return changing_tool(
        paths,
        "write_file",
        "Create or overwrite a file, and any missing folders.",
        {"path": Param("string"), "content": Param("string")},
        _plan,
    )


def _plan(path: Path, name: str, arguments: Arguments) -> Change:
    if arguments["path"].endswith("/"):
        raise ToolError(f"{name}/ names a folder. Give the path of a file.")
    content = unescape_notice(arguments["content"])
    count = content.count("\n") + (not content.endswith("\n") and bool(content))
    size = f"{name} ({count:,} line{'s' * (count != 1)})."
    try:
        file = TextFile.load(path)
    except FileNotFoundError:
        return Change("", content, content.encode(), f"Created {size}")
    except ToolError:
        return Change("[binary, or too large to show]\n", content, content.encode(), f"Wrote {size}")
    try:
        text = content.removeprefix("\ufeff") if file.bom else content
        raw = restyle(text, file.raw, file.line_end, legacy=file.legacy)
    except UnicodeEncodeError:
        raw = restyle(content, "", file.line_end, legacy=False)
        size += " It is now UTF-8, since its old encoding can't hold this text."
    return Change(
        readable(file.raw), readable(raw), None if raw == file.raw else file.encode(raw), f"Wrote {size}"
    )
