"""One HTTP/1.1 connection, which carries one request at a time. httptools parses the responses."""

import asyncio
import zlib
from collections import deque
from collections.abc import Callable
from typing import Self, cast

import httptools

from tenuto.models.base.body import Body
from tenuto.models.http.response import TransportError
from tenuto.util.text import MB

_HEAD_BYTES = MB
_UNPACKED_BYTES = MB
"""The most that a compressed body gives at a time, so that its reader can refuse a huge one early."""


class Connection(asyncio.Protocol):
    """After `send`, iterate it for the body. The `on_` methods are the parser's callbacks."""

    def __init__(self, on_cookie: Callable[[str], None]) -> None:
        self.is_open = False
        self._on_cookie = on_cookie
        self._parser: httptools.HttpResponseParser | None = httptools.HttpResponseParser(self)
        self._parser.set_dangerous_leniencies(lenient_optional_cr_before_lf=True)
        self._changed: asyncio.Future[None] | None = None
        self._start_response()

    def _start_response(self) -> None:
        self.status = 0
        self.headers: dict[str, str] = {}
        self.has_arrived = False
        self._head_bytes = 0
        self._pieces: deque[bytes] = deque()
        self._unpacker: zlib._Decompress | None = None
        self._error: Exception | None = None

    async def send(self, head: bytes, body: Body) -> None:
        """Returns once the response's status and headers have come."""
        self._start_response()
        for part in (b"".join((head, *body[:1])), *body[1:]):
            self._transport.write(memoryview(part))  # A view isn't copied if the socket takes only some.
        while not self.status:
            await self._wait()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> bytes:
        while not self._pieces:
            if self.has_arrived:
                raise StopAsyncIteration
            await self._wait()
        data = b"".join(self._pieces)
        self._pieces.clear()
        if self._unpacker:
            data = self._unpacker.decompress(data, _UNPACKED_BYTES)
            if len(data) == _UNPACKED_BYTES:
                self._pieces.append(self._unpacker.unconsumed_tail)
        return data

    def close(self) -> None:
        self.is_open = False
        self._transport.abort()

    async def _wait(self) -> None:
        if not self.is_open:
            early = "before its reply was complete" if self.status else "without a reply"
            raise TransportError(f"the server closed the connection {early}") from self._error
        self._changed = asyncio.get_running_loop().create_future()
        await self._changed

    def _wake(self) -> None:
        if self._changed and not self._changed.done():
            self._changed.set_result(None)

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport, self.is_open = cast(asyncio.Transport, transport), True

    def data_received(self, data: bytes) -> None:
        assert self._parser
        self._head_bytes += 0 if self.status else len(data)
        try:
            self._parser.feed_data(data)
            if self._head_bytes > _HEAD_BYTES:
                raise ValueError("its headers are too long")
        except (ValueError, httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            self._error = TransportError(f"the server's answer isn't valid HTTP ({error})")
            self.close()
        self._wake()

    def connection_lost(self, error: Exception | None) -> None:
        self.is_open, self._parser, self._error = False, None, self._error or error
        ends_with_connection = not self.headers.keys() & {"content-length", "transfer-encoding"}
        self.has_arrived |= bool(self.status) and ends_with_connection and not self._error
        self._wake()

    def on_message_begin(self) -> None:
        if self.has_arrived:
            # Such as the 408 that some servers send before they close an idle connection.
            raise ValueError("a response that answers no request")
        self.headers = {}

    def on_header(self, name: bytes, value: bytes) -> None:
        key, text = name.decode("latin-1").lower(), value.decode("latin-1").strip()
        self.headers[key] = text
        if key == "set-cookie":
            self._on_cookie(text)

    def on_headers_complete(self) -> None:
        assert self._parser
        if (status := self._parser.get_status_code()) >= 200:  # A lower one only comes ahead of the real one.
            self.status = status
            if self.headers.get("content-encoding", "").lower() == "gzip":
                self._unpacker = zlib.decompressobj(zlib.MAX_WBITS | 16)

    def on_body(self, data: bytes) -> None:
        self._pieces.append(data)

    def on_message_complete(self) -> None:
        assert self._parser
        if self.status:
            self.has_arrived = True
            if not self._parser.should_keep_alive():
                self.close()
