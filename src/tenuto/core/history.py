"""What a recorded rewrite does to a history."""

from collections.abc import Sequence

from msgspec.structs import replace

from tenuto.core.events import ContextRewritten
from tenuto.core.messages import AssistantMessage, Message, Notice, ToolResult
from tenuto.util.text import as_notice


def rewritten(messages: Sequence[Message], event: ContextRewritten) -> list[Message]:
    kept = [messages[index] for index in event.keep]
    if event.note:
        kept.append(Notice(as_notice(event.note)))
    start, unmasked = len(kept), len(event.results)
    kept += map(without_reasoning, messages[event.cut :]) if event.drop_reasoning else messages[event.cut :]
    # Masked results lie near the end, and a resume replays hundreds of masks over a long history.
    for index in reversed(range(start, len(kept))):
        if not unmasked:
            break
        if isinstance(message := kept[index], ToolResult) and message.call_id in event.results:
            kept[index] = replace(message, content=event.results[message.call_id], images=())
            unmasked -= 1
    return kept


def without_reasoning(message: Message) -> Message:
    return replace(message, reasoning="", native=None) if isinstance(message, AssistantMessage) else message
