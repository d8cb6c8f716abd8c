"""The live area: what is under way, the prompt or a question, and the status. It always fits the screen."""

from collections.abc import Callable
from dataclasses import dataclass, field

from prompt_toolkit.data_structures import Point
from prompt_toolkit.filters import Condition, is_searching
from prompt_toolkit.formatted_text import StyleAndTextTuples
from prompt_toolkit.layout import (
    AnyContainer,
    BufferControl,
    Dimension,
    FormattedTextControl,
    HSplit,
    Layout,
    VerticalAlign,
    Window,
)
from prompt_toolkit.layout.mouse_handlers import MouseHandlers
from prompt_toolkit.layout.processors import AfterInput, ConditionalProcessor
from prompt_toolkit.layout.screen import Char, Screen, WritePosition
from prompt_toolkit.widgets import SearchToolbar

from tenuto.terminal.input.editor import Editor
from tenuto.terminal.render.lines import Line, cells, clipped, folded, safe
from tenuto.terminal.render.theme import ACCENT, CAUTION, DIM, PLAIN, STRONG

FOOTER_ROWS, PROMPT_ROWS = 9, 12


@dataclass(slots=True)
class Frame:
    above: list[Line] = field(default_factory=list)
    below: list[Line] = field(default_factory=list)
    prompt_rows: int = 1
    placeholder: str = ""


def compose(frame: Frame, editor: Editor, rows: int, busy: bool) -> None:
    """Divide the screen's rows. If they are too few, the top of the live lines is cut first."""
    view, width = editor.view, editor.view.width()
    most = max(min(rows // 3, FOOTER_ROWS), 1)
    frame.below = [clipped(line, width) for line in [[(DIM, "─" * width)], *_footer(editor, most)[:most]]]
    frame.prompt_rows = max(min(PROMPT_ROWS, rows // 3), 1)
    typed = (cells(line) // max(width - 2, 1) + 1 for line in editor.buffer.document.lines[:PROMPT_ROWS])
    room = rows - 2 - len(frame.below) - min(sum(typed), frame.prompt_rows)
    live = [row for line in view.live()[-rows:] for row in folded(line, width)]
    frame.above = [*live[-max(rows // 2, 1) :], *_asked(editor, room), []][-max(room + 1, 1) :]
    placeholder = clipped([(DIM, _placeholder(editor, busy))], max(width - 3, 2))
    frame.placeholder = "".join(text for _, text in placeholder)


def _asked(editor: Editor, room: int) -> list[Line]:
    """A body that doesn't fit is printed instead, so that all of it can be read."""
    view = editor.view
    if not (question := view.question):
        return []
    lines = [[], *question.lines(view.width(), room - 1, editor.open_question() is not None)]
    body = question.body(view.width()) if question.body else []
    if body and len(body) + len(lines) < room:
        return [[], *body, *lines]
    view.show(body)
    question.body = None
    return lines


def _placeholder(editor: Editor, busy: bool) -> str:
    if question := editor.open_question():
        return f"Enter picks · Esc {question.escape}" if question.choices else "Type your answer"
    if editor.view.question:
        return ""
    return "Type to steer the run" if busy else "Ask anything · / for commands · @ for files · ! for shell"


def _footer(editor: Editor, room: int) -> list[Line]:
    view = editor.view
    if offers := editor.completions():
        column = max(len(offer.display_text) for offer in offers) + 2
        first = max(min(editor.offered - room // 2, len(offers) - room), 0)
        return [
            [
                (STRONG if index == editor.offered else PLAIN, f"  {offer.display_text:<{column}}"),
                (DIM, offer.display_meta_text),
            ]
            for index, offer in list(enumerate(offers))[first : first + room]
        ]
    if view.question and (index := editor.typed_choice()) is not None:
        return [[(ACCENT, f"  Enter answers: {view.question.choices[index].label}")], *view.status()]
    if view.question and not view.question.optional and editor.buffer.text and not editor.open_question():
        return [[(CAUTION, "  To answer, first send this message or clear it (Ctrl+C)")], *view.status()]
    return [*view.status(), *([[(ACCENT, f"  {view.current_hint()}")]] if view.current_hint() else [])]


def build_layout(frame: Frame, editor: Editor) -> Layout:
    search = SearchToolbar(ignore_case=True, backward_search_prompt="  search: ")
    empty = Condition(lambda: not editor.buffer.text) & ~is_searching
    placeholder = ConditionalProcessor(AfterInput(lambda: frame.placeholder, DIM), empty)

    def mark(line: int, wraps: int) -> StyleAndTextTuples:
        picking = (question := editor.open_question()) and question.choices
        return [(STRONG, "  " if line or wraps or picking else "› ")]

    prompt = Window(
        BufferControl(
            editor.buffer, [placeholder], search_buffer_control=search.control, preview_search=True
        ),
        height=lambda: Dimension(min=1, max=frame.prompt_rows),
        get_line_prefix=mark,
        wrap_lines=True,
        dont_extend_height=True,
    )
    parts: list[AnyContainer] = [_window(lambda: frame.above), prompt, search, _window(lambda: frame.below)]
    return Layout(_CursorAtTop(parts, align=VerticalAlign.TOP), prompt)


def _window(lines: Callable[[], list[Line]]) -> Window:
    def text() -> StyleAndTextTuples:
        pieces: StyleAndTextTuples = [piece for line in lines() for piece in (("", "\n"), *safe(line))]
        return pieces[1:]

    return Window(FormattedTextControl(text), height=lambda: len(lines()))


class _CursorAtTop(HSplit):
    """Keeps the terminal's cursor at the top of the live area, and draws one in its place.

    A frame is erased by moving up from the cursor. When a narrower window wraps the rows above it, that
    falls short, and what is missed stays in the scrollback. From the top, there is nothing to miss.
    """

    def write_to_screen(
        self,
        screen: Screen,
        mouse_handlers: MouseHandlers,
        write_position: WritePosition,
        parent_style: str,
        erase_bg: bool,
        z_index: int | None,
    ) -> None:
        super().write_to_screen(screen, mouse_handlers, write_position, parent_style, erase_bg, z_index)
        for window, (x, y) in list(screen.cursor_positions.items()):
            # With only a blank row above it, the real cursor stays, since input methods follow it.
            if y > 1:
                cell = screen.data_buffer[y][x]
                if screen.data_buffer[y][0].char == "›" or DIM not in cell.style:
                    screen.data_buffer[y][x] = Char(cell.char, "reverse")
                screen.set_cursor_position(window, Point(0, 0))
                screen.show_cursor = False
