"""How each API is asked for reasoning, and what else is particular to one of them."""

import pytest

from tenuto.core.errors import ModelError
from tenuto.core.messages import Artifact, AssistantMessage, UserMessage
from tests.models.asking import answered, ask, ask_until_accepted, describe, model_for, refusal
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
        ("anthropic", "anthropic:claude-opus-4-6", "xhigh", {"output_config": {"effort": "high"}}),
        ("gemini", "gemini:gemini-3.8-flash", "minimal", gemini_thinking(thinkingLevel="LOW")),
        ("gemini", "gemini:gemini-4-neon", "max", gemini_thinking(thinkingLevel="XHIGH")),
        ("gemini", None, None, gemini_thinking()),
        ("chat", "mistral:mistral-medium-3-5", "low", {"reasoning_effort": "high"}),
        ("chat", "groq:openai/gpt-oss-120b", "max", {"reasoning_effort": "high"}),
        ("chat", "xai:grok-4.5", "none", {"reasoning_effort": "low"}),
        (
            "chat",
            "deepseek:deepseek-v4-pro",
            "none",
            {"reasoning_effort": None, "thinking": {"type": "disabled"}},
        ),
        ("chat", "openai-chat:gpt-5.6-sol", None, {"reasoning_effort": "none"}),
        ("responses", "openai:gpt-4o", "high", {"reasoning": None}),
        ("chat", "openrouter:openai/gpt-6.1-sol", "none", {"reasoning": {"effort": "low"}}),
        ("chat", "openrouter:openai/gpt-6-astra", "none", {"reasoning": {"effort": "low"}}),
        ("chat", "openrouter:openai/gpt-6-sol", "none", {"reasoning": {"effort": "none"}}),
        ("chat", "openrouter:openai/gpt-5.1-codex-max", "xhigh", {"reasoning": {"effort": "xhigh"}}),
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


@pytest.mark.parametrize(
    ("message", "sent"),
    [
        (
            "This model does not support effort level 'xhigh'. Supported levels: low, medium.",
            ["xhigh", "medium"],
        ),
        ("This model does not support `reasoning_effort` value 'xhigh'", ["xhigh", "high"]),
        ("Unrecognized request argument supplied: reasoning_effort", ["xhigh", None]),
    ],
)
def test_a_refused_effort_steps_to_the_nearest_with_a_warning(message, sent):
    with StandIn("chat", [refusal(message, code=None), "Hi."]) as server:
        reply = ask_until_accepted(model_for(server), TASK, reasoning="xhigh")
    assert [body.get("reasoning_effort") for body in server.requests] == sent and "'xhigh'" in reply.warnings[
        0
    ]


def test_a_reply_without_reasoning_goes_back_to_deepseek_with_some():
    with StandIn("chat", ["Hi."], model="deepseek:deepseek-v4-pro") as server:
        ask(model_for(server), [*TASK, AssistantMessage(content="Hello."), *TASK])
    replies = [one for one in server.requests[0]["messages"] if one["role"] == "assistant"]
    assert [one["reasoning_content"] for one in replies] == [" "]


def test_an_ollama_model_that_cannot_think_goes_on_without():
    with StandIn("ollama", ["Hi."], model="ollama:llama3.2") as server:
        assert (
            "none is asked for" in ask_until_accepted(model_for(server), TASK, reasoning="high").warnings[0]
        )


def test_a_gpt_that_cannot_reason_beside_tools_on_chat_points_to_responses():
    cannot = refusal("Unsupported value: 'reasoning_effort' does not support 'none' with this model.")
    with StandIn("chat", ["Hi.", cannot], model="openai-chat:gpt-6-astra") as server:
        model = model_for(server)
        assert "use openai:gpt-6-astra" in ask(model, TASK, reasoning="high").warnings[0]
        with pytest.raises(ModelError, match="Use openai:gpt-6-astra"):
            ask(model, TASK)


def test_claude_binds_its_reasoning_behind_a_gateway_too():
    with StandIn("chat", [], model="openrouter:anthropic/claude-sonnet-5.5") as server:
        assert describe(model_for(server)).binds_reasoning


@pytest.mark.parametrize(
    ("api", "body", "reason"),
    [
        (
            "anthropic",
            {
                "content": [],
                "stop_reason": "refusal",
                "stop_details": {"category": "cyber", "explanation": "No."},
            },
            "cyber: No.",
        ),
        ("gemini", gemini_reply("RECITATION"), "RECITATION"),
    ],
)
def test_a_refusal_keeps_its_reason(api, body, reason):
    with StandIn(api, [{"status": 200, "body": body}]) as server:
        assert ask(model_for(server), TASK).refusal == reason


def test_mistrals_thinking_goes_back_in_parts_until_that_is_refused():
    parts = [
        {"type": "thinking", "thinking": [{"type": "text", "text": "Hmm."}]},
        {"type": "text", "text": "Hi."},
    ]
    first = {"status": 200, "body": {"choices": [{"message": {"content": parts}}]}}
    script = [first, refusal("Reasoning input is not enabled for this model"), "Ok."]
    with StandIn("chat", script, model="mistral:magistral-medium") as server:
        model = model_for(server)
        ask_until_accepted(model, [*TASK, *answered(ask(model, TASK)), *TASK])
    assert [server.history(n)[2]["content"] for n in (1, 2)] == [parts, "Hi."]


def test_a_commentary_and_an_answer_are_separate_paragraphs():
    output = [
        {"type": "message", "content": [{"type": "output_text", "text": text}]} for text in ("Hm.", "Six.")
    ]
    with StandIn("responses", [{"status": 200, "body": {"output": output}}]) as server:
        assert ask(model_for(server), TASK).message.content == "Hm.\n\nSix."
