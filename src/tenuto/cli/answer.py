"""Standard output of a headless run: the answer, or one line of JSON."""

import contextlib
import json
import os

from tenuto.core.result import Result
from tenuto.core.text import clean, printable

_LONGEST_RENDERED = 100_000


def rendered(result: Result, *, as_json: bool) -> str:
    if as_json:
        return json.dumps(result.to_dict()) + "\n"
    if result.output is not None:
        return json.dumps(result.to_dict()["output"], indent=2 if os.isatty(1) else None) + "\n"
    if not result.answer.strip():
        return ""
    if os.isatty(1) and len(result.answer) <= _LONGEST_RENDERED:
        with contextlib.suppress(Exception):  # Better plain than lost.
            return _markdown(printable(result.answer))
    return clean(result.answer).removesuffix("\n") + "\n"  # A pipe often ends at a terminal too.


def _markdown(text: str) -> str:
    from markdown_it import MarkdownIt
    from rich.console import Console
    from rich.markdown import Markdown

    markdown = Markdown("", hyperlinks=False)
    # rich drops whatever looks like HTML, such as the brackets of List<String>.
    markdown.parsed = (
        MarkdownIt(options_update={"html": False}).enable(["strikethrough", "table"]).parse(text)
    )
    console = Console(force_terminal=True)
    with console.capture() as capture:
        console.print(markdown)
    return capture.get()
