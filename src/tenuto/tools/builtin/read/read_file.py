"""`read_file`: text a page at a time, a PDF's text, or an image."""

import io
import os
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TextIO

from tenuto.context.tokens import text_tokens
from tenuto.core.content import images
from tenuto.core.errors import ToolError
from tenuto.core.tool import SAVED, Arguments, Tool, ToolContext, ToolOutput, runtime_of
from tenuto.tools.builtin.declare import Param
from tenuto.tools.builtin.paths import Paths
from tenuto.util.tasks import in_thread
from tenuto.util.text import MB, SAMPLE_BYTES, decode, readable
from tenuto.workspace.files import documents, fingerprint, open_regular
from tenuto.workspace.files.notebooks import notebook_text, parse_notebook
from tenuto.workspace.files.text import ENCODING_ADVICE, UNDECODED, codec_name, text_stream

BY_CHARACTER = 10**9
"""An offset from here up counts characters, not lines. That is how a page can start inside a long line."""
_NOTEBOOK_BYTES = 100 * MB
_FOOTER_CHARS = 200
_REMARK_CHARS = 180
_CHARS_A_TOKEN = 3
_BLOCK = 1 << 20
_SKIPPED_CHARS = 2 << 30


def read_file(paths: Paths) -> Tool:
    async def run(ctx: ToolContext[Any], arguments: Arguments) -> ToolOutput:
        runtime = runtime_of(ctx)
        offset, limit = arguments["offset"], arguments["limit"]
        if offset < 0 or limit < 0:
            raise ToolError("`offset` and `limit` can't be negative. The first line is offset=1.")
        path, name = await paths.to_read(runtime, arguments)
        max_chars = max(_FOOTER_CHARS, runtime.result_chars - _FOOTER_CHARS - _REMARK_CHARS)
        paged = partial(page, offset=max(1, offset), limit=limit, max_chars=max_chars)
        encoding = codec_name(arguments["encoding"]) if arguments["encoding"] else ""
        with paths.os_errors("read", path):
            version, found = await in_thread(_read, path, name, encoding, paged)
        if isinstance(found, bytes):
            found = ToolOutput(paged(io.StringIO(await documents.pdf_text(found))))
        return (
            found
            if name.startswith(SAVED)
            else replace(found, files_seen={name: f"{version} {encoding}".strip()})
        )

    params = {
        "path": Param("string"),
        "offset": Param("integer", "First line, from 1", default=1),
        "limit": Param("integer", "Number of lines", default=0),
        "encoding": Param("string", default=""),
    }
    return paths.reading_tool("read_file", "Read text, a PDF or an image.", params, run, adapt=_from_range)


def _from_range(arguments: Arguments) -> Arguments:
    """Other agents' tools name the last line, where this one counts lines."""
    with suppress(TypeError, ValueError):
        if "view_range" in arguments:
            arguments["start_line"], arguments["end_line"] = arguments["view_range"]
            del arguments["view_range"]
        for key in arguments.keys() & {"end_line", "line_end", "endLine"} if "limit" not in arguments else ():
            first = next(
                (arguments[k] for k in ("offset", "start_line", "line_start", "startLine") if k in arguments),
                1,
            )
            arguments["limit"] = max(int(arguments[key]) - max(int(first), 1) + 1, 0)
            del arguments[key]
    return arguments


def _read(path: Path, name: str, encoding: str, paged: "partial[str]") -> tuple[str, ToolOutput | bytes]:
    """The file's fingerprint, and the result or the bytes of a PDF."""
    if path.is_dir():
        raise ToolError(f"{name} is a folder. Use list_files to see what is in it.")
    version = fingerprint(path)  # Taken first, so that a change during the read counts as one after it.
    with open_regular(path) as file:
        head, size = file.read(SAMPLE_BYTES), os.fstat(file.fileno()).st_size
        if media_type := images.image_type(head):
            return version, images.image(head + file.read(images.IMAGE_BYTES), media_type, name)
        if documents.is_pdf(head):
            return version, head + file.read(documents.PDF_BYTES)
        if path.suffix == ".ipynb" and (
            notebook := parse_notebook(decode(head + file.read(_NOTEBOOK_BYTES)))
        ):
            return version, ToolOutput(paged(io.StringIO(notebook_text(notebook))))
        if not (stream := text_stream(file, encoding)):
            raise ToolError(f"{name} is a binary file of {size:,} bytes, which can't be shown as text.")
        with stream:
            text = paged(stream)
    return version, ToolOutput(_encoding_remark(text, stream.encoding, encoding) + readable(text))


def _encoding_remark(raw: str, actual: str, named: str) -> str:
    if UNDECODED.search(raw):
        return f"[Not valid UTF-8, so shown as Windows-1252. If that is garbled, {ENCODING_ADVICE}.]\n"
    if named and "\ufffd" in raw:
        return f"[Some bytes are not valid {actual}, and are shown as \ufffd. Is it in another encoding?]\n"
    return (
        ""
        if actual in ("utf-8", named)
        else f"[This file is in {actual.upper()}, not UTF-8. Changes keep that.]\n"
    )


def page(stream: TextIO, *, offset: int, limit: int, max_chars: int) -> str:
    first, position, text = _seek(stream, offset)
    text += stream.read(max(0, max_chars + 1 - len(text)))
    if not text:
        if not position:
            return "[The file is empty.]"
        raise ToolError(f"offset={offset} is past the end of the file, whose last line is {first:,}.")
    # Dense text reaches the limit in tokens first, and the page must not be clipped.
    most_tokens = max_chars // _CHARS_A_TOKEN
    while (tokens := text_tokens(text[:max_chars])) > most_tokens:
        max_chars = min(max_chars, len(text)) * most_tokens // tokens
    end = len(text) if len(text) <= max_chars else text.rfind("\n", 0, max_chars) + 1 or max_chars
    if limit and len(lines := text[:end].split("\n", limit)) > limit:
        end -= len(lines[-1])
    body = text[:end]
    if end == len(text):
        return body
    if text[end - 1] != "\n":
        return f"{body}\n[Line {first} goes on. Continue with offset={BY_CHARACTER + position + end}]"
    after = first + text.count("\n", 0, end)
    return f"{body}[Lines {first}-{after - 1} shown. Continue with offset={after}]"


def _seek(stream: TextIO, offset: int) -> tuple[int, int, str]:
    """Skip to `offset`, or to the end. Returns the line, the position, and what was read beyond it."""
    line, position, ended_line = 1, 0, False
    while block := stream.read(_BLOCK):
        if offset >= BY_CHARACTER:
            rest = block[offset - BY_CHARACTER - position :]
        else:
            rest = block.split("\n", offset - line)[-1] if block.count("\n") >= offset - line else ""
        line += block.count("\n", 0, len(block) - len(rest))
        position += len(block) - len(rest)
        if rest:
            return line, position, rest
        if position > _SKIPPED_CHARS:
            raise ToolError("read_file reaches only the first 2 GB of a file. Use the shell for the rest.")
        ended_line = block.endswith("\n")
    return line - ended_line, position, ""
