"""What the user said and what the runtime did, as short plain lines."""

from tenuto.core import events as ev
from tenuto.core.messages import UserMessage
from tenuto.session.describe import STOPS, counted, event_line
from tenuto.session.figures import cents, clock
from tenuto.session.prompts import as_typed
from tenuto.terminal.render.lines import Line, paragraphs
from tenuto.terminal.render.theme import BAD, BOLD, CAUTION, DIM, PLAIN, STRONG
from tenuto.util.text import one_line

MESSAGE_ROWS = 12


def message_lines(message: UserMessage, width: int) -> list[Line]:
    typed, attached = as_typed(message.content)
    rows = typed.split("\n")
    lines = paragraphs((STRONG, "› "), BOLD, "\n".join(row[:2000] for row in rows[:MESSAGE_ROWS]), width)
    facts = [counted(len(rows) - MESSAGE_ROWS, "more line")] if len(rows) > MESSAGE_ROWS else []
    facts += [f"{counted(attached, 'file')} attached"] if attached else []
    facts += [f"{counted(len(message.images), 'image')} attached"] if message.images else []
    return lines + ([[(DIM, f"  {' · '.join(facts)}")]] if facts else [])


def note_lines(event: ev.Event, width: int) -> list[Line]:
    match event:
        case ev.WarningRaised():
            return paragraphs((CAUTION, "! "), PLAIN, one_line(event.text, 2000), width)
        case ev.ReplyReceived() if event.message.artifacts:
            text = f"the model made {counted(len(event.message.artifacts), 'file')}, kept in the journal"
        case ev.ToolStarted() | ev.ToolFinished() | ev.SteeringDelivered() | ev.WaitStarted():
            return []
        case _:
            text = event_line(event) or ""
    return paragraphs((CAUTION, "· "), DIM, one_line(text[:1].upper() + text[1:], 400), width) if text else []


def ending_lines(end: ev.RunFinished, width: int) -> list[Line]:
    if end.error:
        return paragraphs((BAD, "✗ "), BAD, end.error, width)
    facts = [STOPS[end.stop_reason], counted(end.iterations, "step"), clock(end.seconds)]
    facts += [cents(end.cost_usd)] if end.cost_usd else []
    facts += ["verified"] if end.verified else []
    if end.stop_reason == "completed":
        return paragraphs((DIM, "  "), DIM, " · ".join(facts), width)
    return paragraphs((CAUTION, "■ "), PLAIN, " · ".join(facts), width)
