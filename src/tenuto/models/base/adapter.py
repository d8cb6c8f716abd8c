"""What the adapters share: getting ready, and one exchange over HTTP."""

from __future__ import annotations

import asyncio
import gc
import hashlib
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from tenuto.core.errors import ModelError
from tenuto.core.limits import DEFAULT_WINDOW
from tenuto.core.messages import AssistantMessage
from tenuto.core.model import ModelInfo, OnDelta, Reply, Request
from tenuto.models.base.faults import Endpoint, UnusableReply, classify
from tenuto.models.base.refused_images import RefusedImages
from tenuto.models.base.reply_builder import ReplyBuilder
from tenuto.models.catalog import Metadata, chosen_prices, look_up
from tenuto.models.config import ModelConfig, shown_url
from tenuto.models.http.receiving import WRONG_SHAPE, Receiver, close_response, read_document, unreachable
from tenuto.models.http.sse import FrameParser
from tenuto.models.providers import Provider
from tenuto.util.errors import SettingsError, TenutoError
from tenuto.util.tasks import PerLoop, in_thread
from tenuto.util.text import one_line

if TYPE_CHECKING:
    from tenuto.models.http.transport import Transport

_EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
_PROBE_SECONDS = 3.0
_MAX_UNUSABLE_REPLIES = 5
"""Each attempt is paid for, so the run gives up after this many in a row."""


@dataclass(frozen=True, slots=True)
class HttpRequest:
    path: str
    body: bytes
    headers: Mapping[str, str] = field(default_factory=dict)


class Adapter(ABC):
    """A `Model` behind an HTTP API. A subclass writes requests, and names the class that reads replies."""

    builder: type[ReplyBuilder]
    binds_reasoning = False
    can_search = False
    streams_json_lines = False

    def __init__(self, provider: Provider, model: str, settings: ModelConfig) -> None:
        self.provider, self.model, self.settings = provider, model, settings
        self.name = f"{provider.name}:{model}"
        self.url = settings.base_url or provider.base_url
        self._transport: Transport | None = None
        self._info: ModelInfo | None = None
        self._refused_images = RefusedImages()
        self._preparing = PerLoop(asyncio.Lock)
        self._connecting = PerLoop(asyncio.Lock)

    @abstractmethod
    def write(self, request: Request, stream: bool) -> HttpRequest: ...

    async def server_metadata(self) -> Metadata:
        """What the endpoint reports of the model, by way of `fetch`."""
        return Metadata()

    async def describe(self, progress: Callable[[str], None]) -> ModelInfo:
        async with self._preparing.get():
            self._info = self._info or await self.find_info()
        return self._info

    async def complete(self, request: Request) -> Reply:
        return await self._exchange(request, None)

    async def stream(self, request: Request, on_delta: OnDelta) -> Reply:
        return await self._exchange(request, on_delta)

    async def aclose(self) -> None:
        if self._transport:
            await self._transport.aclose()

    def learn(self, fault: ModelError) -> ModelError:
        """Explain a refusal, or adapt to it. The request is retried if `write` then gives another body."""
        return fault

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
                response = await transport.send(path, body, {})
                document = await read_document(response)
            if response.is_success and isinstance(document, dict):
                return document
        return {}

    async def _connected(self) -> Transport:
        if self._transport is None:
            async with self._connecting.get():
                self._transport = self._transport or await in_thread(self._connect)
                self.url = self._transport.url
        return self._transport

    def _connect(self) -> Transport:
        """Runs in a thread. Importing an SDK takes a quarter less time with the garbage collector paused."""
        was_enabled = gc.isenabled()
        gc.disable()
        try:
            from tenuto.models.http.transport import connect

            return connect(self.provider, self.url, self.settings)
        finally:
            if was_enabled:
                gc.enable()

    async def find_info(self) -> ModelInfo:
        await self._connected()
        provider, settings = self.provider, self.settings
        listed, served = await in_thread(look_up, provider, self.model, self.url, settings), Metadata()
        # A server of the user's own may honour less than the catalog lists for its model.
        if not settings.context_window and (settings.base_url or not listed.window):
            with suppress(*WRONG_SHAPE):
                served = await self.server_metadata()
        window = settings.context_window or served.window or listed.window
        prices = chosen_prices(listed.prices or served.prices, settings)
        if prices is None and (settings.input_price, settings.output_price) != (None, None):
            raise SettingsError(f"{self.name} has half a price. Set both input_price and output_price.")
        unknown = (
            f"The context window of {self.name} is unknown, so {DEFAULT_WINDOW:,} tokens are assumed. "
            "Set it with --context-window."
        )
        account = hashlib.sha256(str(settings.api_key or id(settings.client)).encode()).hexdigest()[:8]
        usual_cap = provider.max_output_tokens
        return ModelInfo(
            context_window=window or DEFAULT_WINDOW,
            max_output_tokens=settings.max_output_tokens
            or min(served.max_output_tokens or usual_cap, usual_cap),
            prices=prices,
            binds_reasoning=self.binds_reasoning,
            endpoint=f"{shown_url(self.url)}#{account}",
            is_openai=bool(re.search(r"(?:^|[/.])(?:gpt-(?:[5-9]|4\.1)|codex|o[34]\b)", self.model)),
            first_event_timeout=provider.first_event_timeout,
            gap_timeout=provider.gap_timeout,
            warnings=() if window else (unknown,),
        )

    async def _exchange(self, request: Request, on_delta: OnDelta | None) -> Reply:
        transport = await self._connected()
        request = self._refused_images.applied(request)
        post = self.write(request, on_delta is not None)
        try:
            return await self._send(transport, request, post, on_delta)
        except UnusableReply as fault:
            key = (UnusableReply, len(request.messages))
            request.memo[key] = times = request.memo.get(key, 0) + 1
            if times < _MAX_UNUSABLE_REPLIES:
                raise
            cure = f"The model sent {times} unusable replies in a row. Resume, or choose another model."
            raise ModelError(f"{fault} {cure}", "permanent", billed=fault.billed) from None
        except ModelError as fault:
            if fault.kind in ("permanent", "settings") and self.write(request, on_delta is not None) != post:
                raise ModelError(str(fault), retry_after=0.0, billed=fault.billed) from None
            raise

    async def _send(
        self, transport: Transport, request: Request, post: HttpRequest, on_delta: OnDelta | None
    ) -> Reply:
        try:
            response = await transport.send(post.path, post.body, post.headers)
            if not response.is_success:
                body = await read_document(response)
                fault = self._refusal(response.status_code, body, response.headers)
                raise self._refused_images.learn(request, body, fault)
        except TenutoError:
            raise
        except Exception as error:
            raise unreachable(self.name, self.url, error) from error
        try:
            refusal = partial(self._refusal, 200, headers=response.headers)
            builder = self.builder(self.provider.api, self.name)
            receiver = Receiver(self.name, self.provider.name, self.url, builder, refusal)
            frames = FrameParser(json_lines=self.streams_json_lines and on_delta is not None)
            reply = await receiver.read(transport.chunks(response), frames, on_delta)
        finally:
            await close_response(response)
        # A price in the config overrides the cost that the server reports.
        return reply if self.settings.input_price is None else replace(reply, cost_usd=None)

    def _refusal(self, status: int, body: object, headers: Mapping[str, str]) -> ModelError:
        key = self.provider.key_variables[0] if self.settings.client is None else "your client"
        return self.learn(classify(Endpoint(self.name, shown_url(self.url), key), status, body, headers))


def known_effort(request: Request) -> str | None:
    """For an adapter that translates the effort, where the server would never see a wrong one."""
    effort = request.reasoning.lower() if request.reasoning else None
    if effort and effort not in _EFFORTS:
        choices = ", ".join(_EFFORTS)
        raise ModelError(
            f"Unknown reasoning effort {one_line(effort, 40)!r}. Use one of {choices}.", "settings"
        )
    return effort
