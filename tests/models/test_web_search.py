"""The provider's own web search, through the real loop."""

import pytest

from tenuto import Agent, Budget, tool
from tenuto.core.messages import UserMessage
from tenuto.models.registry import make_model
from tenuto.util.errors import SettingsError
from tests.models.asking import NOTICE, answered, ask, model_for
from tests.support.stand_ins import StandIn, calls
from tests.support.stand_ins.common import PAGE

FOUND = {"search": "tides", "text": "At six."}
PAUSED = {"search": "tides", "finish": "paused"}
FEES = {"anthropic": 0.01, "responses": 0.01, "gemini": 0.014}


@tool(read_only=True)
def note(n: int) -> str:
    """Take a note."""
    return "Noted."


def run(server, **options):
    return Agent(server.model, tools=[note], web_search=True, **server.settings, **options).run_sync("When?")


@pytest.mark.parametrize("api", FEES)
@pytest.mark.parametrize("stream", [True, False])
def test_a_search_goes_back_whole_shows_its_sources_and_is_paid_for(api, stream):
    step = calls(("note", {"n": 1}))
    with StandIn(api, [{**FOUND, **step}, FOUND]) as server:
        result = run(server, stream=stream)
    with StandIn(api, [{"text": "At six.", **step}, "At six."]) as plain:
        unsearched = run(plain, stream=stream)
    assert result.answer == f"At six.\n\nSources:\n- {PAGE['title']}: {PAGE['url']}"
    assert (
        server.refusals == []
        and "'tides'" in str(server.history())
        and "Sources" not in str(server.history())
    )
    assert "search" in str(server.requests[0]["tools"][-1]).lower()
    assert result.cost_usd - unsearched.cost_usd == pytest.approx(2 * FEES[api])


def test_a_paused_turn_goes_on_from_its_own_last_block():
    with StandIn(
        "anthropic", [PAUSED, PAUSED, {"text": "At six.", **calls(("note", {"n": 1}))}, "Six."]
    ) as server:
        result = run(server)
    assert (result.answer, server.refusals) == ("Six.", [])
    assert [message["role"][0] for message in server.history()] == list("uaaau")


@pytest.mark.parametrize(
    "after", [{"notice": NOTICE, "text_only": True}, {"said": [UserMessage("Never mind.")]}]
)
def test_a_paused_turn_that_is_not_continued_leaves_no_open_search(after):
    with StandIn("anthropic", [PAUSED, "Ok."]) as server:
        model, history = model_for(server), [UserMessage("When?")]
        history += answered(ask(model, history, web_search=True)) + after.pop("said", [])
        assert ask(model, history, web_search=True, **after).message.content == "Ok."


def test_the_fees_stop_a_run_at_its_cost_cap():
    script = [{**FOUND, **calls(("note", {"n": n}))} for n in range(60)]
    with StandIn("responses", script) as server:
        result = run(server, budget=Budget(cost_usd=0.4))
    assert result.stop_reason == "cost_capped" and 0.03 < result.cost_usd <= 0.4


@pytest.mark.parametrize(("api", "field"), [("anthropic", "max_uses"), ("responses", "max_tool_calls")])
def test_the_provider_is_told_how_many_searches_it_may_make(api, field):
    with StandIn(api, [FOUND]) as server:
        ask(model_for(server), [UserMessage("When?")], web_search=True, max_searches=2)
    assert f"'{field}': 2" in str(server.requests[0])


def test_a_typed_answer_stays_json_and_its_sources_are_told_beside_it():
    with StandIn("responses", [{"search": "tides", "text": "6"}]) as server:
        reply = ask(
            model_for(server), [UserMessage("When?")], web_search=True, output_schema={"type": "integer"}
        )
    assert reply.message.content == "6" and PAGE["url"] in reply.warnings[0]


@pytest.mark.parametrize(
    "name", ["ollama:x", "openai-chat:x", "groq:x", "gemini:gemini-2.5-pro", "bedrock:claude"]
)
def test_elsewhere_it_is_refused_with_a_pointer_to_mcp(name):
    with pytest.raises(SettingsError, match="MCP"):
        Agent(make_model(name, api_key="k"), web_search=True)


def test_openais_models_on_chat_are_pointed_to_responses():
    with pytest.raises(SettingsError, match=r"Use openai:gpt-5\.4"):
        Agent("openai-chat:gpt-5.4", api_key="k", web_search=True)
