"""Each provider's errors, as their bodies are documented or reported."""

import time
from email.utils import formatdate

import pytest

from tenuto.core.errors import ModelError
from tenuto.core.messages import AssistantMessage, Image, ToolCall, ToolResult, UserMessage
from tests.models.asking import ask, model_for
from tests.support.stand_ins import StandIn


def error(message, **fields):
    return {"error": {"message": message, **fields}}


def quota(quota_id):
    details = [{"violations": [{"quotaId": quota_id}]}, {"retryDelay": "12s"}]
    message = "You exceeded your current quota, please check your plan and billing details."
    return error(message, code=429, status="RESOURCE_EXHAUSTED", details=details)


OVERFLOWS = {
    "anthropic": (400, error("prompt is too long: 213462 tokens > 200000 maximum"), 200_000),
    "anthropic, with the cap": (
        400,
        error("input length and `max_tokens` exceed context limit: 190000 + 20000 > 200000"),
        200_000,
    ),
    "anthropic, bytes": (413, error("Request exceeds the maximum size", type="request_too_large"), None),
    "responses": (400, error("Your input exceeds the context window of this model."), None),
    "responses, in a 200": (
        200,
        {"status": "failed", **error("Too long", code="context_length_exceeded")},
        None,
    ),
    "chat": (400, error("This model's maximum context length is 128000 tokens. You sent 130000."), 128_000),
    "gemini": (
        400,
        error("The input token count (1196265) exceeds the maximum number of tokens allowed (1048575)."),
        1_048_575,
    ),
    "openrouter": (
        400,
        error("Provider returned error", metadata={"raw": "maximum context length is 65,536 tokens"}),
        65_536,
    ),
    "mistral": (
        400,
        {
            "object": "error",
            "message": "Prompt contains 40000 tokens, too large for model with 32768 maximum context length",
        },
        32_768,
    ),
    "xai": (
        400,
        {"error": "This model's maximum prompt length is 131072 but the request contains 537812 tokens."},
        131_072,
    ),
    "groq": (400, error("Please reduce the length of the messages or completion."), None),
    "llama.cpp": (
        500,
        error("too big", type="exceed_context_size_error", n_prompt_tokens=9000, n_ctx=4096),
        4096,
    ),
    "ollama": (400, {"error": "the input length exceeds the context length"}, None),
}
FAULTS = [
    (429, error("Rate limit reached", code="rate_limit_exceeded"), {}, "passing", None),
    (429, error("Too many tokens. Please try again in 250ms."), {}, "passing", 0.25),
    (429, error("Check your plan", type="insufficient_quota", code=None), {}, "permanent", None),
    (429, error("Limit", details={"error_code": "enforced_spend_limit_reached"}), {}, "permanent", None),
    (429, quota("GenerateRequestsPerMinutePerProjectPerModel"), {}, "passing", 12),
    (429, [quota("GenerateRequestsPerDayPerProjectPerModel")], {}, "permanent", 12),
    (429, {}, {"retry-after-ms": "1500", "retry-after": "2"}, "passing", 1.5),
    (429, {}, {"retry-after": "nan"}, "passing", None),
    (429, {}, {"retry-after": "-5"}, "passing", 0),
    (400, error("Your credit balance is too low"), {}, "permanent", None),
    (402, error("Insufficient credits"), {}, "permanent", None),
    (402, error("In-flight budget"), {"retry-after": "3"}, "passing", 3),
    (529, error("Overloaded", type="overloaded_error"), {}, "passing", None),
    (502, "<html>Bad gateway</html>", {}, "passing", None),
    (503, {}, {"x-should-retry": "false"}, "permanent", None),
    (429, {}, {"x-should-retry": "false"}, "permanent", None),
    (400, {}, {"x-should-retry": "true"}, "passing", None),
    (500, error("Jinja Exception: System message must be at the beginning."), {}, "permanent", None),
    (500, {"error": "no user query found in messages"}, {}, "permanent", None),
    (400, error("Failed to call a function", code="tool_use_failed"), {}, "passing", None),
    (400, error("messages.1: The block is bound to a different conversation."), {}, "reasoning", None),
    (400, error("Item 'fc_1' was provided without its required 'reasoning' item"), {}, "reasoning", None),
    (400, error("API key not valid.", details=[{"reason": "API_KEY_INVALID"}]), {}, "settings", None),
    (401, error("Invalid signature in the token"), {}, "settings", None),
    (403, error("The request has an invalid signature"), {}, "settings", None),
    (404, error("The model `x` does not exist", code="model_not_found"), {}, "settings", None),
    (400, error("max_tokens is too large: 16000."), {}, "settings", None),
    (307, {}, {"location": "/elsewhere"}, "settings", None),
    (400, error("Invalid schema for function 'a'"), {}, "permanent", None),
    (200, error("Rate limited upstream", code=429), {}, "passing", None),
    (200, error("No credit", code=402), {}, "permanent", None),
    (200, {"choices": [{"message": {"content": "Half"}, "finish_reason": "error"}]}, {}, "passing", None),
]


@pytest.fixture(scope="module")
def fault():
    with StandIn("chat", []) as server:
        model = model_for(server)

        def raised(status, body, headers=None):
            server.script = [{"status": status, "body": body, "headers": headers or {}}]
            with pytest.raises(ModelError) as caught:
                ask(model, [UserMessage("Hi.")])
            return caught.value

        yield raised


@pytest.mark.parametrize(("status", "body", "window"), OVERFLOWS.values(), ids=OVERFLOWS)
def test_an_overflow_is_recognised_with_its_window(fault, status, body, window):
    raised = fault(status, body)
    assert (raised.kind, raised.window) == ("overflow", window)


@pytest.mark.parametrize(("status", "body", "headers", "kind", "wait"), FAULTS)
def test_the_body_is_read_before_the_status(fault, status, body, headers, kind, wait):
    raised = fault(status, body, headers)
    assert (raised.kind, raised.retry_after) == (kind, wait)


def test_retry_after_can_be_a_date(fault):
    assert (
        3000
        < fault(503, {}, {"retry-after": formatdate(time.time() + 3600, usegmt=True)}).retry_after
        <= 3600
    )


def test_a_wait_that_may_be_too_long_to_keep_is_named(fault):
    assert "120 minutes" in str(fault(429, error("Slow down"), {"retry-after": "7200"}))


def test_a_message_is_one_short_line_of_plain_text(fault):
    message = str(fault(400, error("\x1b[31mbad\n\ud800" + "x" * 100_000)))
    assert message.isprintable() and len(message) < 600 and "HTTP 400: bad" in message


def test_an_error_that_never_ends_is_not_read_to_its_end():
    endless = {"status": 500, "body": [b"x" * 100_000] * 10, "fault": "stall"}
    with StandIn("chat", [endless]) as server, pytest.raises(ModelError, match="HTTP 500"):
        ask(model_for(server), [UserMessage("Hi.")])


@pytest.mark.parametrize(
    ("status", "message"),
    [
        (400, "unknown variant `image_url`, expected `text`"),
        (404, "No endpoints found that support image input"),
        (500, "image input is not supported - hint: you may need to provide the mmproj"),
    ],
)
def test_a_refused_image_in_a_result_is_left_out_of_that_conversation_alone(status, message):
    def outcome(history, conversation):
        try:
            return ask(model, history, conversation=conversation, memo=memo).message.content
        except ModelError as raised:
            return raised.kind

    def script(body):
        return {"status": status, "body": error(message)} if "image_url" in str(body) else "Ok."

    call, images, memo = ToolCall("c", "add", {}), (Image(b"png"),), {}
    history = [
        UserMessage("Hi."),
        AssistantMessage("", (call,)),
        ToolResult("a.png", "c", "add", images=images),
    ]
    history += [AssistantMessage("A picture."), UserMessage("And?")]
    with StandIn("chat", script) as server:
        model = model_for(server)
        assert [outcome(history, "a"), outcome(history, "a")] == ["passing", "Ok."]
        assert "left out" in str(server.history())
        assert outcome(history, "b") == "passing"
        assert outcome([UserMessage("Look.", images)], "a") in ("permanent", "settings")
