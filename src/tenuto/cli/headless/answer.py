"""Standard output of a headless run: the answer, or one line of JSON."""

import contextlib
import io
import json
import os

from tenuto.core.result import Result
from tenuto.util.text import clean, printable

_LONGEST_RENDERED = 100_000


def rendered(result: Result, *, as_json: bool) -> str:
    if as_json:
        return json.dumps(result.to_dict()) + "\n"
    if result.output is not None:
        return json.dumps(result.to_dict()["output"], indent=2 if os.isatty(1) else None) + "\n"
    if not result.answer.strip():
        return ""
    if os.isatty(1) and os.environ.get("TERM") != "dumb" and len(result.answer) <= _LONGEST_RENDERED:
        with contextlib.suppress(Exception):  # Better plain than lost.
            return _markdown(printable(result.answer))
    return clean(result.answer).removesuffix("\n") + "\n"  # A pipe often ends at a terminal too.


def _markdown(text: str) -> str:
    """As the terminal app would show it."""
    from tenuto.terminal.render.markdown import render
    from tenuto.terminal.screen.output import FrameOutput

    output = FrameOutput(page := io.StringIO())
    output.print_lines(render(text, os.get_terminal_size(1).columns or 80))
    output.flush()
    return page.getvalue()
