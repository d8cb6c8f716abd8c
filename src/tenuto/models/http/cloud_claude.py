"""Claude on Bedrock and on Vertex AI. Both take Anthropic's request, with the model moved to the path."""

from collections.abc import Awaitable, Callable, Mapping
from datetime import UTC, datetime
from urllib.parse import quote

import msgspec

from tenuto.models.base.body import Body, encode, merged_headers
from tenuto.models.http.aws_events import as_server_sent_events
from tenuto.models.http.aws_signature import Keys, signed_headers
from tenuto.models.http.response import Response
from tenuto.models.http.transport import Transport
from tenuto.models.providers import ANTHROPIC_VERSION


class VertexClaude(Transport):
    async def send(self, path: str, body: Body, headers: Mapping[str, str]) -> Response:
        fields, model, streams = _opened(body)
        path = f"models/{quote(model, safe='@')}:{'streamRawPredict' if streams else 'rawPredict'}"
        return await super().send(path, [encode(fields)], headers)


class BedrockClaude(Transport):
    def __init__(
        self, url: str, headers: Mapping[str, str], region: str, keys: Callable[[], Awaitable[Keys]] | None
    ) -> None:
        """Without `keys`, `headers` holds a bearer token."""
        super().__init__(url)
        self._given, self._region, self._keys = headers, region, keys

    async def send(self, path: str, body: Body, headers: Mapping[str, str]) -> Response:
        fields, model, streams = _opened(body)
        fields.pop("stream", None)
        headers = merged_headers(self._given, headers)
        # Bedrock reads these two from the body.
        if betas := headers.pop("anthropic-beta", "").replace(",", " ").split():
            own = msgspec.json.decode(encode(fields.get("anthropic_beta", [])), type=list[str])
            fields["anthropic_beta"] = list(dict.fromkeys([*own, *betas]))
        if profile := headers.pop("anthropic-user-profile-id", None):
            fields.setdefault("user_profile_id", profile)
        path = f"model/{quote(model, safe=':')}/{'invoke-with-response-stream' if streams else 'invoke'}"
        data = encode(fields)
        if self._keys:
            root, mark, query = self.url.partition("?")
            url = f"{root.rstrip('/')}/{path}{mark}{query}"
            headers |= signed_headers(await self._keys(), self._region, url, data, datetime.now(UTC))
        response = await super().send(path, [data], headers)
        if "amazon.eventstream" in response.headers.get("content-type", ""):
            response.chunks = as_server_sent_events(response.chunks)
        return response


def _opened(body: Body) -> tuple[dict[str, object], str, bool]:
    """The request's fields, whose values stay encoded; its model; and whether it asks for a stream."""
    fields = msgspec.json.decode(b"".join(body), type=dict[str, msgspec.Raw])
    model = msgspec.json.decode(fields.pop("model"), type=str)
    return {"anthropic_version": ANTHROPIC_VERSION, **fields}, model, bytes(fields["stream"]) == b"true"
