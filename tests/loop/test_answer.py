"""What may end a run, and what goes back to the model first."""

import pytest

from tenuto import (
    Budget,
    Decision,
    NoticeAdded,
    TextDelta,
    TextDiscarded,
    WarningRaised,
    tool,
    workspace_tools,
)
from tenuto.journal.memory import MemoryJournal
from tenuto.testing import ScriptedModel, call, reply
from tests.support.runs import after, echo, on, play


@tool(ends_run=True)
async def hand_over(text: str, times: int = 1):
    return text * times if text else 1 / 0


def test_a_tools_whole_result_can_be_the_answer_once_its_batch_is_done():
    script = [call("hand_over", text=""), [call("hand_over", text="x", times=50_000), call("echo", text="a")]]
    played = play(script, tools=[hand_over, echo])
    assert played.result.ok and played.result.answer == "x" * 50_000 and played.results[-1].content == "a"


def test_such_an_answer_is_checked_and_parsed():
    script = [call("hand_over", text=text) for text in ("1", "2")]
    result = play(script, tools=[hand_over], output_type=int, check=lambda answer: str(answer) == "2").result
    assert (result.ok, result.output, result.iterations) == (True, 2, 2)


def test_giving_up_skips_the_check_and_can_be_resumed():
    journal, checked = MemoryJournal(), []
    settings = {"check": checked.append, "output_type": str, **on(journal)}
    result = play([call("give_up", reason="The disk is gone.")], **settings).result
    assert (result.stop_reason, result.answer, result.output) == ("blocked", "The disk is gone.", None)
    assert not checked
    resumed = play(["It is back."], None, **settings)
    assert resumed.result.ok and "resumed" in resumed.requests[0].messages[-1].content


def test_open_to_dos_get_one_reminder_and_only_in_the_run_that_wrote_them(tmp_path):
    todo = call("todo", items=[{"text": "Edit the parser", "status": "pending"}])
    settings = {"tools": workspace_tools(tmp_path), **on(MemoryJournal())}
    played = play([todo, "Next I will edit the parser:", "It needs no edit."], **settings)
    assert played.result.ok and played.result.answer == "It needs no edit."
    assert "- Edit the parser" in played.requests[-1].messages[-1].content
    assert play(["Hello."], "Hi.", **settings).result.ok


def test_no_reminder_turns_the_last_iteration_into_a_cap(tmp_path):
    script = [call("todo", items=["Edit"]), "Done."]
    assert play(script, tools=workspace_tools(tmp_path), budget=Budget(iterations=2)).result.ok


def test_a_refused_answer_is_taken_back_from_readers_of_deltas():
    played = play(["bad", "good"], check=lambda answer: answer == "good")
    assert [getattr(e, "text", None) for e in played.of((TextDelta, TextDiscarded))] == ["bad", None, "good"]


class StopAfter:
    def __init__(self, iterations, reason="stalled"):
        self.iterations, self.reason = iterations, reason

    def check(self, state, now):
        return Decision("stop", "Enough.", self.reason) if state.iterations >= self.iterations else None


@pytest.mark.parametrize(("passes", "reason"), [(True, "completed"), (False, "check_failed")])
def test_only_the_check_confirms_a_guards_completed(passes, reason):
    played = play([call("echo", text="a"), "best"], guards=[StopAfter(1, "completed")], check=lambda: passes)
    assert played.result.stop_reason == reason


@pytest.mark.parametrize(
    ("script", "settings"),
    [
        (["no"] * 3, {"check": lambda: False}),
        (["no", RuntimeError()], {"check": lambda: False, "budget": Budget(iterations=1)}),
        ([call("echo", text="a"), RuntimeError()], {"budget": Budget(iterations=1)}),
        ([reply("Let me look.", call("echo", text="a")), RuntimeError()], {}),
    ],
)
def test_output_is_none_without_an_answer_that_stands(script, settings):
    result = play(script, output_type=str, **settings).result
    assert result.answer and not result.ok and result.output is None


def test_a_refused_prompt_never_reaches_the_model():
    class NoCards:
        def check(self, state, now):
            return Decision("stop", "No card numbers.") if "4111" in state.messages[-1].content else None

    settings = {"guards": [NoCards()], **on(MemoryJournal())}
    play(["Hello."], "Hi.", **settings)
    refused = play([], "Charge 4111.", **settings)
    assert (refused.result.ok, refused.result.answer, refused.requests) == (False, "No card numbers.", [])
    assert not play([], None, **settings).requests
    later = play(["Bye."], "Bye.", **settings)
    assert [message.content for message in later.requests[0].messages] == ["Hi.", "Hello.", "Bye."]


@pytest.mark.parametrize(("words", "is_clipped"), [(2_000, False), (10_000, True)])
def test_steering_is_clipped_only_if_the_window_cannot_hold_it(words, is_clipped):
    text = f"FIRST {'word ' * words}LAST"
    model = ScriptedModel([call("nap", seconds=5), "ok"], context_window=16_000)
    played = play(model, during=after(1, lambda run: run.steer(text)))
    heard = played.requests[-1].messages[-1].content
    assert heard.startswith("FIRST") and heard.endswith("LAST") and (heard != text) == is_clipped
    assert bool(played.of(WarningRaised)) == is_clipped and not played.of(NoticeAdded)
