"""How a request for approval looks."""

import json

from tenuto.core.tool import Approval
from tenuto.permissions.rules import WRITERS
from tenuto.session.interaction import rules_offered
from tenuto.terminal.render.calls import nested
from tenuto.terminal.render.diffs import diff_lines
from tenuto.terminal.render.lines import Line, folded, hanging, paragraphs, spelled_out
from tenuto.terminal.render.theme import ACCENT, BOLD, CAUTION, DIM, PLAIN
from tenuto.util.text import one_line


def approval_lines(request: Approval, width: int) -> list[Line]:
    """All that would be done, and the very rules that "always" would save."""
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
    # The status line shows the level, and the preview of a connection shows its host.
    is_plain = request.reason.startswith(f"{request.name} needs ") or request.rule.startswith("network(")
    if request.reason and not is_plain:
        lines += paragraphs(("", "  "), DIM, one_line(request.reason, 400), width)
    for label, rule in zip(("  rule: ", "  prefix: "), rules_offered(request), strict=False):
        lines += hanging((DIM, label), _exactly(rule, ACCENT, width - len(label)))
    return lines


def _exactly(text: str, style: str, width: int) -> list[Line]:
    return [row for line in spelled_out(text).split("\n") for row in folded([(style, line)], width)]
