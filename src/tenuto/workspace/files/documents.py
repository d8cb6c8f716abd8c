"""PDFs and web pages, in the form that a model can take."""

import sys
from pathlib import Path

from tenuto.core.errors import ToolError
from tenuto.util.text import MB, one_line
from tenuto.workspace.process import run_command

PDF_BYTES = 50 * MB
_CONVERSION_SECONDS = 60
_TEXT_BYTES = 20 * MB


def is_pdf(head: bytes) -> bool:
    return head.lstrip(b"\xef\xbb\xbf \r\n").startswith(b"%PDF-")


async def pdf_text(data: bytes) -> str:
    if len(data) > PDF_BYTES:
        raise ToolError(f"The PDF is over {PDF_BYTES // MB} MB. Split it first.")
    return await _convert(data, "PDF")


async def html_text(data: bytes, url: str, charset: str | None) -> str:
    return await _convert(data, "page", url, charset or "")


async def _convert(data: bytes, kind: str, *details: str) -> str:
    """In a child process, since a thread can't be stopped when a bad file sends its parser into a loop."""
    argv = [sys.executable, "-P", str(Path(__file__).with_name("convert.py")), kind, *details]
    done = await run_command(argv, stdin=data, timeout=_CONVERSION_SECONDS, limit=_TEXT_BYTES, merge=False)
    if done.timed_out:
        raise ToolError(f"Can't read the {kind}: it took more than {_CONVERSION_SECONDS} seconds.")
    if done.status:
        reason = done.errors.strip().rpartition("\n")[2] or "the converter ran out of memory"
        raise ToolError(f"Can't read the {kind}: {one_line(reason)}")
    return done.output
