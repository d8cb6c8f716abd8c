"""What the adapters share: getting ready, one exchange over HTTP, and turning each slip into a fault."""

from __future__ import annotations

import asyncio
import gc
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from tenuto.core.errors import ModelError, SettingsError, TenutoError
from tenuto.core.limits import DEFAULT_WINDOW, MB
from tenuto.core.messages import AssistantMessage
from tenuto.core.model import ModelInfo, OnDelta, Reply, Request
from tenuto.core.per_loop import PerLoop
from tenuto.core.secrets import without_password
from tenuto.core.tasks import in_thread
from tenuto.core.text import encodable, one_line
from tenuto.models.assembly import Assembly
from tenuto.models.catalog import Facts, chosen_prices, look_up
from tenuto.models.faults import Endpoint, ErrorFrame, classify
from tenuto.models.frames import Frames, decode
from tenuto.models.providers import Provider
from tenuto.models.refused_images import RefusedImages
from tenuto.models.settings import ModelSettings, shown_url

if TYPE_CHECKING:
    import httpx2

    from tenuto.models.transport import Transport

_EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")
_PROBE_SECONDS = 3.0
_DRAIN_SECONDS = 0.5
_SIDE_BODY_BYTES = 8 * MB
_WRONG_SHAPE = (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError)


@dataclass(frozen=True, slots=True)
class Post:
    path: str
    body: bytes
    headers: Mapping[str, str] = field(default_factory=dict)


class Adapter(ABC):
    """A `Model` behind an HTTP API. A subclass says how to connect, write a request and read a reply."""

    binds_reasoning = False
    streams_json_lines = False

    def __init__(self, provider: Provider, model: str, settings: ModelSettings) -> None:
        self.provider, self.model, self.settings = provider, model, settings
        self.name = f"{provider.name}:{model}"
        self.url = settings.base_url or provider.base_url
        self._transport: Transport | None = None
        self._info: ModelInfo | None = None
        self._refused_images = RefusedImages()
        self._preparing = PerLoop(asyncio.Lock)
        self._connecting = PerLoop(asyncio.Lock)

    @abstractmethod
    def connect(self) -> Transport:
        """Import the SDK and make its client. Runs in a thread."""

    @abstractmethod
    def write(self, request: Request, stream: bool) -> Post: ...

    @abstractmethod
    def assembly(self) -> Assembly: ...

    async def ask_server(self) -> Facts:
        """What the endpoint reports of the model, by way of `fetch`."""
        return Facts()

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
        """A chance to avoid this refusal in the next request."""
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
                document = await _document(response)
            if response.is_success and isinstance(document, dict):
                return document
        return {}

    async def _connected(self) -> Transport:
        if self._transport is None:
            async with self._connecting.get():
                self._transport = self._transport or await in_thread(_without_collections, self.connect)
                self.url = self._transport.url
        return self._transport

    async def find_info(self) -> ModelInfo:
        await self._connected()
        provider, settings = self.provider, self.settings
        listed, served = await in_thread(look_up, provider, self.model, self.url, settings), Facts()
        # A server of the user's own may honour less than the catalog lists for its model.
        if not settings.context_window and (settings.base_url or not listed.window):
            with suppress(*_WRONG_SHAPE):
                served = await self.ask_server()
        window = settings.context_window or served.window or listed.window
        prices = chosen_prices(listed.prices or served.prices, settings)
        if prices is None and (settings.input_price, settings.output_price) != (None, None):
            raise SettingsError(f"{self.name} has half a price. Set both input_price and output_price.")
        unknown = (
            f"The context window of {self.name} is unknown, so {DEFAULT_WINDOW:,} tokens are assumed. "
            "Set it with --context-window."
        )
        usual_cap = provider.max_output_tokens
        return ModelInfo(
            context_window=window or DEFAULT_WINDOW,
            max_output_tokens=settings.max_output_tokens
            or min(served.max_output_tokens or usual_cap, usual_cap),
            prices=prices,
            binds_reasoning=self.binds_reasoning,
            endpoint=shown_url(self.url),
            first_event_timeout=provider.first_event_timeout,
            gap_timeout=provider.gap_timeout,
            warnings=() if window else (unknown,),
        )

    async def _exchange(self, request: Request, on_delta: OnDelta | None) -> Reply:
        transport = await self._connected()
        request = self._refused_images.applied(request)
        post = self.write(request, on_delta is not None)
        try:
            response = await transport.send(post.path, post.body, post.headers)
            if not response.is_success:
                body = await _document(response)
                fault = self._refusal(response.status_code, body, response.headers)
                raise self._refused_images.learn(request, body, fault)
        except TenutoError:
            raise
        except Exception as error:
            raise self._unreachable(error) from error
        try:
            reply = await self._read(transport, response, on_delta)
        finally:
            await _close(response)
        # A price in the config stands above the server's own bill.
        return reply if self.settings.input_price is None else replace(reply, cost_usd=None)

    async def _read(self, transport: Transport, response: httpx2.Response, on_delta: OnDelta | None) -> Reply:
        assembly = self.assembly()
        frames = Frames(json_lines=self.streams_json_lines and on_delta is not None)
        chunks = transport.chunks(response)
        chunk: bytes | None = b""
        while chunk is not None and not (assembly.ended or frames.done):
            try:
                chunk = await anext(chunks, None)
            except Exception as error:
                cut = f"The reply from {self.name} was cut off: {_reason(error)}."
                raise ModelError(cut, billed=assembly.begun or bool(frames.whole)) from error
            try:
                self._assemble(assembly, frames.end() if chunk is None else frames.feed(chunk), response)
            finally:
                if on_delta:
                    for kind, piece in assembly.deltas or [("ping", "")]:
                        on_delta(kind, encodable(piece))
                assembly.deltas.clear()
        if chunk is not None:
            # Reading to the end frees the connection for the next request.
            with suppress(Exception):
                async with asyncio.timeout(_DRAIN_SECONDS):
                    async for _ in chunks:
                        pass
        if assembly.finish is None:
            raise ModelError(
                f"The reply from {self.name} ended before it was finished.", billed=assembly.begun
            )
        try:
            return assembly.reply()
        except _WRONG_SHAPE as error:
            raise self._unreadable(error, assembly) from error

    def _assemble(self, assembly: Assembly, frames: Iterator[Any], response: httpx2.Response) -> None:
        try:
            for frame in frames:
                if frame.get("error") or frame.get("object") == "error":
                    raise ErrorFrame(frame.get("error") or frame)
                assembly.add(frame)
                if assembly.ended:
                    break
        except ErrorFrame as error:
            fault = self._refusal(200, error.body, response.headers)
            fault.billed = assembly.begun
            raise fault from None
        except _WRONG_SHAPE as error:
            raise self._unreadable(error, assembly) from error

    def _refusal(self, status: int, body: object, headers: Mapping[str, str]) -> ModelError:
        key = self.provider.key_variables[0] if self.settings.client is None else "your client"
        return self.learn(classify(Endpoint(self.name, shown_url(self.url), key), status, body, headers))

    def _unreadable(self, error: Exception, assembly: Assembly) -> ModelError:
        return ModelError(
            f"{shown_url(self.url)} sent a reply that can't be read ({_reason(error)}). "
            f"Check that it serves the API of {self.provider.name}.",
            billed=assembly.begun,
        )

    def _unreachable(self, error: Exception) -> ModelError:
        import httpx2

        reason, url = _reason(error), shown_url(self.url)
        if "CERTIFICATE_VERIFY_FAILED" in reason:
            return ModelError(
                f"Can't trust {url}: {reason}. Name its authority in SSL_CERT_FILE.", "permanent"
            )
        if isinstance(error, httpx2.HTTPError | OSError) or "Transport" in type(error).__name__:
            return ModelError(f"Can't reach {url}: {reason}. Check the address, and that the server is up.")
        return ModelError(f"The client for {self.name} can't send: {reason}. Check its settings.", "settings")


def known_effort(request: Request) -> str | None:
    """For an adapter that translates the effort, where the server would never see a wrong one."""
    effort = request.reasoning.lower() if request.reasoning else None
    if effort and effort not in _EFFORTS:
        choices = ", ".join(_EFFORTS)
        raise ModelError(
            f"Unknown reasoning effort {one_line(effort, 40)!r}. Use one of {choices}.", "settings"
        )
    return effort


def _without_collections(connect: Callable[[], Transport]) -> Transport:
    """An SDK's import makes many objects and no garbage. Searching them takes a quarter of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        return connect()
    finally:
        if was_enabled:
            gc.enable()


async def _document(response: httpx2.Response) -> object:
    """The body of an error or a probe: JSON if it is, else text."""
    data = bytearray()
    try:
        async for chunk in response.aiter_bytes():
            data += chunk
            if len(data) > _SIDE_BODY_BYTES:
                break
    finally:
        await _close(response)
    try:
        return decode(bytes(data))
    except (ValueError, RecursionError):
        return data.decode(errors="replace")


async def _close(response: httpx2.Response) -> None:
    import httpx2

    await response.aclose()
    # The stream refers back to its response. That cycle would keep each request's body in memory.
    # A reader that was abandoned halfway closes the response again, so an empty stream takes its place.
    response.stream = httpx2.ByteStream(b"")


def _reason(error: BaseException) -> str:
    """The deepest cause that says anything, since HTTP libraries wrap it in several vague ones."""
    said = type(error).__name__
    cause: BaseException | None = error
    while cause is not None and not isinstance(cause, asyncio.CancelledError):
        said = "connection refused" if isinstance(cause, ConnectionRefusedError) else str(cause) or said
        cause = cause.__cause__
    return one_line(without_password(said)).rstrip(".")
