"""One GET request, to an address that was checked and of a bounded size."""

import socket
import ssl
from dataclasses import dataclass
from functools import cache
from urllib.request import getproxies, proxy_bypass

import httpx2

from tenuto.core.errors import ToolError
from tenuto.permissions.addresses import is_plainly_private, is_public
from tenuto.permissions.policy import host_rule
from tenuto.util.tasks import in_thread
from tenuto.util.text import MB, one_line

MOST_BYTES = 10 * MB
_CONNECT_SECONDS = 10
_HEADERS = {
    "User-Agent": "Tenuto",
    "Accept": "text/markdown, text/html;q=0.9, */*;q=0.8",
    "Accept-Encoding": "gzip",
}


@dataclass(frozen=True, slots=True)
class Target:
    url: httpx2.URL

    @classmethod
    def parse(cls, text: str, base: "Target | None" = None) -> "Target":
        text = text.strip()
        try:
            url = base.url.join(text) if base else httpx2.URL(text if "://" in text else f"https://{text}")
            if url.scheme in ("http", "https") and url.host and 0 < (url.port or 1) < 65536:
                return cls(url)
        except (httpx2.InvalidURL, ValueError):
            pass
        raise ToolError(f"{one_line(text, 100)!r} is not an http or https URL.")

    @property
    def host(self) -> str:
        return self.url.raw_host.decode().lower().rstrip(".")

    @property
    def origin(self) -> tuple[str, int]:
        return self.host, self.url.port or (443 if self.url.scheme == "https" else 80)

    @property
    def plainly_private(self) -> bool:
        return is_plainly_private(self.host)


@dataclass(frozen=True, slots=True)
class Page:
    url: str
    status: int
    redirect: str | None = None
    body: bytes = b""
    media_type: str = ""
    charset: str | None = None


async def download(target: Target, *, private: bool) -> Page:
    """`private` allows private addresses."""
    addresses, proxy = await in_thread(_route, target, private)
    failure: Exception | None = None
    # Connect to the very address that was checked, since a second look-up could give another.
    for address in addresses:
        try:
            return await _get(target, address, proxy)
        except (httpx2.ConnectError, httpx2.ConnectTimeout) as error:
            failure = error
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            failure = error
            break
    raise ToolError(f"Can't fetch {target.url}: {one_line(str(failure)) or type(failure).__name__}.")


def _route(target: Target, private: bool) -> tuple[list[str], str | None]:
    """The addresses to try, and the proxy, if the environment names one for a public host."""
    proxy = None if proxy_bypass(target.host) else getproxies().get(target.url.scheme)
    try:
        found = socket.getaddrinfo(*target.origin, type=socket.SOCK_STREAM)
    except (OSError, ValueError) as error:
        # Behind a proxy, often only the proxy can look names up.
        if proxy and "." in target.host and not target.plainly_private:
            return [target.host], proxy
        raise ToolError(f"Can't find the host {target.host}: {error}.") from error
    addresses = list(dict.fromkeys(str(entry[4][0]) for entry in found))
    if all(map(is_public, addresses)):
        return ([target.host], proxy) if proxy else (addresses, None)
    if not private:
        raise ToolError(
            f"{target.host} has a private address. The user can allow it with "
            f"--allow '{host_rule(*target.origin)}'."
        )
    return addresses, None


async def _get(target: Target, address: str, proxy: str | None) -> Page:
    verify = await in_thread(_tls)
    async with httpx2.AsyncHTTPTransport(verify=verify, proxy=proxy, trust_env=False) as transport:
        request = httpx2.Request(
            "GET",
            target.url.copy_with(host=address),
            headers={**_HEADERS, "Host": target.url.netloc.decode()},
            extensions={"timeout": {"connect": _CONNECT_SECONDS}}
            | ({} if proxy else {"sni_hostname": target.host}),
        )
        response = await transport.handle_async_request(request)
        try:
            if response.has_redirect_location:
                return Page(str(target.url), response.status_code, response.headers["location"])
            body = await _body(response)
        finally:
            await response.aclose()
    media_type = response.headers.get("content-type", "").partition(";")[0].strip().lower()
    return Page(str(target.url), response.status_code, None, body, media_type, response.charset_encoding)


async def _body(response: httpx2.Response) -> bytes:
    body = bytearray()
    async for chunk in response.aiter_bytes():  # It unpacks a piece at a time, so the limit bounds memory.
        body += chunk
        if len(body) > MOST_BYTES:
            raise ToolError(f"The page is larger than {MOST_BYTES // MB} MB, which is too large to fetch.")
    return bytes(body)


@cache
def _tls() -> ssl.SSLContext:
    return httpx2.create_ssl_context()
