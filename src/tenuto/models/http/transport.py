"""Sending ready-made bytes through a vendor's SDK, which brings the address and the credentials.

Each function here imports its SDK, so it blocks.
"""

from collections.abc import AsyncIterator, Mapping
from typing import Any, cast

import httpx2

from tenuto.models.config import ModelConfig
from tenuto.models.http.connections import TIMEOUT, Connections
from tenuto.models.http.sse import decode
from tenuto.models.providers import Provider
from tenuto.util.errors import SettingsError
from tenuto.util.secrets import remember

_VARYING = (b"content-length", b"cookie")
_TIMED = {"timeout": TIMEOUT.as_dict()}


class Transport:
    """Plain HTTP, for an API with no SDK."""

    def __init__(self, url: str, key: str | None = None) -> None:
        self.url = url
        self._connections = Connections(url)
        self._http = self._connections.client()
        self._headers = {"content-type": "application/json"}
        if key:
            self._headers["authorization"] = f"Bearer {key}"

    async def send(self, path: str, body: bytes | None, headers: Mapping[str, str]) -> httpx2.Response:
        """POST the body, or GET without one. The response is unread, and can have any status."""
        url = self.url.rstrip("/") + path
        request = self._http.build_request(
            "POST" if body else "GET", url, content=body, headers={**self._headers, **headers}
        )
        return await self._http.send(request, stream=True)

    def chunks(self, response: httpx2.Response) -> AsyncIterator[bytes]:
        return response.aiter_bytes()

    async def aclose(self) -> None:
        """A user's own client is the user's to close."""
        await self._connections.aclose()


class SdkTransport(Transport):
    """The `openai` and `anthropic` SDKs, which share a design."""

    def __init__(self, sdk: Any, plain_client: Any, url: str, settings: ModelConfig) -> None:
        client = settings.client
        if client is not None and not isinstance(client, sdk._base_client.AsyncAPIClient):
            raise wrong_client(client, f"an asynchronous one, such as {sdk.__name__}.{plain_client.__name__}")
        super().__init__(url if client is None else str(client.base_url))
        if client is None:
            client = plain_client(api_key=settings.api_key or "none", base_url=url, http_client=self._http)
        remember(key if isinstance(key := getattr(client, "api_key", None), str) else None)
        self.client, self._sdk = client, sdk
        # The clients for Azure, Bedrock and Vertex move the model from the body to the path.
        self._rewrites_body = type(client) is not plain_client
        self.omitted: dict[str, Any] = {}
        self._has_fixed_key = settings.client is None
        self._addressed: dict[object, tuple[httpx2.URL, list[tuple[bytes, bytes]]]] = {}

    async def send(self, path: str, body: bytes | None, headers: Mapping[str, str]) -> httpx2.Response:
        """The SDK is slow to address a request, so with a fixed key it does only the first of each kind."""
        if body is None or not self._has_fixed_key:
            return await self._through_sdk(path, body, headers)
        kind = (path, *headers.items())
        if kind not in self._addressed:
            response = await self._through_sdk(path, body, headers)
            # From a request that failed, the SDK removes the key.
            if response.is_success:
                fixed = [h for h in response.request.headers.raw if h[0].lower() not in _VARYING]
                self._addressed[kind] = response.request.url, fixed
            return response
        url, fixed = self._addressed[kind]
        request = httpx2.Request(
            "POST", url, content=body, headers=fixed, cookies=self._http.cookies or None, extensions=_TIMED
        )
        try:
            return await self._http.send(request, stream=True)
        except Exception as error:
            # The SDKs, too, take whatever goes wrong here for a fault of the connection.
            raise httpx2.TransportError(str(error)) from error

    async def _through_sdk(
        self, path: str, body: bytes | None, headers: Mapping[str, str]
    ) -> httpx2.Response:
        options = {"max_retries": 0, "timeout": TIMEOUT, "headers": {**self.omitted, **headers}}
        how = {"cast_to": httpx2.Response, "options": options, "stream": True}
        try:
            if body is None:
                response = await self.client.get(path, **how)
            elif self._rewrites_body:
                response = await self.client.post(path, body=decode(body), **how)
            else:
                response = await self.client.post(path, content=body, **how)
        except self._sdk.APIStatusError as error:
            response = error.response
        except self._sdk.APIConnectionError as error:
            raise httpx2.TransportError(str(error)) from error.__cause__
        return cast(httpx2.Response, response)

    def chunks(self, response: httpx2.Response) -> AsyncIterator[bytes]:
        if "amazon.eventstream" in response.headers.get("content-type", ""):
            return self._from_bedrock(response)
        return response.aiter_bytes()

    async def _from_bedrock(self, response: httpx2.Response) -> AsyncIterator[bytes]:
        """Bedrock wraps each event in a binary envelope, which its client can open."""
        async for event in self.client._make_sse_decoder().aiter_bytes(response.aiter_bytes()):
            yield f"data: {event.data}\n\n".encode()


class GeminiTransport(Transport):
    """`google-genai` has no public way to send bytes, so it only addresses and signs each request."""

    def __init__(self, settings: ModelConfig) -> None:
        from google import genai

        client = settings.client or genai.Client(
            vertexai=False, api_key=settings.api_key, http_options={"base_url": settings.base_url}
        )
        if not isinstance(client, genai.Client | genai.client.AsyncClient):
            raise wrong_client(client, "a google.genai.Client")
        # Dropping the client would close its connections.
        self._client, self._api = client, client._api_client
        remember(self._api.api_key)
        super().__init__(str(self._api._http_options.base_url))
        self._http = self._api._http_options.httpx_async_client or self._http

    async def send(self, path: str, body: bytes | None, headers: Mapping[str, str]) -> httpx2.Response:
        api, method = self._api, "post" if body else "get"
        if api.vertexai and path.startswith("models/"):
            path = f"publishers/google/{path}"
        addressed = api._build_request(method, path, {})
        headers = {**addressed.headers, **headers}
        if api.vertexai and (api.project or api.location) and not api.api_key:
            headers["Authorization"] = f"Bearer {await api._async_access_token()}"
            if project := getattr(api._credentials, "quota_project_id", None):
                headers["x-goog-user-project"] = project
        request = self._http.build_request(
            method, addressed.url, content=body, headers=headers, timeout=TIMEOUT
        )
        return await self._http.send(request, stream=True)


def connect(provider: Provider, url: str, settings: ModelConfig) -> Transport:
    if provider.api == "ollama":
        if settings.client is not None:
            raise wrong_client(settings.client, "base_url instead")
        return Transport(url, settings.api_key)
    if provider.api == "gemini":
        return GeminiTransport(settings)
    if provider.api == "anthropic":
        import anthropic

        return SdkTransport(anthropic, anthropic.AsyncAnthropic, url, settings)
    import openai

    transport = SdkTransport(openai, openai.AsyncOpenAI, url, settings)
    if settings.client is None and not settings.api_key:
        transport.omitted["Authorization"] = openai.omit
    if settings.client is None and provider.catalog != "openai":
        # What the SDK read from OPENAI_* variables is not for other vendors to see.
        transport.client.organization = transport.client.project = None
        transport.client._custom_headers = {}
    return transport


def wrong_client(client: object, expected: str) -> SettingsError:
    return SettingsError(f"This provider can't use a {type(client).__name__} as its client. Pass {expected}.")
