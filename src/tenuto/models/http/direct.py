"""The client for a server that is reached with no proxy.

httpx2 takes longer to import than all of Tenuto, and more CPU for a request than all the rest of a step.
So the usual case has this small client. It follows no redirect, which would carry the key to another host.
"""

import asyncio
import base64
import os
import ssl
import sys
from collections.abc import Mapping
from functools import lru_cache, partial
from urllib.parse import quote, unquote, urlsplit

from tenuto.models.base.body import Body
from tenuto.models.http.connection import Connection
from tenuto.models.http.response import CONNECT_SECONDS, IDLE_SECONDS, Response, TransportError
from tenuto.util.errors import SettingsError
from tenuto.util.tasks import PerLoop

_NEXT_ADDRESS_SECONDS = 0.25
"""How soon a host's next address is tried, in case its IPv6 one leads nowhere."""


class DirectClient:
    """For one origin. It keeps a stack of idle connections for each event loop. Making one blocks."""

    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        self._tls = _tls_context() if parts.scheme == "https" else None
        self._address = (parts.hostname or "", parts.port or (443 if self._tls else 80))
        host = parts.netloc.rpartition("@")[2].lower().removesuffix(":443" if self._tls else ":80")
        self._host = host if host.isascii() else host.encode("idna").decode()
        self._login: dict[str, str] = {}
        if parts.username or parts.password:
            login = unquote(f"{parts.username}:{parts.password or ''}")
            self._login = {"authorization": f"Basic {base64.b64encode(login.encode()).decode()}"}
        self._cookies: dict[str, str] = {}
        """A gateway may use one to send a conversation to the server that has its prefix cached."""
        self._idle: PerLoop[list[tuple[Connection, float]]] = PerLoop(list)

    async def send(self, url: str, body: Body, headers: Mapping[str, str]) -> Response:
        head = self._head(url, body, headers)
        connection = self._take_idle() or await self._connect()
        try:
            await connection.send(head, body)
        except BaseException:
            connection.close()
            raise
        release = partial(self._release, connection)
        return Response(
            connection.status, connection.headers, connection, release, lambda: connection.has_arrived
        )

    async def aclose(self) -> None:
        """Close what is idle. Requests under way go on, and later ones open new connections."""
        idle = self._idle.get()
        while idle:
            idle.pop()[0].close()
        await asyncio.sleep(0)  # The sockets close on the loop's next turn.

    def _head(self, url: str, body: Body, headers: Mapping[str, str]) -> bytes:
        sent = {"host": self._host, **headers, **self._login}
        if self._cookies:
            sent.setdefault("cookie", "; ".join(self._cookies.values()))
        if body:
            sent["content-length"] = str(sum(map(len, body)))
        lines = [f"{'POST' if body else 'GET'} {_target(url)} HTTP/1.1", *map(": ".join, sent.items())]
        if not "".join(lines).replace("\t", "").isprintable():
            raise ValueError("a header holds a line break or a control character")
        return "\r\n".join([*lines, "", ""]).encode("latin-1")

    def _take_idle(self) -> Connection | None:
        idle, now = self._idle.get(), asyncio.get_running_loop().time()
        while idle:
            connection, since = idle.pop()
            if connection.is_open and now - since < IDLE_SECONDS:
                return connection
            connection.close()
        return None

    async def _connect(self) -> Connection:
        connecting = asyncio.get_running_loop().create_connection(
            lambda: Connection(self._keep_cookie),
            *self._address,
            ssl=self._tls,
            happy_eyeballs_delay=_NEXT_ADDRESS_SECONDS,
        )
        try:
            async with asyncio.timeout(CONNECT_SECONDS):
                return (await connecting)[1]
        except TimeoutError:
            raise TransportError(f"no connection within {CONNECT_SECONDS:g} seconds") from None

    async def _release(self, connection: Connection) -> None:
        if connection.is_open and connection.has_arrived:
            self._idle.get().append((connection, asyncio.get_running_loop().time()))
        else:
            connection.close()

    def _keep_cookie(self, header: str) -> None:
        cookie = header.partition(";")[0].strip()
        if "=" in cookie and cookie.isprintable():
            self._cookies[cookie.partition("=")[0]] = cookie


@lru_cache(64)
def _target(url: str) -> str:
    parts = urlsplit(url)
    target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
    return quote(target, safe="%/:?=&@!$'()*+,;[]")


def _tls_context() -> ssl.SSLContext:
    """It trusts the same authorities as httpx2 does."""
    if file := os.environ.get("SSL_CERT_FILE"):
        try:
            return ssl.create_default_context(cafile=file)
        except OSError as error:
            cure = "Name a file of certificates in PEM form, or unset it."
            raise SettingsError(f"Can't read {file}, in SSL_CERT_FILE: {error.strerror}. {cure}") from error
    if folder := os.environ.get("SSL_CERT_DIR"):
        return ssl.create_default_context(capath=folder)
    if sys.platform == "linux" and ssl.get_default_verify_paths().cafile:
        return ssl.create_default_context()
    import httpx2

    return httpx2.create_ssl_context()
