"""A refusal is retried only while another attempt can end differently."""

import asyncio
import json

import pytest

from tenuto.core.errors import ModelError
from tenuto.core.messages import AssistantMessage, ToolCall, ToolResult, UserMessage
from tenuto.models.http import receiving
from tests.models.asking import answered, ask, ask_until_accepted, closing, model_for, refusal, request
from tests.models.base.test_faults import error
from tests.support.stand_ins import StandIn

TASK = [UserMessage("Hi.")]
AFTER_A_CALL = [*TASK, AssistantMessage("", (ToolCall("c", "add", {}),)), ToolResult("1", "c", "add")]


def outcomes(server, times, history=TASK, **fields):
    model, memo, found = model_for(server), {}, []
    for _ in range(times):
        try:
            found.append(ask(model, history, memo=memo, **fields).message.content)
        except ModelError as raised:
            found.append(raised.kind)
    return found


@pytest.mark.parametrize(
    ("refused", "message"),
    [
        (
            lambda body: "max_tokens" in body,
            "'max_tokens' is not supported. Use 'max_completion_tokens' instead.",
        ),
        (lambda body: "stream_options" in body, "Unrecognized request argument supplied: stream_options"),
        (
            lambda body: "reasoning_content" not in str(body),
            "The `reasoning_content` in the thinking mode must be passed back to the API.",
        ),
    ],
)
def test_a_compatible_servers_dialect_is_learnt_from_its_refusal(refused, message):
    def script(body):
        return {"status": 400, "body": error(message)} if refused(body) else "Ok."

    with StandIn("chat", script) as server:
        assert outcomes(server, 2, AFTER_A_CALL) == ["passing", "Ok."]


@pytest.mark.parametrize(
    ("api", "message"),
    [
        ("anthropic", "context_management: Extra inputs are not permitted"),
        ("responses", "You must be verified to generate reasoning summaries."),
        ("chat", "stream_options is not supported"),
    ],
)
def test_a_refusal_that_outlasts_its_cure_is_not_waited_out(api, message):
    with StandIn(api, lambda body: {"status": 400, "body": error(message)}) as server:
        first, second = outcomes(server, 2, reasoning="high", clear_results=True)
    assert first == "passing" and second in ("permanent", "settings")


@pytest.mark.parametrize(
    ("api", "status", "body"),
    [
        ("chat", 400, error("Failed to call a function", code="tool_use_failed")),
        ("gemini", 200, {"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]}),
    ],
)
def test_a_model_that_keeps_writing_broken_calls_is_not_waited_out(api, status, body):
    with StandIn(api, lambda _: {"status": status, "body": body}) as server:
        assert outcomes(server, 5) == ["passing"] * 4 + ["permanent"]


def test_a_window_that_fills_before_any_answer_is_an_overflow():
    body = {"type": "message", "content": [], "stop_reason": "model_context_window_exceeded"}
    with StandIn("anthropic", [{"status": 200, "body": body}]) as server:
        assert outcomes(server, 1) == ["overflow"]


def test_streamed_text_is_kept_when_the_responses_api_lists_no_item_for_it():
    frames = [
        {"type": "response.output_text.delta", "delta": "Half"},
        {"type": "response.incomplete", "response": {"output": []}},
    ]
    body = "".join(f"data: {json.dumps(frame)}\n\n" for frame in frames)
    with StandIn("responses", [{"status": 200, "body": body}]) as server:
        assert outcomes(server, 1) == ["Half"]


@pytest.mark.parametrize(
    ("api", "model", "field", "message"),
    [
        ("chat", None, "reasoning_content", "'messages.2' : property 'reasoning_content' is unsupported"),
        (
            "chat",
            None,
            "reasoning_content",
            "{'loc': ['body', 'messages', 2, 'reasoning_content']} Extra inputs",
        ),
        ("chat", "openai-chat:gpt-4o", "prompt_cache_key", "Unrecognized request argument: prompt_cache_key"),
        ("chat", "openrouter:anthropic/claude-sonnet-5.5", "cache_control", "Unknown field cache_control"),
        (
            "responses",
            None,
            "prompt_cache_breakpoint",
            "Unknown parameter: 'input[0].prompt_cache_breakpoint'.",
        ),
        ("responses", None, "include", "Unsupported parameter: 'include'"),
        ("anthropic", None, "eager_input_streaming", "tools.0.custom.eager_input_streaming: Extra inputs"),
        (
            "gemini",
            None,
            "includeThoughts",
            "Thinking_config.include_thoughts is only enabled with thinking.",
        ),
    ],
)
def test_a_refused_field_is_dropped_and_stays_dropped(api, model, field, message):
    with StandIn(api, ["Hi."], model=model, strict=False) as server:
        model, fields = model_for(server), {"memo": {}, "conversation": "c"}
        history = [*TASK, *answered(ask(model, TASK, **fields)), *TASK]
        server.script = lambda body: refusal(message) if f"'{field}'" in str(body) else "Ok."
        assert ask_until_accepted(model, history, **fields).message.content == "Ok."
        ask(model, history, **fields)
    assert len(server.requests) == 4


def test_kimi_sees_its_calls_under_ids_of_its_own_form():
    history = [
        *TASK,
        AssistantMessage("", (ToolCall("call00001", "add", {}),)),
        ToolResult("1", "call00001", "add"),
    ]
    with StandIn("chat", ["Ok."], model="vllm:moonshotai/Kimi-K2") as server:
        ask(model_for(server), history)
    assert str(server.history()).count("functions.add:0") == 2


def test_the_server_masks_neither_a_skill_nor_a_batch_that_is_still_unread():
    made = tuple(ToolCall(f"c{n}", "add", {}) for n in range(20))
    history = [*TASK, AssistantMessage("", made), *(ToolResult("1", call.id, "add") for call in made)]
    with StandIn("anthropic", ["Ok."]) as server:
        ask(model_for(server), history, clear_results=True, text_only=True, keep_cache=True)
    edit = server.requests[0]["context_management"]["edits"][0]
    assert (edit["keep"]["value"], edit["exclude_tools"]) == (20, ["read_skill"])
    assert "tool_choice" not in server.requests[0]


def test_silence_inside_claudes_call_is_reported_as_a_sign_of_life(monkeypatch):
    def listener(kind, text):
        if pings.append(kind) or len(pings) == 50:
            heard.set()

    async def go():
        reply = asyncio.create_task(model.stream(request(TASK), listener))
        await heard.wait()
        reply.cancel()
        await asyncio.wait([reply])

    monkeypatch.setattr(receiving, "_KEEP_ALIVE_SECONDS", 0)
    start = {"type": "content_block_start", "index": 0, "content_block": {"type": "tool_use", "name": "add"}}
    pings, heard = [], asyncio.Event()
    with StandIn(
        "anthropic", [{"status": 200, "body": f"data: {json.dumps(start)}\n\n", "fault": "stall"}]
    ) as server:
        model = model_for(server)
        closing(model, go())
    assert set(pings) == {"ping"} and server.requests[0]["tools"][0]["eager_input_streaming"]
