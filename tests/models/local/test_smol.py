"""Calls that the embedded model writes without their tags."""

import pytest

from tenuto import Agent, tool
from tenuto.models.config import ModelConfig
from tenuto.models.local.smol import SmolChat
from tenuto.models.providers import PROVIDERS
from tests.support.chat_server import ChatServer

BARE = '{"name": "double", "arguments": {"number": 21}}'


@tool(read_only=True)
def double(number: int) -> int:
    """Double a number."""
    return 2 * number


def run(replies, **options):
    with ChatServer(replies) as server:
        settings = ModelConfig(base_url=server.url, context_window=8000)
        model = SmolChat(PROVIDERS["llamacpp"], "smol", settings)
        return Agent(model, tools=[double], **options).run_sync("Double 21."), server.requests


@pytest.mark.parametrize("stream", [True, False])
def test_a_reply_that_is_only_a_call_is_run(stream):
    result, requests = run([f"\n{BARE}\n", "It is 42."], stream=stream)
    *_, reply, output = requests[1]["messages"]
    assert (result.answer, output["content"]) == ("It is 42.", "42")
    assert not reply.get("content")


@pytest.mark.parametrize(
    "text", [f"I ran this:\n{BARE}", BARE.replace("double", "Ada"), '{"name": "double"}', "42", "[" * 5]
)
def test_any_other_reply_is_the_answer(text):
    result, requests = run([text])
    assert (result.answer, len(requests)) == (text, 1)
