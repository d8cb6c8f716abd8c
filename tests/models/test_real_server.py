"""Three adapters against the embedded llama.cpp server and its real model."""

import asyncio

import pytest

from tenuto import Agent, Budget, tool
from tenuto.core.errors import ModelError
from tenuto.core.messages import UserMessage
from tenuto.models.registry import make_model
from tests.models.asking import ask

pytestmark = [pytest.mark.local, pytest.mark.timeout(1800)]
three_apis = pytest.mark.parametrize(
    ("provider", "root"), [("llamacpp", "/v1"), ("openai", "/v1"), ("anthropic", "")]
)


@pytest.fixture(scope="module")
def endpoint():
    model = make_model("local", context_window=2048)
    asyncio.run(model.describe(print))
    yield model.engine.endpoint
    model.engine.stop()


def model_at(endpoint, provider, root):
    return make_model(
        f"{provider}:embedded", base_url=endpoint.url + root, api_key=endpoint.key, max_output_tokens=60
    )


@three_apis
def test_a_tool_call_makes_a_full_round_trip(endpoint, provider, root):
    @tool(read_only=True)
    def weather(city: str) -> str:
        """Get the weather in a city."""
        return "31 C"

    agent = Agent(model_at(endpoint, provider, root), tools=[weather], budget=Budget(iterations=6))
    result = agent.run_sync("What is the weather in Rome? Use the tool.")
    assert result.ok, result.error
    assert [message.content for message in result.messages if message.role == "tool"][:1] == ["31 C"]
    assert result.messages[-1].role == "assistant" and result.usage.cache_read_tokens > 0


@three_apis
def test_an_overflow_names_the_window(endpoint, provider, root):
    with pytest.raises(ModelError) as raised:
        ask(model_at(endpoint, provider, root), [UserMessage("word " * 3000)])
    assert (raised.value.kind, raised.value.window) == ("overflow", 2048)
