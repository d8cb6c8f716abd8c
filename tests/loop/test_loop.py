import asyncio
import logging
from itertools import pairwise

import pytest

from tenuto import (
    AssistantMessage,
    Budget,
    Decision,
    ModelError,
    Notice,
    Reply,
    RequestStarted,
    TextDelta,
    ToolCall,
    UserMessage,
    WarningRaised,
    tool,
)
from tenuto.testing import ScriptedModel, call, reply
from tests.support.runs import after, busy, play


@pytest.mark.parametrize("stream", [True, False])
def test_a_result_goes_back_to_the_model_and_its_answer_ends_the_run(stream):
    played = play([call("echo", text="hi"), "The echo said hi, as it was asked to."], stream=stream)
    assert played.result.ok and played.result.iterations == 2
    assert played.requests[1].messages[-1].content == "hi"
    assert "".join(e.text for e in played.of(TextDelta)) == played.result.answer
    assert played.result.answer == "The echo said hi, as it was asked to."


def test_stored_events_are_numbered_without_gaps():
    stored = [event for event in play([call("echo", text="a"), "ok"]).events if event.seq]
    assert [event.seq for event in stored] == list(range(1, len(stored) + 1))
    assert (stored[0].type, stored[-1].type) == ("run_started", "run_finished")


def test_each_request_starts_with_the_one_before():
    requests = play(busy(), budget=Budget(iterations=12)).requests
    for before, then in pairwise(requests):
        assert then.messages[: len(before.messages)] == before.messages
        assert (then.system, then.tools) == (before.system, before.tools)


def test_an_answer_that_was_cut_off_is_continued_and_joined():
    played = play([reply("The first ha", finish="length"), reply("lf, ", finish="length"), "and the rest."])
    assert played.result.answer == "The first half, and the rest."
    assert isinstance(played.requests[1].messages[-1], Notice)


@pytest.mark.parametrize(("empty", "reason"), [(2, "completed"), (3, "empty_response")])
def test_an_empty_reply_is_retried_twice(empty, reason):
    played = play([" "] * empty + ["answer"])
    assert (played.result.stop_reason, len(played.requests)) == (reason, 3)
    assert played.result.answer and played.result.iterations == (empty == 2)


def test_a_refusal_fails_the_run():
    result = play([reply("I can't.", finish="refusal")]).result
    assert (result.stop_reason, result.answer) == ("failed", "I can't.") and "refused" in result.error


def test_empty_repeated_and_illegal_call_ids_are_replaced():
    calls = [ToolCall(id, "echo", {"text": str(n)}) for n, id in enumerate(["a", "a", "", "../x", "history"])]
    played = play([calls, calls, "ok"])
    ids = [result.call_id for result in played.results]
    assert ids[0] == "a" and len(set(ids)) == 10 and all(id.isalnum() and id != "history" for id in ids)


def test_a_call_that_the_output_cap_cut_is_never_run():
    played = play([reply("", call("echo", text="whole"), call("echo", text="par"), finish="length"), "ok"])
    assert played.results[0].content == "whole"
    assert played.results[1].is_error and "smaller pieces" in played.results[1].content
    assert played.result.messages[1].tool_calls[1].arguments == {}


@pytest.mark.parametrize(("calls", "ran"), [(256, 256), (257, 0)])
def test_a_reply_may_hold_256_calls(calls, ran):
    played = play([[call("echo", text=str(n)) for n in range(calls)], "ok"])
    assert sum(not result.is_error for result in played.results) == ran and played.result.ok


def test_steering_follows_the_batch_as_the_users_message():
    played = play([call("nap", seconds=10), "ok"], during=after(5, lambda run: run.steer("Use metres.")))
    assert [m.role for m in played.requests[1].messages] == ["user", "assistant", "tool", "user"]
    assert played.requests[1].messages[-1] == UserMessage("Use metres.")


def test_an_answer_is_not_final_while_steering_is_queued():
    model = ScriptedModel(["in feet", "in metres"], latency=10)
    assert play(model, during=after(5, lambda run: run.steer("Use metres."))).result.answer == "in metres"


def test_the_closing_answer_drops_calls_and_their_markup():
    closing = reply('So far: 3.\n<tool_call>{"name": "echo"}</tool_call>', call("echo", text="x"))
    played = play(busy(closing=closing), budget=Budget(iterations=2))
    assert played.result.answer == "So far: 3." and played.result.iterations == 2
    assert played.requests[-1].text_only and played.requests[-1].tools == played.requests[0].tools
    assert played.result.messages[-1] == AssistantMessage("So far: 3.")


@pytest.mark.parametrize(
    "closing", [ModelError("down"), ModelError("no", "permanent"), "", RuntimeError("x")]
)
def test_a_failed_closing_answer_leaves_the_reason_and_a_list_of_the_work(closing):
    played = play(busy(closing=closing), budget=Budget(iterations=3))
    assert played.result.stop_reason == "iteration_limited" and "echo (3)" in played.result.answer
    assert "no closing answer" in played.of(WarningRaised)[-1].text


def test_a_closing_answer_that_is_a_bare_call_is_no_answer():
    played = play(busy(closing='{"name": "echo", "arguments": {"text": "a"}}'), budget=Budget(iterations=1))
    assert "echo (1)" in played.result.answer


def test_a_failed_closing_answer_falls_back_on_the_last_text():
    script = [reply("It is probably 7.", call("echo", text="a")), ModelError("no", "permanent")]
    assert play(script, budget=Budget(iterations=1)).result.answer == "It is probably 7."


def test_the_closing_answer_takes_no_steering():
    model = ScriptedModel(busy(), latency=10)
    played = play(model, budget=Budget(iterations=1), during=after(15, lambda run: run.steer("More!")))
    assert len(played.requests) == 2 and "steering" in played.of(WarningRaised)[-1].text


def test_a_users_guard_can_notice_nudge_and_stop():
    class Mine:
        def check(self, state, now):
            return [None, Decision("notice", "once"), Decision("nudge", "kept"), Decision("stop", "enough")][
                state.iterations
            ]

    played = play(busy(), guards=[Mine()])
    assert played.requests[1].notice == "<runtime-notice>\nonce\n</runtime-notice>"
    notices = [m.content for m in played.result.messages if isinstance(m, Notice)]
    assert notices == ["<runtime-notice>\nkept\n</runtime-notice>"]
    assert (played.result.stop_reason, played.result.answer) == ("stalled", "best so far")


def test_a_broken_guard_or_model_gives_a_result():
    class Broken:
        def check(self, state, now):
            return 1 / 0

    assert "Broken" in play(["ok"], guards=[Broken()]).result.error
    assert "KeyError" in play([KeyError("oops")]).result.error


def test_unencodable_text_from_the_model_breaks_nothing():
    played = play([Reply(AssistantMessage("a\ud800b\0"))], "p\udc00")
    assert played.result.answer == "a\ufffdb" and all(event.to_json() for event in played.events)


def test_the_log_has_its_documented_lines(caplog):
    @tool(timeout=1)
    async def hang():
        await asyncio.sleep(9)

    same = call("hang")
    caplog.set_level(logging.INFO, "tenuto")
    played = play(lambda request: "end" if request.text_only else same, tools=[hang])
    play([[call("echo", text="a")] * 2, "ok"])
    heads = {record.getMessage().split(":")[0] for record in caplog.records}
    assert heads == {
        *("request", "tools chosen", "tool time-out", "stall nudge", "stall stop", "collapsed call", "answer")
    }
    assert "request: iteration=2 messages=3 tools=2 purpose=step" in caplog.messages
    assert played.of(RequestStarted)[-1].purpose == "closing"
