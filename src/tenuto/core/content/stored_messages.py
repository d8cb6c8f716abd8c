"""Messages that a program keeps itself, and the check that they make a valid history."""

import json
from collections.abc import Iterable
from functools import cache

import msgspec

from tenuto.core.messages import AssistantMessage, Message, ToolResult, UserMessage
from tenuto.util.errors import SettingsError
from tenuto.util.secrets import redact_json
from tenuto.util.text import one_line


def messages_to_json(messages: Iterable[Message]) -> str:
    """A JSON array with all that the provider needs to see again, such as images and reasoning signatures."""
    if not isinstance(messages, Iterable):
        raise SettingsError(f"The messages must be a list, not a {type(messages).__name__}.")
    encoded = []
    for index, message in enumerate(messages):
        if not isinstance(message, Message):
            kinds = "a UserMessage, an AssistantMessage, a ToolResult or a Notice"
            raise _invalid(index, f"It must be {kinds}, not a {type(message).__name__}")
        try:
            encoded.append(msgspec.json.encode(message))
        except (TypeError, ValueError, RecursionError, msgspec.EncodeError) as error:
            raise _invalid(index, f"It can't be stored as JSON: {error}") from None
    return redact_json(b"[%b]" % b",".join(encoded)).decode()


def messages_from_json(data: str | bytes) -> list[Message]:
    """The messages of `messages_to_json`. Raises SettingsError, with the place of the fault."""
    try:
        # A database may hand back a memoryview, and an editor may have added a byte order mark.
        text = data if isinstance(data, str) else str(data, json.detect_encoding(bytes(data[:4])))
        return _decoder().decode(text.removeprefix("\ufeff"))
    except (TypeError, ValueError, RecursionError, msgspec.DecodeError) as error:
        raise SettingsError(f"These aren't stored messages: {one_line(str(error), 300)}.") from None


def checked_history(messages: Iterable[Message]) -> list[Message]:
    """A copy that any provider takes. Raises SettingsError, with the place of the fault."""
    if isinstance(messages, str | bytes):
        raise SettingsError("history= takes messages, not JSON text. Use messages_from_json(text).")
    history = messages_from_json(messages_to_json(messages))
    if history and isinstance(history[0], AssistantMessage):
        raise _invalid(0, "A history starts with a UserMessage")
    known: set[str] = set()
    unanswered: dict[str, int] = {}
    for index, message in enumerate(history):
        if isinstance(message, ToolResult):
            if unanswered.pop(message.call_id, None) is None:
                raise _invalid(index, f"No call with the id {message.call_id!r:.80} is waiting for a result")
            continue
        _require_none(unanswered)
        if isinstance(message, UserMessage) and not (
            message.content.strip() or message.images or message.files
        ):
            raise _invalid(index, "It is empty")
        for call in message.tool_calls if isinstance(message, AssistantMessage) else ():
            if not (call.id and call.name) or call.id in known:
                raise _invalid(index, f"Each call needs a name, and an id of its own: {call.id!r:.80}")
            known.add(call.id)
            unanswered[call.id] = index
    _require_none(unanswered)
    return history


@cache
def _decoder() -> msgspec.json.Decoder[list[Message]]:
    return msgspec.json.Decoder(list[Message])


def _require_none(unanswered: dict[str, int]) -> None:
    for call_id, index in unanswered.items():
        raise _invalid(index, f"Its call {call_id!r:.80} isn't followed by a ToolResult")


def _invalid(index: int, problem: str) -> SettingsError:
    return SettingsError(f"The history is invalid at message [{index}]. {problem}.")
