"""How a tool call looks: one line with its state, and under it only what a person would look for."""

import re
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from tenuto.core.events import Todo, ToolFinished
from tenuto.session.describe import counted, subject_of
from tenuto.session.figures import clock
from tenuto.session.prompts import USER_COMMAND
from tenuto.terminal.render.diffs import diff_lines, diff_size
from tenuto.terminal.render.lines import Line, Piece, clipped, folded, hanging, paragraphs, width_of
from tenuto.terminal.render.theme import (
    ACCENT,
    BAD,
    BOLD,
    BUSY,
    CAUTION,
    DIM,
    FRAME_SECONDS,
    GOOD,
    PLAIN,
    SPINNER,
    UNFOLD_HINT,
)
from tenuto.util.text import one_line, printable

OUTPUT_ROWS, DIFF_ROWS, WHOLE_ROWS = 4, 40, 5000
TAIL_CHARS = 4000
_VERBOSE = ("shell", "wait", "ask_user", "spawn_subagent", USER_COMMAND)
"""Tools whose output the user wants to see too."""
_JOB_STARTED = re.compile(r"Started job \d+\.(?= See its output)")
_TODO_LOOKS = {"done": (GOOD, "✓", DIM), "in_progress": (ACCENT, "▸", BOLD), "pending": (DIM, "○", PLAIN)}


@dataclass(slots=True)
class Call:
    name: str
    arguments: Mapping[str, Any]
    parent: str = ""
    """The call whose sub-agent made this one."""
    began: float | None = None
    nested: list[Line] = field(default_factory=list)
    """What its sub-agent has finished."""
    in_background: bool = False
    tail: str = ""
    """The end of a running command's output."""


def spinner() -> Piece:
    return BUSY, SPINNER[int(time.monotonic() / FRAME_SECONDS) % len(SPINNER)] + " "


def running_line(call: Call, width: int) -> Line:
    seconds = time.monotonic() - (call.began or 0.0)
    return _headline(spinner(), call, [(DIM, f" {clock(seconds)}")] * (seconds >= 1), width)


def tail_lines(call: Call, width: int) -> list[Line]:
    """A progress bar rewrites its line after each carriage return, so only its last state is shown."""
    rows = (line.rstrip("\r").rpartition("\r")[2] for line in call.tail.split("\n"))
    return [clipped([(DIM, row)], width) for row in [row for row in rows if row.strip()][-OUTPUT_ROWS:]]


def whole_lines(call: Call, end: ToolFinished, text: str, width: int) -> list[Line]:
    if end.diff:
        lines = diff_lines(end.diff, width - 4)
    else:
        rows = printable(text).rstrip().split("\n")
        cut: list[Line] = [[(DIM, f"… {len(rows) - WHOLE_ROWS:,} earlier lines")]] * (len(rows) > WHOLE_ROWS)
        lines = [*cut, *(line for row in rows[-WHOLE_ROWS:] for line in folded([(PLAIN, row)], width - 4))]
    return [_headline((ACCENT, "▾ "), call, [], width), *nested(lines)]


def is_folded(lines: Sequence[Line]) -> bool:
    """Whether these finished lines have a mark that more can be shown."""
    return any(text.endswith((UNFOLD_HINT, "…")) for line in lines[1:] for _, text in line[-1:])


def finished_lines(call: Call, end: ToolFinished, width: int) -> list[Line]:
    mark = (GOOD, "✓ ") if end.state == "ok" else (BAD if end.state == "error" else CAUTION, "✗ ")
    facts: Line = []
    if end.state != "ok":
        facts.append((mark[0], " " + end.state.replace("_", " ")))
    elif end.diff:
        facts += diff_size(end.diff)
    elif end.collapsed_into:
        facts.append((DIM, " same as an earlier call"))
    elif call.name not in _VERBOSE and "\n" in end.content.strip():
        facts.append((DIM, " " + counted(end.content.strip().count("\n") + 1, "line")))
    if end.seconds >= 1:
        facts.append((DIM, f" {clock(end.seconds)}"))
    details = [*call.nested, *_details(call, end, width - 4)]
    if end.clipped_chars:
        details.append([(DIM, f"{end.clipped_chars:,} characters clipped, and saved for the model")])
    return [_headline(mark, call, facts, width), *nested(details)]


def nested(lines: Sequence[Line]) -> list[Line]:
    return [[(DIM, "  │ "), *line] for line in lines]


def todo_lines(items: Sequence[Todo], width: int) -> list[Line]:
    done = sum(item.status == "done" for item in items)
    rows = []
    for item in items:
        colour, mark, style = _TODO_LOOKS[item.status]
        rows += paragraphs((colour, f"{mark} "), style, item.text, width - 2)
    return [[(ACCENT, "≡ "), (BOLD, "To do"), (DIM, f" {done}/{len(items)}")], *hanging(("", "  "), rows)]


def _headline(mark: Piece, call: Call, facts: Line, width: int) -> Line:
    """A long subject is clipped, so that the state stays in sight."""
    head = [mark, (BOLD, one_line(call.name, 80)), (PLAIN, f" {subject_of(call.arguments)}".rstrip())]
    facts = [(DIM, " ·"), *facts] if facts else []
    return clipped([*clipped(head, max(width - width_of(facts), 8)), *facts], width)


def _details(call: Call, end: ToolFinished, width: int) -> list[Line]:
    if end.diff:
        return diff_lines(end.diff, width, most=DIFF_ROWS)
    unfinished = end.state in ("interrupted", "never_started") and call.name != USER_COMMAND
    if unfinished or (end.state == "ok" and call.name not in _VERBOSE):
        return []
    if end.state == "declined":
        reason = end.content.partition("not run. ")[2].partition(" Don't repeat")[0]
        return paragraphs(("", ""), DIM, one_line(reason or end.content, 400), width)
    if started := _JOB_STARTED.match(end.content):  # The rest tells the model how to use it.
        return [clipped([(DIM, f"{started[0]} /jobs shows its output.")], width)]
    rows = [row for row in end.content.split("\n") if row.strip()]
    if len(rows) == 1:
        return paragraphs(("", ""), DIM, one_line(rows[0], max(width, 10) * 3), width)
    most = DIFF_ROWS if call.name == USER_COMMAND else OUTPUT_ROWS
    if len(rows) > most + 1:
        gap = f"… {len(rows) - most:,} more lines{UNFOLD_HINT}"
        rows = [*rows[:most], gap] if call.name == "spawn_subagent" else [gap, *rows[-most:]]
    return [clipped([(DIM, row)], width) for row in rows]
