"""Events and results as short lines of plain text, for people."""

import json
import shlex
from collections.abc import Mapping
from typing import Any

from tenuto.core import events as ev
from tenuto.core.result import Result
from tenuto.session.figures import dollars as dollars
from tenuto.util.text import one_line

_CAP_FLAGS = {
    "iteration_limited": " --max-iterations N",
    "cost_capped": " --max-cost USD",
    "token_capped": " --max-total-tokens N",
}


def call_line(name: str, arguments: Mapping[str, Any]) -> str:
    """A call by its first argument, which is its subject for nearly every tool."""
    subject = next(iter(arguments.values()), "")
    return one_line(f"{name} {as_text(subject)}", 120)


def as_text(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def event_line(event: ev.Event) -> str | None:
    """Everything that was cut, retried, rewritten or refused gets a line."""
    match event:
        case ev.ToolStarted():
            return call_line(event.name, event.arguments)
        case ev.ToolFinished() if event.state != "ok":
            return f"{event.name}: {event.state.replace('_', ' ')}: {one_line(event.content)}"
        case ev.ToolFinished() if event.clipped_chars:
            return f"{event.name}: {event.clipped_chars:,} characters clipped, and saved for the model"
        case ev.RetryScheduled():
            return f"retry {event.attempt} in {event.seconds:.1f} s: {event.error}"
        case ev.ModelSwitched():
            return f"switched to {event.model}: {event.error}"
        case ev.SteeringDelivered():
            return f"steering: {one_line(event.text)}"
        case ev.NoticeAdded(cause="check"):
            return f"answer sent back: {one_line(event.text)}"
        case ev.GuardNudged():
            return f"the {event.guard} guard nudged the model"
        case ev.GuardStopped():
            return f"stopping: {one_line(event.text)}"
        case ev.ContextRewritten():
            return f"context {event.kind}: {event.tokens_before:,} to {event.tokens_after:,} tokens"
        case ev.WarningRaised():
            return f"warning: {event.text}"
    return None


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def closing_line(result: Result) -> str:
    facts = [counted(result.iterations, "iteration"), counted(result.usage.total_tokens, "token")]
    if result.cost_usd is not None:
        facts.append(dollars(result.cost_usd) + ("" if result.cost_complete else " and unpriced spend"))
    if result.declined_tool_calls:
        facts.append(counted(len(result.declined_tool_calls), "call") + " declined")
    if result.files_changed:
        facts.append(counted(len(result.files_changed), "file") + " changed")
    line = f"{result.stop_reason}: {', '.join(facts)}."
    if result.conversation is None:
        return line
    if result.ok:
        return f"{line} Conversation: {result.conversation}"
    flag = _CAP_FLAGS.get(result.stop_reason, "")
    return f"{line} To go on: tenuto resume {shlex.quote(result.conversation)}{flag}"
