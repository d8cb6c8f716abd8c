"""A request's body, with the history encoded once however many requests carry it."""

import base64
import hashlib
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import msgspec
from msgspec import Struct, field

from tenuto.core.messages import PDF, AssistantMessage, File, Image, Message, Notice, ToolResult, UserMessage
from tenuto.core.model import Request
from tenuto.util.secrets import remember_variable
from tenuto.util.text import as_notice

NO_TEXT = "(empty)"
"""Stands in where an API refuses empty text."""
_CONTINUE = Notice(as_notice("Continue."))
_LATEST_BYTES = 64 * 1024
encode = msgspec.json.Encoder().encode

Body = Sequence[bytes]
"""A request's body in parts, so that a long history isn't copied for each request. A GET has none."""


class Turn(Struct, frozen=True):
    """All that the model is sent between two of its replies. It is never empty."""

    results: Sequence[ToolResult]
    said: Sequence[UserMessage | Notice]
    notice: str | None
    """Ephemeral, so it goes last, behind any cache breakpoint."""
    breakpoint: bool
    """Mark the last stored message for the cache."""
    after: AssistantMessage | None
    """The reply that made the calls."""


class Format(Struct, frozen=True, eq=False):
    """How one API writes a history. Each function gives a list of items."""

    turn: Callable[[Turn], Sequence[object]]
    reply: Callable[[AssistantMessage], Sequence[object]]
    marks_cache: bool = False
    """Put a breakpoint on the newest turn and on the one before, where the last request was cached.
    Providers search only a few blocks back from a breakpoint, and a wide batch has more than that."""
    resends_notice: Callable[[AssistantMessage], bool] = lambda _: False
    """Whether the notice that came just before this reply stays in its place."""
    paused_reply: Callable[[AssistantMessage], Sequence[object]] = lambda _: ()
    """The items of a reply that the provider paused and will go on with. Empty for any other reply."""


class _Encoded(Struct):
    earlier: bytes = b""
    latest: bytearray = field(default_factory=bytearray)
    count: int = 0
    last: Message | None = None


def request_body(
    request: Request, form: Format, fields: Mapping[str, object], key: str, first: Sequence[object] = ()
) -> Body:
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
        turn = (
            []
            if _paused(request, form, index - 1)
            else form.turn(_turn(messages, start, index, notice, marked))
        )
        items = [*turn, *(_paused(request, form, index) or form.reply(reply))]
        start = index + 1
        if marked:
            tail = items
        else:
            kept.latest += _listed(items)
            kept.count, kept.last = start, reply
    if not _paused(request, form, len(messages) - 1):
        tail += form.turn(_turn(messages, start, len(messages), request.notice, form.marks_cache))
    if len(kept.latest) > _LATEST_BYTES:
        kept.earlier, kept.latest = kept.earlier + kept.latest, bytearray()
    opening = encode({**fields, key: []})[:-2] + _listed(first)
    closing = b"".join((kept.latest, encode(tail)[1:], b"}"))
    return (opening, kept.earlier, closing) if kept.earlier else (opening + closing,)


def _paused(request: Request, form: Format, index: int) -> Sequence[object]:
    """The items of the reply at `index`, if it was paused and nothing has come between it and its rest."""
    messages = request.messages
    if index < 0 or not isinstance(reply := messages[index], AssistantMessage):
        return ()
    if index + 1 == len(messages):
        goes_on = request.web_search and not (request.notice or request.text_only)
    else:
        goes_on = isinstance(messages[index + 1], AssistantMessage) and index + 1 not in request.past_notices
    return form.paused_reply(reply) if goes_on else ()


def _turn(history: Sequence[Message], start: int, end: int, notice: str | None, marked: bool) -> Turn:
    messages, before = history[start:end], history[start - 1] if start else None
    after = before if isinstance(before, AssistantMessage) else None
    results = [message for message in messages if isinstance(message, ToolResult)]
    said = [_with_text_files(message) for message in messages if isinstance(message, UserMessage | Notice)]
    # Most APIs refuse two replies in a row, and a request that ends with one.
    return Turn(results, said if messages or notice else [_CONTINUE], notice, marked, after)


def _with_text_files(message: UserMessage | Notice) -> UserMessage | Notice:
    if not isinstance(message, UserMessage) or not message.files:
        return message
    texts = (file for file in message.files if file.media_type != PDF)
    text = "".join(as_file_text(file.name, file.data.decode(errors="replace")) for file in texts)
    return msgspec.structs.replace(message, content=text + message.content)


def as_file_text(name: str, text: str) -> str:
    return (
        f"<file name={encode(name).decode()}>\n{text}\n</file>\n\n"
        if name
        else f"<file>\n{text}\n</file>\n\n"
    )


class _Changed(Struct):
    rule: object
    messages: list[Message] = field(default_factory=list)
    last: Message | None = None
    memo: dict[Any, Any] = field(default_factory=dict)


def with_messages(
    request: Request, key: object, rule: object, change: Callable[[Message], Message]
) -> Request:
    """The request with `change` applied to its history, once for each message while `rule` stays the same."""
    messages, kept = request.messages, request.memo.get(key)
    done = len(kept.messages) if kept else 0
    if (
        not kept
        or kept.rule != rule
        or done > len(messages)
        or (done and messages[done - 1] is not kept.last)
    ):
        kept = request.memo[key] = _Changed(rule)
    kept.messages.extend(map(change, messages[len(kept.messages) :]))
    kept.last = messages[-1] if messages else None
    return replace(request, messages=kept.messages, memo=kept.memo)


def merged_headers(first: Mapping[str, str], second: Mapping[str, str]) -> dict[str, str]:
    """The second's values replace the first's, whose names are in lower case. Anthropic's betas add up."""
    merged = dict(first)
    for name, value in second.items():
        name = name.lower()
        remember_variable(name, value.removeprefix("Bearer "))
        if name not in ("content-length", "transfer-encoding"):
            merged[name] = f"{merged[name]},{value}" if name == "anthropic-beta" and name in merged else value
    return merged


def _listed(items: Sequence[object]) -> bytes:
    return encode(items)[1:-1] + b"," if items else b""


def fitted_id(call_id: str, allowed: re.Pattern[str], length: int) -> str:
    """The id, or else a stable stand-in of letters and digits that this API accepts."""
    return call_id if allowed.fullmatch(call_id) else hashlib.sha256(call_id.encode()).hexdigest()[:length]


def attachments_of(message: Message) -> Sequence[Image | File]:
    """Its images and PDFs."""
    if isinstance(message, UserMessage):
        return (*(file for file in message.files if file.media_type == PDF), *message.images)
    return message.images if isinstance(message, ToolResult) else ()


def as_file_part(pdf: Image | File) -> dict[str, str]:
    """OpenAI's form. It refuses a PDF whose name doesn't say what it is."""
    name = getattr(pdf, "name", "") or "document"
    return {
        "filename": name if name.lower().endswith(".pdf") else f"{name}.pdf",
        "file_data": as_data_url(pdf),
    }


def as_base64(image: Image | File) -> str:
    return base64.b64encode(image.data).decode()


def as_data_url(image: Image | File) -> str:
    return f"data:{image.media_type};base64,{as_base64(image)}"


def images_note(result: ToolResult) -> str:
    """For APIs whose results hold only text, where the images follow in a user message."""
    return as_notice(f"These attachments are output of the call to {result.name}.")
