"""A refusal is retried only while another attempt can end differently."""

import json

import pytest

from tenuto.core.errors import ModelError
from tenuto.core.messages import AssistantMessage, ToolCall, ToolResult, UserMessage
from tests.models.asking import ask, model_for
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
