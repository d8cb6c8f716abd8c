"""How each API is asked for reasoning, and what else is particular to one of them."""

import pytest

from tenuto.core.errors import ModelError
from tenuto.core.messages import Artifact, UserMessage
from tests.models.asking import answered, ask, describe, model_for
from tests.support.stand_ins import StandIn

TASK = [UserMessage("Hi.")]
ADAPTIVE = {"type": "adaptive", "display": "summarized"}


def gemini_thinking(**config):
    return {
        "generationConfig": {"maxOutputTokens": 4000, "thinkingConfig": {**config, "includeThoughts": True}}
    }


@pytest.mark.parametrize(
    ("api", "model", "effort", "expected"),
    [
        ("chat", "openai-chat:test", "high", {"reasoning_effort": "high"}),
        ("chat", "openrouter:test", "high", {"reasoning": {"effort": "high"}}),
        ("responses", None, "low", {"reasoning": {"effort": "low", "summary": "auto"}}),
        ("anthropic", None, None, {"thinking": ADAPTIVE, "output_config": None}),
        ("anthropic", None, "none", {"thinking": ADAPTIVE, "output_config": {"effort": "low"}}),
        ("anthropic", None, "MAX", {"output_config": {"effort": "max"}}),
        ("anthropic", "anthropic:claude-opus-4-7", None, {"thinking": None}),
        ("anthropic", "anthropic:claude-opus-4-6", "low", {"thinking": {"type": "adaptive"}}),
        (
            "anthropic",
            "anthropic:claude-sonnet-4-20250514",
            "high",
            {"thinking": {"type": "enabled", "budget_tokens": 3000}},
        ),
        ("gemini", None, "medium", gemini_thinking(thinkingLevel="MEDIUM")),
        ("gemini", "gemini:gemini-2.5-pro", "none", gemini_thinking(thinkingBudget=2048)),
        ("ollama", None, "none", {"think": False}),
        ("ollama", "ollama:gpt-oss:20b", "medium", {"think": "medium"}),
    ],
)
def test_the_effort_is_sent_in_the_form_that_the_model_takes(api, model, effort, expected):
    with StandIn(api, ["Hi."], model=model, strict=False) as server:
        ask(model_for(server), TASK, reasoning=effort)
    assert {key: server.requests[0].get(key) for key in expected} == expected


@pytest.mark.parametrize("api", ["anthropic", "gemini", "ollama"])
def test_an_effort_that_cannot_be_translated_is_refused(api):
    with StandIn(api, ["Hi."]) as server, pytest.raises(ModelError, match="Use one of none"):
        ask(model_for(server), TASK, reasoning="hihg")


@pytest.mark.parametrize(
    ("name", "binds"),
    [
        ("claude-fable-5-1", True),
        ("us.anthropic.claude-haiku-5-5-v1:0", True),
        ("claude-opus-6", True),
        ("claude-opus-5", False),
        ("claude-sonnet-5-20260601", False),
        ("claude-3-5-sonnet", False),
    ],
)
def test_the_name_says_whether_claude_binds_its_reasoning(name, binds):
    with StandIn("anthropic", [], model=f"anthropic:{name}") as server:
        assert describe(model_for(server)).binds_reasoning == binds


def test_summaries_are_no_longer_asked_for_once_refused():
    message = "Your organization must be verified to generate reasoning summaries."
    with StandIn("responses", [{"status": 400, "body": {"error": {"message": message}}}, "Hi."]) as server:
        model = model_for(server)
        with pytest.raises(ModelError) as raised:
            ask(model, TASK, reasoning="high")
        ask(model, TASK, reasoning="high")
    assert raised.value.kind == "passing" and server.requests[1]["reasoning"] == {"effort": "high"}


def test_reasoning_that_the_responses_api_could_not_read_back_takes_its_items_with_it():
    message = {"type": "message", "id": "msg_1_reasoned", "content": [{"type": "output_text", "text": "Hi."}]}
    body = {"status": "completed", "output": [{"type": "reasoning", "id": "rs_1", "summary": []}, message]}
    with StandIn("responses", [{"status": 200, "body": body}, "Ok."]) as server:
        model = model_for(server)
        ask(model, [*TASK, *answered(ask(model, TASK)), *TASK])
    assert server.history()[1] == {"type": "message", "role": "assistant", "content": "Hi."}


def gemini_reply(reason, *parts):
    return {"candidates": [{"content": {"parts": parts}, "finishReason": reason}]}


@pytest.mark.parametrize(
    ("api", "body"),
    [
        ("gemini", gemini_reply("STOP", {"inlineData": {"mimeType": "image/png", "data": "cG5n"}})),
        ("responses", {"output": [{"type": "image_generation_call", "result": "cG5n"}]}),
    ],
)
def test_a_generated_file_is_an_artifact(api, body):
    with StandIn(api, [{"status": 200, "body": body}]) as server:
        model = model_for(server)
        reply = ask(model, TASK)
        ask(model, [*TASK, *answered(reply), *TASK])
    assert reply.message.artifacts == (Artifact(b"png", "image/png"),)


@pytest.mark.parametrize(
    ("api", "body"),
    [
        ("gemini", gemini_reply("SAFETY")),
        ("gemini", {"promptFeedback": {"blockReason": "OTHER"}}),
        ("anthropic", {"type": "message", "content": [], "stop_reason": "refusal"}),
        (
            "responses",
            {"status": "incomplete", "incomplete_details": {"reason": "content_filter"}, "output": []},
        ),
        ("chat", {"choices": [{"message": {}, "finish_reason": "content_filter"}]}),
    ],
)
def test_a_filter_is_a_refusal(api, body):
    with StandIn(api, [{"status": 200, "body": body}]) as server:
        assert ask(model_for(server), TASK).finish == "refusal"


def test_a_malformed_gemini_call_is_a_passing_fault():
    script = [{"status": 200, "body": gemini_reply("MALFORMED_FUNCTION_CALL")}]
    with StandIn("gemini", script) as server, pytest.raises(ModelError, match="MALFORMED") as raised:
        ask(model_for(server), TASK)
    assert (raised.value.kind, raised.value.billed) == ("passing", True)
