"""Sending ready-made bytes to one provider: its address, its headers, and the client that reaches it."""

import os
import sys
from collections.abc import Awaitable, Callable, Mapping
from typing import Protocol
from urllib.parse import urlsplit

from tenuto.models.base.body import Body, merged_headers
from tenuto.models.config import is_loopback
from tenuto.models.http.direct import DirectClient
from tenuto.models.http.response import Response

_USUAL_HEADERS = {
    "accept": "application/json",
    "accept-encoding": "gzip",
    "content-type": "application/json",
    "user-agent": "tenuto",
}


class Client(Protocol):
    async def send(self, url: str, body: Body, headers: Mapping[str, str]) -> Response: ...

    async def aclose(self) -> None: ...


class Transport:
    def __init__(
        self,
        url: str,
        headers: Mapping[str, str] | None = None,
        token: Callable[[], Awaitable[str]] | None = None,
        client: Client | None = None,
    ) -> None:
        """`token` gives a bearer token for each request, where one expires. Header names are lower case."""
        self.url = url
        self._headers, self._token = {**_USUAL_HEADERS, **(headers or {})}, token
        self._client = client or _client_for(url)

    async def send(self, path: str, body: Body, headers: Mapping[str, str]) -> Response:
        """POST the body, or GET without one. The response is unread, and can have any status."""
        if self._token:
            headers = {"authorization": f"Bearer {await self._token()}", **headers}
        url, headers = self.addressed(path, headers)
        return await self._client.send(url, body, headers)

    def addressed(self, path: str, headers: Mapping[str, str]) -> tuple[str, dict[str, str]]:
        """A request's whole URL, and its headers with the usual ones."""
        root, _, query = self.url.partition("?")
        url = path if "://" in path else f"{root.rstrip('/')}/{path.lstrip('/')}"
        url += f"{'&' if '?' in url else '?'}{query}" if query else ""
        return url, merged_headers(self._headers, headers)

    async def aclose(self) -> None:
        """A user's own client is the user's to close."""
        await self._client.aclose()


def _client_for(url: str) -> Client:
    if not (proxy := proxy_for(url)):
        return DirectClient(url)
    from tenuto.models.http.httpx_client import HttpxClient

    return HttpxClient(url, proxy)


def proxy_for(url: str) -> str | None:
    # urllib is slow to import. Only on macOS does it know of proxies that no variable names.
    may_have_one = sys.platform == "darwin" or any(name.lower().endswith("_proxy") for name in os.environ)
    if is_loopback(url) or not may_have_one:
        return None
    import urllib.request

    parts = urlsplit(url)
    if urllib.request.proxy_bypass(parts.netloc.rpartition("@")[2]):
        return None
    proxies = urllib.request.getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    return f"http://{proxy}" if proxy and "://" not in proxy else proxy
