"""One block of markdown, as lines."""

import io
from functools import cache
from typing import ClassVar

from markdown_it import MarkdownIt
from markdown_it.token import Token
from rich import box, markdown
from rich.console import Console, ConsoleOptions, RenderResult
from rich.segment import Segment
from rich.style import Style
from rich.table import Table
from rich.text import Text
from rich.theme import Theme

from tenuto.terminal.render.lines import Line, trimmed, wrapped

# With these on, the parser would swallow `List<T>` as a tag, and a line like `[1]: text` as a definition.
_PARSER = MarkdownIt("commonmark", {"html": False}).enable(["strikethrough", "table"]).disable("reference")
_STYLES = {
    **{f"h{level}": "bold" for level in range(2, 7)},
    "h1": "bold underline",
    "code": "cyan",
    "code_block": "cyan",
    "block_quote": "dim",
    "link": "none",
    "link_url": "underline dim",
    "table.header": "bold",
    "table.border": "dim",
}
_CONSOLE = Console(
    file=io.StringIO(),
    theme=Theme({f"markdown.{name}": style for name, style in _STYLES.items()}),
    legacy_windows=False,
)
_COLOURS = ("black", "red", "green", "yellow", "blue", "magenta", "cyan", "gray")


def render(text: str, width: int) -> list[Line]:
    document = _Document("", hyperlinks=False)
    document.parsed = _PARSER.parse(text)
    for token in document.parsed:
        _keep_as_written(token)
    rows = _CONSOLE.render_lines(document, _CONSOLE.options.update(width=width), pad=False)
    lines = [trimmed([(_style(piece.style), piece.text) for piece in row]) for row in rows]
    filled = [index for index, line in enumerate(lines) if line]
    if not filled:  # Nested too deeply for this width, or markup with no text.
        return [row for line in text.split("\n") for row in wrapped([("", line)], width) if row]
    return lines[filled[0] : filled[-1] + 1]


def _keep_as_written(token: Token) -> None:
    """A model that ends or indents a line means it, as in code with no fence. A bare address shows once."""
    children = token.children or []
    breaks = [child for child in children if child.type in ("softbreak", "hardbreak")]
    for child, line in zip(breaks, token.content.split("\n")[1:], strict=False):
        child.type, child.content = "text", "\n" + line[: len(line) - len(line.lstrip())]
    for index, child in enumerate(children):
        if child.type == "link_open" and child.markup == "autolink":
            child.type = children[index + 2].type = "text"


@cache
def _style(style: Style | None) -> str:
    if not style:
        return ""
    words = [name for name in ("bold", "dim", "italic", "underline", "strike") if getattr(style, name)]
    if style.color and style.color.number is not None and style.color.number < len(_COLOURS):
        words.append(f"ansi{_COLOURS[style.color.number]}")
    return " ".join(words)


class _Heading(markdown.Heading):
    LEVEL_ALIGN: ClassVar = {}


class _Code(markdown.CodeBlock):
    """Only indented code, or code in a quote: the stream takes other fences out first."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield Text(self.text.plain.rstrip(), "markdown.code_block", overflow="fold")


class _Rule(markdown.HorizontalRule):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield Text("─" * min(options.max_width, 40), "dim")


class _List(markdown.ListElement):
    """An item looks the same whatever follows it, so each can be printed as it ends."""

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for number, item in enumerate(self.items, self.list_start or 0):
            mark = "• " if self.list_type == "bullet_list_open" else f"{number}. "
            inner = options.update(width=max(options.max_width - len(mark), 2))
            for index, row in enumerate(console.render_lines(item.elements, inner, pad=False) or [[]]):
                yield from (Segment(" " * len(mark) if index else mark), *row, Segment.line())


class _Table(markdown.TableElement):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        for table in super().__rich_console__(console, options):
            assert isinstance(table, Table)
            table.box, table.show_edge = box.SIMPLE_HEAD, False
            for column in table.columns:
                column.overflow = "fold"
            yield table


class _Document(markdown.Markdown):
    elements: ClassVar = markdown.Markdown.elements | {
        "heading_open": _Heading,
        "fence": _Code,
        "code_block": _Code,
        "hr": _Rule,
        "bullet_list_open": _List,
        "ordered_list_open": _List,
        "table_open": _Table,
    }
