"""A user's own SDK client, for Azure, Bedrock or Vertex, pointed at a stand-in."""

import base64
import json
import struct
import zlib

import pytest

from tenuto.core.messages import UserMessage
from tenuto.models.registry import make_model
from tenuto.util.errors import SettingsError
from tests.models.asking import NOTICE, answered, ask, closing, describe, request
from tests.support.stand_ins import KEY, StandIn, calls

pytestmark = pytest.mark.slow
TASK = UserMessage("Add.")
SCRIPT = [calls(("add", {"a": 1})), "Two."]


def round_trip(server, client):
    async def go():
        first = await model.stream(request([TASK], notice=NOTICE), lambda *_: None)
        return await model.complete(request([TASK, *answered(first)], past_notices={1: NOTICE}))

    model = make_model(server.model, client=client)
    assert closing(model, go()).message.content == "Two."


@pytest.mark.parametrize(
    ("api", "path"),
    [("chat", "/openai/deployments/test/chat/completions"), ("responses", "/openai/responses")],
)
def test_azure(api, path):
    from openai import AsyncAzureOpenAI

    with StandIn(api, SCRIPT) as server:
        client = AsyncAzureOpenAI(azure_endpoint=server.root, api_key=KEY, api_version="2026-01-01")
        round_trip(server, client)
    assert server.paths == [f"{path}?api-version=2026-01-01"] * 2
    assert not client.is_closed()


def test_claude_on_vertex():
    from anthropic import AsyncAnthropicVertex

    with StandIn("anthropic", SCRIPT) as server:
        round_trip(
            server, AsyncAnthropicVertex(region="r", project_id="p", access_token=KEY, base_url=server.root)
        )
    assert server.paths[0].endswith("/models/claude-opus-5-5:streamRawPredict")
    assert "model" not in server.requests[0] and "anthropic_version" in server.requests[0]


def test_gemini_on_vertex():
    from google import genai
    from google.oauth2.credentials import Credentials

    with StandIn("gemini", SCRIPT) as server:
        where = {"project": "p", "location": "r", "http_options": {"base_url": server.root}}
        round_trip(server, genai.Client(vertexai=True, credentials=Credentials(KEY), **where))
    assert "/projects/p/locations/r/publishers/google/models/gemini-3.5-flash:" in server.paths[0]


def bedrock_envelope(event):
    fields = {b":event-type": b"chunk", b":message-type": b"event", b":content-type": b"application/json"}
    headers = b"".join(bytes([len(k)]) + k + struct.pack(">BH", 7, len(v)) + v for k, v in fields.items())
    payload = json.dumps({"bytes": base64.b64encode(json.dumps(event).encode()).decode()}).encode()
    data = struct.pack(">II", 16 + len(headers) + len(payload), len(headers))
    data += struct.pack(">I", zlib.crc32(data)) + headers + payload
    return data + struct.pack(">I", zlib.crc32(data))


def test_claude_on_bedrock():
    pytest.importorskip("botocore")
    from anthropic import AsyncAnthropicBedrock

    events = [
        {"type": "message_start", "message": {"usage": {"input_tokens": 9}}},
        {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": "Two."}},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}},
        {"type": "message_stop"},
    ]
    headers = {"content-type": "application/vnd.amazon.eventstream"}
    script = [{"status": 200, "body": [bedrock_envelope(event) for event in events], "headers": headers}]
    with StandIn("anthropic", script, model="anthropic:us.anthropic.claude-opus-5-5") as server:
        client = AsyncAnthropicBedrock(api_key=KEY, aws_region="us-east-1", base_url=server.root)
        reply = ask(make_model(server.model, client=client), [TASK])
    assert (reply.message.content, reply.usage.input_tokens) == ("Two.", 9)
    assert server.paths == ["/model/us.anthropic.claude-opus-5-5/invoke-with-response-stream"]


@pytest.mark.parametrize("name", ["openai:x", "anthropic:x", "gemini:x", "ollama:x"])
def test_the_wrong_kind_of_client_is_refused(name):
    from openai import OpenAI

    with pytest.raises(SettingsError, match="Pass "):
        describe(make_model(name, client=OpenAI(api_key=KEY)))
