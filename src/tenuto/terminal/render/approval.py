"""How a request for approval looks."""

import json

from tenuto.core.tool import Approval
from tenuto.permissions.rules import WRITERS
from tenuto.terminal.render.calls import nested
from tenuto.terminal.render.diffs import diff_lines
from tenuto.terminal.render.lines import Line, folded, hanging, paragraphs, spelled_out
from tenuto.terminal.render.theme import ACCENT, BOLD, CAUTION, DIM, PLAIN
from tenuto.util.text import one_line


def approval_lines(request: Approval, width: int) -> list[Line]:
    """All that would be done, and the very rule that "always" would save."""
    room, subject = width - 4, ""
    if request.name in WRITERS and request.preview:
        subject, shown = str(request.arguments.get("path", "")), diff_lines(request.preview, room)
    elif request.name == "shell":
        shown = _exactly(request.preview or str(request.arguments.get("command")), PLAIN, room)
    else:
        values = (
            f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in request.arguments.items()
        )
        shown = _exactly(request.preview or "\n".join(values), PLAIN, room)
    heading = folded([(BOLD, spelled_out(request.name)), (PLAIN, f" {spelled_out(subject)}")], width - 2)
    lines = [*hanging((CAUTION, "? "), heading), *nested(shown)]
    if not request.reason.startswith(f"{request.name} needs "):  # The status line shows the level.
        lines += paragraphs(("", "  "), DIM, one_line(request.reason, 400), width)
    if request.rule:
        lines += hanging((DIM, "  rule: "), _exactly(request.rule, ACCENT, width - 8))
    return lines


def _exactly(text: str, style: str, width: int) -> list[Line]:
    return [row for line in spelled_out(text).split("\n") for row in folded([(style, line)], width)]
