"""The filtering proxy, which is a sandbox's only way out. It serves HTTP and CONNECT.

It runs in Tenuto's process, on a socket that listens inside the sandbox. It resolves a name once and dials
the address that it judged. Where the user has a proxy of their own, it goes through that.
"""

import asyncio
import base64
import socket
import ssl
import urllib.request
from collections.abc import Awaitable, Callable
from contextlib import closing, suppress
from urllib.parse import SplitResult, unquote, urlsplit

import h11

from tenuto.permissions.addresses import is_loopback, is_plainly_private
from tenuto.permissions.hosts import Origin, origin_of
from tenuto.util.tasks import in_thread
from tenuto.workspace.sandbox.network.hosts import Blocked, HostFilter

Connection = tuple[asyncio.StreamReader, asyncio.StreamWriter]
ConnectInside = Callable[[Origin], Awaitable[socket.socket | None]]
Headers = list[tuple[bytes, bytes]]
_CHUNK = 1 << 16
_CONNECT_SECONDS = 30
_FOR_THE_PROXY = {b"host", b"connection", b"keep-alive", b"proxy-connection", b"proxy-authorization"}


async def serve(client: Connection, hosts: HostFilter, connect_inside: ConnectInside) -> None:
    """One connection carries one request, so that none can follow it to a host that wasn't judged."""
    parser = h11.Connection(h11.SERVER)
    with closing(client[1]), suppress(OSError):
        try:
            if not isinstance(request := await _next_event(parser, client[0]), h11.Request):
                return
            url, origin = _target(request)
            server, upstream = await _connect(origin, url.scheme, hosts, connect_inside)
        except Blocked as error:
            await _refuse(client[1], "403 Blocked by the sandbox", error)
        except (ValueError, h11.ProtocolError) as error:
            await _refuse(client[1], "400 Bad Request", error)
        except OSError as error:
            await _refuse(client[1], "502 Bad Gateway", f"The host can't be reached: {error!r}")
        else:
            if request.method == b"CONNECT":
                _open_tunnel(client[1], server[1], origin, upstream)
                server[1].write(parser.trailing_data[0])
                sending = asyncio.create_task(_copy(client[0], server[1]))
            else:
                head = _forwarded(request, url, upstream)
                sending = asyncio.create_task(_send_request(parser, client[0], server[1], head))
            try:
                await _copy(server[0], client[1])
            finally:
                sending.cancel()
                server[1].close()


def _target(request: h11.Request) -> tuple[SplitResult, Origin]:
    tunnel = request.method == b"CONNECT"
    url = urlsplit(("https://" if tunnel else "") + request.target.decode("ascii"))
    if not tunnel and url.scheme != "http":
        raise ValueError("This proxy takes an http:// URL, or CONNECT.")
    return url, origin_of(url.hostname or "", url.port or (443 if tunnel else 80))


def _open_tunnel(
    client: asyncio.StreamWriter, server: asyncio.StreamWriter, origin: Origin, upstream: SplitResult | None
) -> None:
    if upstream:
        # The user's proxy gives the answer, which passes back like the rest.
        target = origin.with_port.encode()
        connect = h11.Request(
            method="CONNECT", target=target, headers=[(b"Host", target), *_credentials(upstream)]
        )
        server.write(h11.Connection(h11.CLIENT).send(connect))
    else:
        client.write(b"HTTP/1.1 200 Connection established\r\n\r\n")


async def _connect(
    origin: Origin, scheme: str, hosts: HostFilter, connect_inside: ConnectInside
) -> tuple[Connection, SplitResult | None]:
    """The connection, and the user's proxy if it leads to that."""
    if is_loopback(origin.host) and (inside := await connect_inside(origin)):
        return await asyncio.open_connection(sock=inside), None
    await hosts.check_host(origin)
    async with asyncio.timeout(_CONNECT_SECONDS):
        upstream, addresses = await in_thread(_route, origin, scheme)
        for address in addresses:
            hosts.check_address(origin, address)
        if upstream:
            tls = ssl.create_default_context() if upstream.scheme == "https" else None
            port = upstream.port or (443 if tls else 80)
            return await asyncio.open_connection(upstream.hostname, port, ssl=tls), upstream
    for address in addresses[:-1]:
        with suppress(OSError):
            return await asyncio.wait_for(asyncio.open_connection(address, origin.port), 5), None
    return await asyncio.wait_for(asyncio.open_connection(addresses[-1], origin.port), _CONNECT_SECONDS), None


def _route(origin: Origin, scheme: str) -> tuple[SplitResult | None, list[str]]:
    """The user's proxy for this host, if any, and the host's addresses."""
    proxies = urllib.request.getproxies()
    proxy = proxies.get(scheme) or proxies.get("all")
    if not proxy or is_loopback(origin.host) or urllib.request.proxy_bypass(origin.with_port):
        upstream = None
    elif (upstream := urlsplit(proxy if "://" in proxy else f"http://{proxy}")).scheme not in (
        "http",
        "https",
    ):
        raise OSError(f"the user's proxy speaks {upstream.scheme}, and the sandbox needs an HTTP proxy")
    try:
        found = socket.getaddrinfo(origin.host, origin.port, type=socket.SOCK_STREAM)
    except socket.gaierror:
        # Behind a company's proxy, often only the proxy can resolve names.
        if upstream and not is_plainly_private(origin.host):
            return upstream, []
        raise
    return upstream, list(dict.fromkeys(str(entry[4][0]) for entry in found))


def _forwarded(request: h11.Request, url: SplitResult, upstream: SplitResult | None) -> h11.Request:
    host = url.netloc.rpartition("@")[2]
    path = (url.path or "/") + (f"?{url.query}" if url.query else "")
    headers = [
        (name, value) for name, value in request.headers.raw_items() if name.lower() not in _FOR_THE_PROXY
    ]
    headers = [(b"Host", host.encode()), *headers, (b"Connection", b"close")]
    if upstream:
        return h11.Request(
            method=request.method, target=f"http://{host}{path}", headers=headers + _credentials(upstream)
        )
    return h11.Request(method=request.method, target=path, headers=headers)


def _credentials(proxy: SplitResult) -> Headers:
    pair = unquote(f"{proxy.username}:{proxy.password or ''}").encode()
    return [(b"Proxy-Authorization", b"Basic " + base64.b64encode(pair))] if proxy.username else []


async def _send_request(
    parser: h11.Connection, client: asyncio.StreamReader, server: asyncio.StreamWriter, head: h11.Request
) -> None:
    sender = h11.Connection(h11.CLIENT)
    event: h11.Event = head
    with suppress(OSError, h11.ProtocolError):
        while True:
            server.write(sender.send(event) or b"")
            await server.drain()
            if isinstance(event, h11.EndOfMessage):
                return
            event = await _next_event(parser, client)
    server.close()


async def _next_event(parser: h11.Connection, reader: asyncio.StreamReader) -> h11.Event:
    while not isinstance(event := parser.next_event(), h11.Event):
        parser.receive_data(await reader.read(_CHUNK))
    return event


async def _copy(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    try:
        while data := await reader.read(_CHUNK):
            writer.write(data)
            await writer.drain()
        if writer.can_write_eof():
            writer.write_eof()
    except OSError:
        writer.close()


async def _refuse(writer: asyncio.StreamWriter, status: str, reason: object) -> None:
    body = f"{reason}\n".encode(errors="replace")
    head = (
        f"HTTP/1.1 {status}\r\nContent-Type: text/plain\r\nContent-Length: {len(body)}\r\nConnection: close"
    )
    writer.write(head.encode() + b"\r\n\r\n" + body)
    await writer.drain()
