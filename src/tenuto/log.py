"""The log's lines, made from events. Programs match on them, so their wording stays."""

import logging

from tenuto.core import events as ev
from tenuto.util.secrets import redact
from tenuto.util.text import one_line

logger = logging.getLogger("tenuto")
_ABOVE_INFO = {ev.WarningRaised, ev.RunFinished}


def log_event(event: ev.Event, name: str | None = None) -> None:
    """Each record has the attributes `event`, and `agent_name`, which is the Agent's name."""
    if type(event) not in _ABOVE_INFO and not logger.isEnabledFor(logging.INFO):
        return
    if line := _line(event):
        level, text = line
        prefix = (f"{name}: " if name else "") + (f"sub-agent {event.agent}: " if event.agent else "")
        logger.log(level, "%s%s", prefix, one_line(text, 1_000), extra={"event": event, "agent_name": name})


def _line(event: ev.Event) -> tuple[int, str] | None:
    match event:
        case ev.RequestStarted():
            counts = f"iteration={event.iteration} messages={event.messages} tools={event.tools}"
            return logging.INFO, f"request: {counts} purpose={event.purpose}"
        case ev.ReplyReceived() if event.message.tool_calls:
            return logging.INFO, f"tools chosen: {', '.join(call.name for call in event.message.tool_calls)}"
        case ev.ToolFinished(collapsed_into=str()):
            return (
                logging.INFO,
                f"collapsed call: {event.name} id={event.call_id} into={event.collapsed_into}",
            )
        case ev.ToolFinished(state="timed_out"):
            return logging.INFO, f"tool time-out: {event.name} id={event.call_id} seconds={event.seconds:.1f}"
        case ev.GuardNudged():
            return logging.INFO, f"{event.guard} nudge: {event.text}"
        case ev.GuardStopped():
            return logging.INFO, f"{event.guard} stop: {event.text}"
        case ev.ContextRewritten():
            sizes = f"tokens_before={event.tokens_before} tokens_after={event.tokens_after}"
            return logging.INFO, f"{event.kind}: {sizes}"
        case ev.RetryScheduled():
            return logging.INFO, f"retry: attempt={event.attempt} seconds={event.seconds:g} {event.error}"
        case ev.ModelSwitched():
            return logging.INFO, f"fallback: {event.model} {event.error}"
        case ev.WarningRaised():
            return logging.WARNING, event.text
        case ev.WaitStarted():
            return logging.INFO, f"waiting: kind={event.kind} id={event.id}"
        case ev.RunFinished():
            counts = f"iterations={event.iterations} characters={len(event.answer)}"
            line = f"answer: stop_reason={event.stop_reason} {counts}"
            return (
                (logging.ERROR, f"{line} error={redact(event.error)}")
                if event.error
                else (logging.INFO, line)
            )
    return None
