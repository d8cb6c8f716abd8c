"""What the adapters share: getting ready, and one exchange over HTTP."""

from __future__ import annotations

import asyncio
import gc
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from copy import copy
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, TypeVar

from tenuto.core.errors import DiagnosedError, ModelError
from tenuto.core.messages import AssistantMessage
from tenuto.core.model import ModelInfo, OnDelta, Reply, Request
from tenuto.models.base.attachments import Attachments
from tenuto.models.base.body import Body, Format, merged_headers, request_body
from tenuto.models.base.dialect import Dialect, mention
from tenuto.models.base.faults import Refusal, classify
from tenuto.models.base.info import billed_cost, model_info, search_price
from tenuto.models.base.reply_builder import Json, ReplyBuilder, with_sources
from tenuto.models.base.settings import combined, left_out, merged, usable_extra
from tenuto.models.base.tools import Tools
from tenuto.models.catalog import Metadata, look_up
from tenuto.models.config import ModelConfig, shown_url
from tenuto.models.families import family_of
from tenuto.models.http.receiving import WRONG_SHAPE, Receiver, read_document, unreachable
from tenuto.models.http.sse import FrameParser
from tenuto.models.providers import Provider
from tenuto.util.errors import TenutoError
from tenuto.util.tasks import PerLoop, in_thread

if TYPE_CHECKING:
    from tenuto.models.http.transport import Transport

T = TypeVar("T")
_PROBE_SECONDS = 3.0
_MAX_UNUSABLE_REPLIES = 5
"""Each attempt is paid for, so the run gives up after this many in a row."""


@dataclass(frozen=True, slots=True)
class HttpRequest:
    path: str
    body: Body
    headers: Mapping[str, str] = field(default_factory=dict)

    def whole(self) -> tuple[str, bytes, Mapping[str, str]]:
        """To compare requests by, since equal bodies can be cut into different parts."""
        return self.path, b"".join(self.body), self.headers


class Adapter(ABC):
    """A `Model` behind an HTTP API. A subclass writes requests, and names the class that reads replies."""

    builder: type[ReplyBuilder]
    format: Format
    sampling_fields: ClassVar[Mapping[str, str]]
    """The API's name for each of the `ModelSettings` that it has."""
    optional_fields: Iterable[str] = ()
    """What a request can do without, if a server refuses it by name."""
    refused_image_types: tuple[str, ...] = ()
    binds_reasoning = False
    can_search = False
    streams_json_lines = False

    def __init__(self, provider: Provider, model: str, config: ModelConfig) -> None:
        self.provider, self.model, self.config = provider, model, config
        self.name = f"{provider.name}:{model}"
        self.url = config.base_url or provider.base_url
        self.dialect = Dialect(family_of(model).levels)
        self._attachments = Attachments(provider.takes_pdf, self.refused_image_types)
        is_claude = provider.api == "anthropic" or "claude" in model.lower()
        self._tools = Tools(plain_keys=is_claude, inline=provider.api == "ollama")
        self._transport: Transport | None = None
        self._info: ModelInfo | None = None
        self._listed = Metadata()
        self._described_on: date | None = None
        self._preparing = PerLoop(asyncio.Lock)
        self._connecting = PerLoop(asyncio.Lock)

    @abstractmethod
    def write(self, request: Request, stream: bool) -> HttpRequest: ...

    async def server_metadata(self) -> Metadata:
        """What the endpoint reports of the model, by way of `fetch`."""
        return Metadata()

    def learn(self, request: Request, fault: Refusal) -> bool:
        """Adapt to a refusal that is particular to this API, or raise a clearer error. Else False."""
        return False

    def effort_hint(self) -> str:
        """Ends the warning that another effort is used than was asked for."""
        return ""

    def effort(self, request: Request) -> str | None:
        return self.dialect.effort(request.reasoning)

    async def describe(self, progress: Callable[[str], None]) -> ModelInfo:
        async with self._preparing.get():
            # A worker can outlive a change of prices.
            if self._info is None or self._described_on != datetime.now(UTC).date():
                self._info, self._described_on = await self.find_info(), datetime.now(UTC).date()
        return self._info

    async def complete(self, request: Request) -> Reply:
        return await self._exchange(request, None)

    async def stream(self, request: Request, on_delta: OnDelta) -> Reply:
        return await self._exchange(request, on_delta)

    async def aclose(self) -> None:
        if self._transport:
            await self._transport.aclose()

    def sampling(self, request: Request) -> Json:
        values = {
            name: getattr(request.settings, setting, None) for setting, name in self.sampling_fields.items()
        }
        return {name: value for name, value in values.items() if value not in (None, ())}

    def body(self, request: Request, fields: Json, key: str, first: Sequence[object] = ()) -> Body:
        """`fields` as far as the server takes them, the user's own, and the history under `key`."""
        fields = self.dialect.accepted(fields)
        if request.settings and request.settings.extra_body:
            extra, _ = usable_extra(request.settings.extra_body)
            choice = {name: fields[name] for name in ("tool_choice", "toolConfig") if name in fields}
            fields = merged(fields, extra) | (choice if request.text_only else {})
        return request_body(request, self.format, fields, key, first)

    def native(self, message: AssistantMessage) -> Any:
        """The reply as it came, if it came from this model. No other model can read its signatures."""
        native = message.native
        return (
            native.data if native and (native.api, native.model) == (self.provider.api, self.name) else None
        )

    async def fetch(self, path: str, body: bytes | None = None) -> Any:
        """A small JSON document from the endpoint, or an empty one. The first request reports any fault."""
        transport = await self._connected()
        with suppress(Exception):
            async with asyncio.timeout(_PROBE_SECONDS):
                response = await transport.send(path, [body] if body else [], {})
                document = await read_document(response)
            if response.is_success and isinstance(document, dict):
                return document
        return {}

    async def find_info(self) -> ModelInfo:
        await self._connected()
        provider, config, served = self.provider, self.config, Metadata()
        listed = self._listed = await in_thread(
            _importing, partial(look_up, provider, self.model, self.url, config)
        )
        # A server of the user's own may honour less than the catalog lists for its model.
        is_unsure = config.base_url or not listed.window or listed.guessed_from
        if is_unsure and not (config.context_window or provider.cloud):
            with suppress(*WRONG_SHAPE):
                served = await self.server_metadata()
        info = model_info(provider, self.model, self.url, config, listed, served)
        return replace(info, binds_reasoning=self.binds_reasoning)

    async def _connected(self) -> Transport:
        if self._transport is None:
            async with self._connecting.get():
                if self._transport is None:
                    self._transport = await in_thread(_importing, self._connect)
        assert self._transport
        return self._transport

    def _connect(self) -> Transport:
        from tenuto.models.http.connect import connect

        transport = connect(self.provider, self.url, self.config)
        if self.config.client is not None or self.provider.cloud:
            self.url = transport.url
        return transport

    async def _exchange(self, request: Request, on_delta: OnDelta | None) -> Reply:
        transport, stream, warnings = await self._connected(), on_delta is not None, list[str]()
        if self.config.settings:
            request = replace(request, settings=combined(self.config.settings, request.settings))
        sent = await self._prepared(request, stream, warnings)
        builder = self.builder(self.provider.api, self.name)
        try:
            reply = await self._send(transport, sent, builder, on_delta)
        except Refusal as fault:
            raise await self._error_after_adapting(request, sent, stream, fault) from None
        self._attachments.accepted(request.conversation)
        message = self._tools.restored(request, reply.message)
        message = with_sources(message, builder.sources, request, on_delta, warnings)
        cost = billed_cost(reply, self._listed, self.config, datetime.now(UTC))
        return replace(
            reply,
            message=message,
            cost_usd=cost,
            refusal=builder.refusal,
            searches=builder.searches,
            fee_usd=builder.searches * search_price(self.provider, self._listed) if cost is None else 0.0,
            warnings=(*warnings, *self._warnings(request)),
        )

    async def _prepared(self, request: Request, stream: bool, warnings: list[str]) -> HttpRequest:
        request = await self._attachments.applied(self._tools.applied(request, warnings), warnings)
        written = self.write(request, stream)
        extra = request.settings and request.settings.extra_headers
        return replace(written, headers=merged_headers(written.headers, extra)) if extra else written

    async def _send(
        self, transport: Transport, sent: HttpRequest, builder: ReplyBuilder, on_delta: OnDelta | None
    ) -> Reply:
        try:
            response = await transport.send(sent.path, sent.body, sent.headers)
            if not response.is_success:
                raise self._refusal(response.status_code, await read_document(response), response.headers)
        except TenutoError:
            raise
        except Exception as error:
            raise unreachable(self.name, self.url, error) from error
        try:
            refusal = partial(self._refusal, 200, headers=response.headers)
            receiver = Receiver(self.name, self.provider.name, self.url, builder, refusal)
            frames = FrameParser(json_lines=self.streams_json_lines and on_delta is not None)
            return await receiver.read(response, frames, on_delta)
        finally:
            await response.aclose()

    def _refusal(self, status: int, body: object, headers: Mapping[str, str]) -> Refusal:
        config, provider = self.config, self.provider
        if config.client is not None:
            key = "your client"
        elif provider.cloud and not config.api_key:
            key = f"your credentials for {provider.cloud}"
        else:
            key = config.key_variable or ("api_key=" if config.api_key else provider.key_variables[0])
        names = {name: config.name_of(name) for name in ("max_output_tokens", "reasoning")}
        return classify(self.name, {**names, "key": key, "url": shown_url(self.url)}, status, body, headers)

    async def _error_after_adapting(
        self, request: Request, sent: HttpRequest, stream: bool, fault: Refusal
    ) -> ModelError:
        """The error to raise, once the adapter has learnt what it can from a refusal."""
        if fault.row.name in ("bad call", "bad reply"):
            key = (Refusal, len(request.messages))
            request.memo[key] = times = request.memo.get(key, 0) + 1
            cure = f"The model sent {times} unusable replies in a row. Resume, or choose another model."
            gave_up = ModelError(f"{fault} {cure}", "permanent", billed=fault.billed)
            return fault if times < _MAX_UNUSABLE_REPLIES else gave_up
        changed = DiagnosedError(str(fault), retry_after=0.0, billed=fault.billed, changed=True)
        # Another run may have met the same refusal meanwhile.
        if fault.row.adaptable and await self._would_differ(request, stream, sent):
            return changed
        if not (
            self.learn(request, fault)
            or self._adapt(request, sent, fault)
            or self._attachments.learn(request, fault)
        ):
            return _blaming_extra_body(request, fault)
        self.format = copy(self.format)  # Under a new format, the history is encoded afresh.
        return (
            changed
            if await self._would_differ(request, stream, sent)
            else _blaming_extra_body(request, fault)
        )

    async def _would_differ(self, request: Request, stream: bool, sent: HttpRequest) -> bool:
        return (await self._prepared(request, stream, [])).whole() != sent.whole()

    def _adapt(self, request: Request, sent: HttpRequest, fault: Refusal) -> bool:
        optional = (*self.optional_fields, *self.sampling_fields.values())
        return fault.row.adaptable and (
            self._tools.learn(request, fault.text)
            or self.dialect.drop_field(fault.text, b"".join(sent.body), optional)
            or self.dialect.drop_effort(fault.text, self.effort(request))
        )

    def _warnings(self, request: Request) -> Iterable[str]:
        effort = self.effort(request)
        if request.reasoning and effort not in (request.reasoning, request.reasoning.lower()):
            instead = f"so {effort!r} is used" if effort else "so none is asked for"
            told = f"{self.name} doesn't take the reasoning effort {request.reasoning!r}, {instead}."
            yield told + self.effort_hint()
        if request.web_search and not self.can_search:
            yield f"{self.name} has no web search of its own, so it works without."
        if request.settings:
            taken = [name for name, sent in self.sampling_fields.items() if sent not in self.dialect.refused]
            yield from left_out(request.settings, taken, self.name)


def _blaming_extra_body(request: Request, fault: Refusal) -> ModelError:
    """Such a field is not dropped as ours are, since it may be one that protects the user's data."""
    extra, _ = usable_extra((request.settings and request.settings.extra_body) or {})
    names = [*extra, *(name for value in extra.values() if isinstance(value, dict) for name in value)]
    named = [name for name in names if re.fullmatch(r"\w+", name) and re.search(mention(name), fault.text)]
    if not (named and fault.row.adaptable):
        return fault
    said = str(fault).removesuffix(fault.cure).strip()
    return ModelError(f"{said} Change {named[0]} in extra_body, or take it out.", "settings")


def _importing(work: Callable[[], T]) -> T:
    """Runs in a thread. A large import takes a quarter less time with the garbage collector paused."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        return work()
    finally:
        if was_enabled:
            gc.enable()
