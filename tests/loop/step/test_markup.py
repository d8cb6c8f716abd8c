"""Thinking and calls that a server left in the text."""

import pytest

from tenuto import Budget, ReasoningDelta, TextDelta
from tenuto.testing import ScriptedModel, call
from tests.support.runs import play


class Trickling(ScriptedModel):
    async def stream(self, request, on_delta):
        answer = await self.complete(request)
        for start in range(0, len(answer.message.content), 3):
            on_delta("text", answer.message.content[start : start + 3])
        return answer


@pytest.mark.parametrize("stream", [True, False])
@pytest.mark.parametrize(
    "text",
    [
        "<think>Hm.</think>Blue.",
        "\n<think>\nHm.\n</think>\n\nBlue.",
        "<thinking>Hm.</thinking>Blue.",
        "<think></think><think>Hm.</think>Blue.",
    ],
)
def test_a_think_block_is_reasoning_and_is_never_shown_as_text(text, stream):
    played = play(Trickling([text]), stream=stream)
    assert (played.result.answer, played.result.messages[-1].reasoning) == ("Blue.", "Hm.")
    assert "".join(event.text for event in played.of(TextDelta)) == "Blue."
    assert "".join(event.text for event in played.of(ReasoningDelta)).strip() == "Hm."


def test_a_block_that_the_prompt_opened_is_reasoning_too():
    assert play(["Hm.\n</think>\n\nBlue."]).result.answer == "Blue."


@pytest.mark.parametrize("text", ["<think>Hm.</think>", "<think>Hm, and"])
def test_thinking_alone_is_an_empty_reply(text):
    assert play([text, "Blue."]).result.answer == "Blue."
    assert play([text] * 3).result.stop_reason == "empty_response"


def test_a_closing_answer_loses_its_thinking():
    assert (
        play([call("echo", text="a"), "<think>Hm.</think>Best."], budget=Budget(1)).result.answer == "Best."
    )


@pytest.mark.parametrize(
    "text",
    [
        "<function=echo>\n<parameter=text>a</parameter>\n</function>",
        "I'll look.\n<function=echo><parameter=text>a</parameter></function>\n</tool_call>",
        'Let me see. <tool_call>{"name": "echo", "arguments": {"text": "a"}}</tool_call>',
        '<tool_call>{"name": "no_such_tool", "arguments": {}}</tool_call>',
        '<function_calls>\n<invoke name="echo">\n</invoke>\n</function_calls>\nIt printed a.',
        '[TOOL_CALLS]echo[ARGS]{"text": "a"}',
        '{"name": "echo", "arguments": {"text": "a"}}',
        '```json\n{"name": "echo", "parameters": {"text": "a"}}\n```',
        "<|tool_calls_section_begin|><|tool_call_begin|>functions.echo:0",
    ],
)
def test_a_call_that_is_written_as_text_is_asked_for_again(text):
    played = play([text, call("echo", text="a"), "ok"])
    assert played.result.answer == "ok" and "written as text" in played.requests[1].notice
    assert text not in [message.content for message in played.result.messages]


def test_a_server_that_never_parses_calls_fails_with_the_cure():
    result = play(lambda request: "<function=echo></function>").result
    assert result.stop_reason == "failed" and "tool-call parsing" in result.error


@pytest.mark.parametrize(
    "text",
    [
        "Qwen writes:\n```\n<function=echo></function>\n```",
        "It writes `<function=echo>` first.",
        "<function>main</function> is the entry point.",
        '{"name": "Ada", "parameters": {"age": 36}}',
        "The block ends with </think>, and begins with <think>.",
        "Strip the `</think>` tag.",
        "Use </think> to close it.",
        "<th>Name</th>",
        "<",
    ],
)
def test_text_that_only_looks_like_markup_is_the_answer(text):
    played = play(Trickling([text]))
    assert played.result.answer == text == "".join(event.text for event in played.of(TextDelta))
