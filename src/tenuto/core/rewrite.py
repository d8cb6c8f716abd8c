"""What a recorded rewrite does to a history."""

from collections.abc import Sequence

from msgspec.structs import replace

from tenuto.core.events import ContextRewritten
from tenuto.core.messages import AssistantMessage, Message, Notice, ToolResult
from tenuto.core.text import as_notice


def rewritten(messages: Sequence[Message], event: ContextRewritten) -> list[Message]:
    kept = [messages[index] for index in event.keep]
    if event.note:
        kept.append(Notice(as_notice(event.note)))
    for message in messages[event.cut :]:
        if isinstance(message, ToolResult) and message.call_id in event.results:
            message = replace(message, content=event.results[message.call_id], images=())
        kept.append(without_reasoning(message) if event.drop_reasoning else message)
    return kept


def without_reasoning(message: Message) -> Message:
    return replace(message, reasoning="", native=None) if isinstance(message, AssistantMessage) else message
