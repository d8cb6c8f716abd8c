"""Building HTML so that text stays text: a plain string is always escaped, and only `Markup` is not."""

from collections.abc import Iterable
from html import escape

from tenuto.util.text import printable

LONGEST_TEXT = 200_000
LONGEST_MARKDOWN = 50_000
_MARKDOWN_RULES = "heading list fence code blockquote hr table emphasis backticks newline"


class Markup(str):
    """HTML that this module built."""


Child = str | Iterable["Child"] | None


def tag(name: str, /, *children: Child, **attributes: object) -> Markup:
    """`name` may carry classes, as in `div.card.wide`. An attribute that is `None` or false is left out."""
    name, *classes = name.split(".")
    pairs = {"class": " ".join(filter(None, classes)) or None} | attributes
    written = "".join(
        f' {key.replace("_", "-")}="{"" if value is True else escape(printable(str(value)))}"'
        for key, value in pairs.items()
        if value is not None and value is not False
    )
    if name in ("meta", "link", "img", "input"):
        return Markup(f"<{name}{written}>")
    return Markup(f"<{name}{written}>{_html(children)}</{name}>")


def _html(child: Child) -> str:
    if isinstance(child, Markup):
        return child
    if isinstance(child, str):
        if (more := len(child) - LONGEST_TEXT) > 0:
            child = f"{child[:LONGEST_TEXT]}\n[{more:,} more characters are in the jsonl export.]"
        return escape(printable(child), quote=False)
    return "".join(map(_html, child or ()))


def prose(text: str) -> Markup:
    """Markdown with nothing that could run, load or lead anywhere: tags, links and images stay as typed."""
    if len(text) > LONGEST_MARKDOWN:
        return tag("div.text", text)
    from markdown_it import MarkdownIt

    rendered = MarkdownIt("zero", {"breaks": True}).enable(_MARKDOWN_RULES.split()).render(printable(text))
    # The page's policy allows no style attribute, which is how a table's cells would be aligned.
    for cell in ("<th", "<td"):
        rendered = rendered.replace(f'{cell} style="text-align:', f'{cell} class="')
    return tag("div.prose", Markup(rendered))
