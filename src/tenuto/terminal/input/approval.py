"""The two things that a run asks of a person: an approval, and an answer."""

import json
from functools import partial
from pathlib import Path

from tenuto.config.user import save_rule
from tenuto.core.tool import Approval
from tenuto.permissions.policy import Policy
from tenuto.permissions.rules import WRITERS
from tenuto.terminal.input.question import YES, Choice, Question
from tenuto.terminal.render.calls import nested
from tenuto.terminal.render.diffs import diff_lines
from tenuto.terminal.render.lines import Line, folded, hanging, paragraphs, spelled_out
from tenuto.terminal.render.markdown import render
from tenuto.terminal.render.theme import ACCENT, BOLD, CAUTION, DIM, PLAIN
from tenuto.terminal.screen.view import View
from tenuto.util.errors import SettingsError
from tenuto.util.text import one_line, printable

_ALWAYS = Choice("Always: save the rule above", "a", word="always")
_NO = Choice("No, and tell the model why", "n", word="no")


async def approve(view: View, policy: Policy, workspace: Path, request: Approval) -> bool | str:
    choices = [YES, _ALWAYS, _NO] if request.rule else [YES, _NO]
    title = f"Allow this {one_line(request.name, 60)} call?"
    case = partial(_case, request)
    index = await view.ask(Question(title, choices, case, unbidden=True, rings=True, escape="declines"))
    if not isinstance(index, int):
        return False
    if choices[index] is _NO:
        return await view.read("Why not? Enter alone gives no reason.") or False
    if choices[index] is _ALWAYS:
        try:
            policy.always(request.rule)
            save_rule(workspace, request.rule)
            view.note(f"Saved for this folder: {spelled_out(request.rule)}")
        except SettingsError as error:
            view.warn(f"The rule was not saved. {error}")
    return True


async def answer(view: View, text: str) -> str:
    def body(width: int) -> list[Line]:
        return hanging((CAUTION, "? "), render(printable(text), width - 2))

    return str(
        await view.ask(Question("The model is waiting for your answer.", (), body, unbidden=True, rings=True))
        or ""
    )


def _case(request: Approval, width: int) -> list[Line]:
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
