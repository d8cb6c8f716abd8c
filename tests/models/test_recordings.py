"""Real providers' recorded replies, served from loopback. The expected values come from the recordings."""

import gzip
import json
from functools import cache

import pytest

from tenuto.core.messages import UserMessage
from tests.models.asking import answered, ask, model_for
from tests.support.shared import shared_file
from tests.support.stand_ins import StandIn

SIGNATURES = ("signature", "thoughtSignature", "thought_signature", "encrypted_content", "data")


@cache
def recordings():
    with gzip.open(shared_file("recordings/recordings.jsonl.gz")) as lines:
        return [json.loads(line) for line in lines]


def values(document, *keys):
    if isinstance(document, dict):
        for key, value in document.items():
            if key in keys and value:
                yield value
            if key != "provider_metadata":
                yield from values(value, *keys)
    elif isinstance(document, list):
        for item in document:
            yield from values(item, *keys)


def frames(body):
    if body.lstrip().startswith("{"):
        return [json.loads(body)]
    return [json.loads(line[5:]) for line in body.split("\n") if line.startswith("data:") and "{" in line]


def reported_tokens(api, body):
    """Input and total, by way of the provider's own total where it gives one."""
    usage = {}
    for found in values(frames(body), "usage", "usageMetadata"):
        usage |= found
    if api == "anthropic":
        given = sum(usage.get(f"{kind}input_tokens", 0) for kind in ("", "cache_read_", "cache_creation_"))
        return given, given + usage["output_tokens"]
    given = next(values([usage], "prompt_tokens", "input_tokens", "promptTokenCount"), None)
    return given and (given, usage.get("total_tokens") or usage["totalTokenCount"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("api", "how_many"), [("chat", 67), ("responses", 10), ("anthropic", 8), ("gemini", 13)]
)
def test_each_recording_gives_its_calls_and_usage_and_gets_its_signatures_back(api, how_many):
    chosen, signed, script = [one for one in recordings() if one["api"] == api], 0, []
    assert len(chosen) == how_many
    with StandIn(api, lambda body: script.pop(0), strict=False) as server:
        model = model_for(server)
        for recording in chosen:
            name, history = recording["name"], [UserMessage("Go.")]
            for number, exchange in enumerate(recording["exchanges"]):
                headers = {"content-type": exchange["content_type"]}
                script.append({"status": exchange["status"], "body": exchange["body"], "headers": headers})
                deltas = []
                reply = ask(model, history, stream=recording["stream"], deltas=deltas)
                usage = reply.usage and (reply.usage.input_tokens, reply.usage.total_tokens)
                assert usage == reported_tokens(api, exchange["body"]), name
                if recording["stream"]:
                    assert (
                        "".join(text for kind, text in deltas if kind == "text") == reply.message.content
                    ), name
                if number == 0:
                    made = [
                        {"name": call.name, "arguments": call.arguments} for call in reply.message.tool_calls
                    ]
                    assert made == recording["first_calls"], name
                else:
                    signed += check_signatures(api, recording, number, server.history())
                history += answered(reply)
            assert reply.message.content and reply.finish == "stop", name
    assert signed


def check_signatures(api, recording, number, sent):
    """What the real service accepted back, and what it issued last, must be in our request."""
    ours = set(values(sent, *SIGNATURES))
    accepted = set(values(recording["exchanges"][number]["request"], *SIGNATURES))
    issued = frames(recording["exchanges"][number - 1]["body"])
    if api == "responses":
        issued = [frame for frame in issued if frame.get("type", ".done").endswith(".done")]
    else:
        assert accepted <= ours, recording["name"]
    wanted = set(values(issued, *SIGNATURES))
    assert wanted <= ours, recording["name"]
    return len(wanted)
