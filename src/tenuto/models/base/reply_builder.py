"""What the five reply parsers share."""

import base64
import math
import re
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

from msgspec import structs

from tenuto.core.calls.arguments import parse_call, storable
from tenuto.core.limits import REPLY_BYTES
from tenuto.core.messages import Artifact, AssistantMessage, Native, ToolCall
from tenuto.core.model import DeltaKind, Finish, OnDelta, Reply, Request
from tenuto.core.usage import Usage
from tenuto.models.http.sse import too_large
from tenuto.util.text import encodable, one_line

Json = dict[str, Any]
_SOURCES = "\n\nSources:\n"
_MOST_SOURCES = 20


class ReplyBuilder(ABC):
    """Builds one reply from its frames. The caller turns an unexpected shape into a ModelError."""

    def __init__(self, api: str, model: str) -> None:
        self._api, self._model = api, model
        self.deltas: list[tuple[DeltaKind, str]] = []
        """Pieces that the caller has yet to report."""
        self.begun = False
        """The provider has started on a reply, so it will bill one."""
        self.ended = False
        """The API's last frame has come."""
        self.finish: Finish | None = None
        self.in_call = False
        """The model is writing a call, which the server may hold back until it is whole."""
        self.artifacts: list[Artifact] = []
        self.refusal = ""
        self.searches = 0
        self.sources: dict[str, str] = {}
        """The titles of the pages that the reply cites, by address."""
        self._size = 0

    @abstractmethod
    def add(self, frame: Json) -> None:
        """Take one frame of a stream, or a whole response."""

    @abstractmethod
    def reply(self) -> Reply:
        """Called once, after the last frame, if `finish` is set."""

    def close(self) -> None:  # noqa: B027
        """`[DONE]` has come."""

    def add_source(self, url: object, title: object = None) -> None:
        if isinstance(url, str) and re.fullmatch(r"https?://\S{1,2000}", url) and url.isprintable():
            self.sources.setdefault(url, one_line(str(title or ""), 100))

    def emit(self, kind: DeltaKind, piece: str) -> str:
        if piece:
            self.begun = True
            self._size += len(piece) if piece.isascii() else len(piece.encode(errors="replace"))
            if self._size > REPLY_BYTES:
                raise too_large()
            self.deltas.append((kind, piece))
        return piece

    def add_file(self, data: str, media_type: str) -> None:
        self.begun = True
        self.artifacts.append(Artifact(base64.b64decode(data), encodable(media_type)))

    def message(
        self, text: str, calls: Sequence[ToolCall], reasoning: str, native: object
    ) -> AssistantMessage:
        kept = Native(self._api, self._model, storable(native)) if native else None
        return AssistantMessage(
            encodable(text), tuple(calls), encodable(reasoning), tuple(self.artifacts), kept
        )


def with_sources(
    message: AssistantMessage,
    sources: Mapping[str, str],
    request: Request,
    on_delta: OnDelta | None,
    warnings: list[str],
) -> AssistantMessage:
    """The sources end the reply's text, where every front end shows them. A typed answer must stay JSON."""
    if not sources:
        return message
    lines = [f"- {title}: {url}" if title else f"- {url}" for url, title in sources.items()]
    listed = encodable(_SOURCES + "\n".join(lines[:_MOST_SOURCES]))
    if request.output_schema is not None and not message.tool_calls:
        warnings.append(listed.strip())
    elif message.content.strip() or message.tool_calls:
        if on_delta:
            on_delta("text", listed)
        return structs.replace(message, content=message.content + listed)
    return message


def is_unchanged(content: str, native_text: str) -> bool:
    """Whether a stored reply still has the text that the provider sent."""
    return content == native_text or content.startswith(native_text + _SOURCES)


def make_call(call_id: object, name: object, arguments: object) -> ToolCall:
    """The loop names a call whose id is missing."""
    return parse_call(str(call_id or ""), str(name or ""), arguments)


def count(counts: object, *path: str) -> int:
    """A token count. One that is missing or senseless is 0, so that it can't lower the spend."""
    for key in path:
        if not isinstance(counts, dict) or (counts := counts.get(key)) is None:
            return 0
    return int(counts) if isinstance(counts, int | float) and 0 < counts < 2**40 else 0


def counted(usage: Usage) -> Usage | None:
    """Every request has some input, so a count of 0 means that the server didn't count."""
    return usage if usage.input_tokens else None


def amount(value: object) -> float | None:
    return float(value) if isinstance(value, int | float) and 0 <= value < math.inf else None
