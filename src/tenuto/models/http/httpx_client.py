"""The client for what `direct.py` leaves to httpx2: a proxy, or a vendor's SDK."""

import asyncio
import ssl
from collections.abc import AsyncIterator, Mapping
from functools import partial
from typing import cast
from urllib.parse import urlsplit

import httpx2

from tenuto.models.base.body import Body
from tenuto.models.http.response import CONNECT_SECONDS, ERROR_BYTES, IDLE_SECONDS, Response, TransportError
from tenuto.util.errors import SettingsError
from tenuto.util.tasks import PerLoop

TIMEOUT = httpx2.Timeout(None, connect=CONNECT_SECONDS)
_ONE_CONNECTION = httpx2.Limits(max_connections=1, keepalive_expiry=IDLE_SECONDS)


class HttpxClient(httpx2.AsyncBaseTransport):
    """A stack of idle connections for each event loop.

    httpcore's pool scans all its connections twice a request, which is quadratic in the number of runs.
    So each connection here has a pool to itself.
    """

    def __init__(self, url: str, proxy: str | None) -> None:
        self._proxy = proxy
        # Loading the authorities takes time. Plain HTTP gets a context that trusts none.
        secure = urlsplit(url).scheme == "https"
        self._tls = httpx2.create_ssl_context() if secure else ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        self._idle: PerLoop[list[httpx2.AsyncHTTPTransport]] = PerLoop(list)
        try:
            self._open()
        except (ValueError, ImportError) as error:
            raise SettingsError(
                "The proxy in HTTPS_PROXY or ALL_PROXY can't be used. Name an HTTP one."
            ) from error
        self.http = httpx2.AsyncClient(transport=self, timeout=TIMEOUT, trust_env=False)
        """It follows no redirect, which would carry the key to another host."""

    async def send(self, url: str, body: Body, headers: Mapping[str, str]) -> Response:
        return await send_with(self.http, url, body, headers)

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        idle = self._idle.get()
        connection = idle.pop() if idle else self._open()
        response = await connection.handle_async_request(request)
        body = cast(httpx2.AsyncByteStream, response.stream)
        response.stream = (_PooledBody if response.is_success else _PooledErrorBody)(body, connection, idle)
        return response

    async def aclose(self) -> None:
        """Close what is idle. Requests under way go on, and later ones open new connections."""
        idle = self._idle.get()
        closing, idle[:] = [connection.aclose() for connection in idle], []
        await asyncio.gather(*closing, return_exceptions=True)

    def _open(self) -> httpx2.AsyncHTTPTransport:
        return httpx2.AsyncHTTPTransport(verify=self._tls, proxy=self._proxy, limits=_ONE_CONNECTION)


class _PooledBody(httpx2.AsyncByteStream):
    """A response's body, which gives its connection back when it is closed."""

    def __init__(
        self,
        body: httpx2.AsyncByteStream,
        connection: httpx2.AsyncHTTPTransport,
        idle: list[httpx2.AsyncHTTPTransport],
    ) -> None:
        self._body, self._connection, self._idle = body, connection, idle

    def __aiter__(self) -> AsyncIterator[bytes]:
        return self._body.__aiter__()

    async def aclose(self) -> None:
        await self._body.aclose()
        self._idle.append(self._connection)


class _PooledErrorBody(_PooledBody):
    """The SDKs read an error's body to its end, however far that is."""

    async def __aiter__(self) -> AsyncIterator[bytes]:
        left = ERROR_BYTES
        async for chunk in self._body:
            yield chunk
            if (left := left - len(chunk)) <= 0:
                return


async def send_with(http: httpx2.AsyncClient, url: str, body: Body, headers: Mapping[str, str]) -> Response:
    method = "POST" if body else "GET"
    request = http.build_request(
        method, url, content=b"".join(body) or None, headers=headers, timeout=TIMEOUT
    )
    try:
        return as_response(await http.send(request, stream=True))
    except Exception as error:
        # httpx lets some errors of TLS and of anyio through as they are.
        raise TransportError(str(error)) from error


def as_response(response: httpx2.Response, chunks: AsyncIterator[bytes] | None = None) -> Response:
    body = chunks or response.aiter_bytes()
    return Response(response.status_code, response.headers, body, partial(_close, response))


async def _close(response: httpx2.Response) -> None:
    await response.aclose()
    # The stream refers back to its response. That cycle would keep each request's body in memory.
    # A reader that was abandoned halfway closes the response again, so an empty stream takes its place.
    response.stream = httpx2.ByteStream(b"")
