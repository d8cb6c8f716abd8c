"""Sending ready-made bytes over plain HTTP."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping

import httpx2

from tenuto.models.base.body import merged_headers
from tenuto.models.http.connections import TIMEOUT, Connections

_TIMED = {"timeout": TIMEOUT.as_dict()}
_USUAL_HEADERS = {
    "accept": "application/json",
    "accept-encoding": "gzip, deflate",
    "content-type": "application/json",
    "user-agent": "tenuto",
}


class Transport:
    def __init__(
        self,
        url: str,
        headers: Mapping[str, str] | None = None,
        token: Callable[[], Awaitable[str]] | None = None,
    ) -> None:
        """`token` gives a bearer token for each request, where one expires. Header names are lower case."""
        self.url = url
        self._headers, self._token = {**_USUAL_HEADERS, **(headers or {})}, token
        self._connections = Connections(url)
        self._http = self._connections.client()
        self._urls: dict[str, httpx2.URL] = {}

    def build(self, path: str, body: bytes | None, headers: Mapping[str, str]) -> httpx2.Request:
        if path not in self._urls:
            root, _, query = self.url.partition("?")
            url = path if "://" in path else f"{root.rstrip('/')}/{path.lstrip('/')}"
            self._urls[path] = httpx2.URL(f"{url}{'&' if '?' in url else '?'}{query}" if query else url)
        return httpx2.Request(
            "POST" if body else "GET",
            self._urls[path],
            content=body,
            headers=merged_headers(self._headers, headers),
            cookies=self._http.cookies or None,
            extensions=_TIMED,
        )

    async def send(self, path: str, body: bytes | None, headers: Mapping[str, str]) -> httpx2.Response:
        """POST the body, or GET without one. The response is unread, and can have any status."""
        if self._token:
            headers = {"authorization": f"Bearer {await self._token()}", **headers}
        request = self.build(path, body, headers)
        try:
            return await self._http.send(request, stream=True)
        except Exception as error:
            # httpx lets some errors of TLS and of anyio through as they are.
            raise httpx2.TransportError(str(error)) from error

    def chunks(self, response: httpx2.Response) -> AsyncIterator[bytes]:
        return response.aiter_bytes()

    async def aclose(self) -> None:
        """A user's own client is the user's to close."""
        await self._connections.aclose()
