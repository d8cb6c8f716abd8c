"""A request's body, with the history encoded once however many requests carry it."""

import base64
import hashlib
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

import msgspec

from tenuto.core.messages import AssistantMessage, Image, Message, Notice, ToolResult, UserMessage
from tenuto.core.model import Request
from tenuto.util.text import as_notice

NO_TEXT = "(empty)"
"""Stands in where an API refuses empty text."""
_CONTINUE = Notice(as_notice("Continue."))
encode = msgspec.json.Encoder().encode


@dataclass(frozen=True, slots=True)
class Turn:
    """All that the model is sent between two of its replies. It is never empty."""

    results: Sequence[ToolResult]
    said: Sequence[UserMessage | Notice]
    notice: str | None
    """Ephemeral, so it goes last, behind any cache breakpoint."""
    breakpoint: bool
    """Mark the last stored message for the cache."""
    after: AssistantMessage | None
    """The reply that made the calls."""


@dataclass(frozen=True, slots=True, eq=False)
class Format:
    """How one API writes a history. Each function gives a list of items."""

    turn: Callable[[Turn], Sequence[object]]
    reply: Callable[[AssistantMessage], Sequence[object]]
    marks_cache: bool = False
    """Put a breakpoint on the newest turn and on the one before, where the last request was cached.
    Providers search only a few blocks back from a breakpoint, and a wide batch has more than that."""
    resends_notice: Callable[[AssistantMessage], bool] = lambda _: False
    """Whether the notice that came just before this reply stays in its place."""


@dataclass(slots=True)
class _Encoded:
    data: bytearray = field(default_factory=bytearray)
    count: int = 0
    last: Message | None = None


def request_body(
    request: Request, form: Format, fields: Mapping[str, object], key: str, first: Sequence[object] = ()
) -> bytes:
    """The JSON object `fields`, with `first` and then the history as a list under `key`."""
    messages = request.messages
    kept = request.memo.get(form)
    if kept is None or (
        kept.count and (kept.count > len(messages) or messages[kept.count - 1] is not kept.last)
    ):
        kept = request.memo[form] = _Encoded()
    replies = [i for i in range(kept.count, len(messages)) if isinstance(messages[i], AssistantMessage)]
    start, tail = kept.count, list[object]()
    for index in replies:
        reply = messages[index]
        assert isinstance(reply, AssistantMessage)
        marked = form.marks_cache and index == replies[-1]
        notice = request.past_notices.get(index) if form.resends_notice(reply) else None
        items = [*form.turn(_turn(messages, start, index, notice, marked)), *form.reply(reply)]
        start = index + 1
        if marked:
            tail = items
        else:
            kept.data += _listed(items)
            kept.count, kept.last = start, reply
    tail += form.turn(_turn(messages, start, len(messages), request.notice, form.marks_cache))
    head = encode({**fields, key: []})[:-2]
    return b"".join((head, _listed(first), kept.data, encode(tail)[1:], b"}"))


def _turn(history: Sequence[Message], start: int, end: int, notice: str | None, marked: bool) -> Turn:
    messages, before = history[start:end], history[start - 1] if start else None
    after = before if isinstance(before, AssistantMessage) else None
    results = [message for message in messages if isinstance(message, ToolResult)]
    said = [message for message in messages if isinstance(message, UserMessage | Notice)]
    # Most APIs refuse two replies in a row, and a request that ends with one.
    return Turn(results, said if messages or notice else [_CONTINUE], notice, marked, after)


def _listed(items: Sequence[object]) -> bytes:
    return encode(items)[1:-1] + b"," if items else b""


def fitted_id(call_id: str, allowed: re.Pattern[str], length: int) -> str:
    """The id, or else a stable stand-in of letters and digits that this API accepts."""
    return call_id if allowed.fullmatch(call_id) else hashlib.sha256(call_id.encode()).hexdigest()[:length]


def images_of(message: Message) -> Sequence[Image]:
    return message.images if isinstance(message, UserMessage | ToolResult) else ()


def as_base64(image: Image) -> str:
    return base64.b64encode(image.data).decode()


def as_data_url(image: Image) -> str:
    return f"data:{image.media_type};base64,{as_base64(image)}"


def images_note(result: ToolResult) -> str:
    """For APIs whose results hold only text, where the images follow in a user message."""
    return as_notice(f"These images are output of the call to {result.name}.")
