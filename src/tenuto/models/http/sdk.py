"""Sending through a vendor's SDK client, which brings the address and the credentials."""

import inspect
from collections.abc import Mapping
from typing import Any

import httpx2

from tenuto.models.base.body import Body
from tenuto.models.http.aws_events import as_server_sent_events
from tenuto.models.http.httpx_client import TIMEOUT, HttpxClient, as_response, send_with
from tenuto.models.http.response import Response, TransportError
from tenuto.models.http.sse import decode
from tenuto.models.http.transport import Transport, proxy_for
from tenuto.models.providers import Provider
from tenuto.util.errors import SettingsError
from tenuto.util.secrets import remember


def through_client(provider: Provider, client: Any) -> Transport:
    """Blocking, since it imports the SDK."""
    if provider.api == "ollama":
        raise _wrong_client(client, "base_url instead")
    if provider.api == "gemini":
        return _GeminiTransport(client)
    if provider.api == "anthropic":
        import anthropic

        return SdkTransport(anthropic, anthropic.AsyncAnthropic, client)
    import openai

    return SdkTransport(openai, openai.AsyncOpenAI, client)


class SdkTransport(Transport):
    """The `openai` and `anthropic` SDKs, which share a design."""

    def __init__(self, sdk: Any, plain_client: type, client: Any) -> None:
        from_sdk = any(kind.__module__.startswith(f"{sdk.__name__}.") for kind in type(client).__mro__)
        if not (from_sdk and inspect.iscoroutinefunction(getattr(client, "post", None))):
            raise _wrong_client(
                client, f"an asynchronous one, such as {sdk.__name__}.{plain_client.__name__}"
            )
        url = str(client.base_url)
        super().__init__(url, client=HttpxClient(url, proxy_for(url)))
        remember(key if isinstance(key := getattr(client, "api_key", None), str) else None)
        self._vendor, self._sdk = client, sdk
        # The clients for Azure, Bedrock and Vertex move the model from the body to the path.
        self._rewrites_body = type(client) is not plain_client

    async def send(self, path: str, body: Body, headers: Mapping[str, str]) -> Response:
        options = {"max_retries": 0, "timeout": TIMEOUT, "headers": headers}
        how = {"cast_to": httpx2.Response, "options": options, "stream": True}
        try:
            if not body:
                response = await self._vendor.get(path, **how)
            elif self._rewrites_body:
                response = await self._vendor.post(path, body=decode(b"".join(body)), **how)
            else:
                response = await self._vendor.post(path, content=b"".join(body), **how)
        except self._sdk.APIStatusError as error:
            response = error.response
        except self._sdk.APIConnectionError as error:
            raise TransportError(str(error)) from error.__cause__
        is_wrapped = "amazon.eventstream" in response.headers.get("content-type", "")
        return as_response(response, as_server_sent_events(response.aiter_bytes()) if is_wrapped else None)


class _GeminiTransport(Transport):
    """`google-genai` has no public way to send bytes or to read a client's address and credentials."""

    def __init__(self, client: Any) -> None:
        from google import genai

        if not isinstance(client, genai.Client | genai.client.AsyncClient):
            raise _wrong_client(client, "a google.genai.Client")
        # Dropping the client would close its connections.
        self._vendor, self._api = client, client._api_client
        remember(self._api.api_key)
        url = str(self._api._http_options.base_url)
        super().__init__(url, client=(own := HttpxClient(url, proxy_for(url))))
        self._http = self._api._http_options.httpx_async_client or own.http

    async def send(self, path: str, body: Body, headers: Mapping[str, str]) -> Response:
        api, method = self._api, "post" if body else "get"
        if api.vertexai and path.startswith("models/"):
            path = f"publishers/google/{path}"
        addressed = api._build_request(method, path, {})
        sent = httpx2.Headers(addressed.headers)
        if api.vertexai and (api.project or api.location) and not api.api_key:
            sent["Authorization"] = f"Bearer {await api._async_access_token()}"
            if project := getattr(api._credentials, "quota_project_id", None):
                sent["x-goog-user-project"] = project
        sent.update(headers)
        return await send_with(self._http, addressed.url, body, sent)


def _wrong_client(client: object, expected: str) -> SettingsError:
    return SettingsError(f"This provider can't use a {type(client).__name__} as its client. Pass {expected}.")
