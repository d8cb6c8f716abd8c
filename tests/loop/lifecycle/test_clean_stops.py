"""A clean stop keeps at least as much as a crash does."""

import asyncio
from dataclasses import replace

import pytest
from msgspec import structs

from tenuto import ApprovalAnswered, Budget, Hooks, ModelError, ToolFinished, WarningRaised, tool
from tenuto.core.tool import ToolOutput
from tenuto.journal.memory import MemoryJournal
from tenuto.testing import ScriptedModel, call
from tests.support.runs import after, echo, nap, on, play

INTERRUPT = after(5, lambda run: run.interrupt())


NO_CREDIT = ModelError("402 Payment Required", "permanent")


@pytest.mark.parametrize("background", [False, True])
@pytest.mark.parametrize(("cut", "reason"), [(call("nap", seconds=99), "interrupted"), (NO_CREDIT, "failed")])
def test_a_sub_agent_carries_on_after_a_stop(background, cut, reason):
    journal, spawn = MemoryJournal(), call("spawn_subagent", task="Look.", background=background)
    child = ScriptedModel([call("echo", text="found"), cut])
    first = play([spawn, "Waiting."], subagent_model=child, during=INTERRUPT, **on(journal))
    assert first.result.stop_reason == reason
    assert ("spawn_subagent" in [each.name for each in first.result.stopped_tool_calls]) != background
    child = ScriptedModel(["the gist"])
    second = play(["ok"], None, subagent_model=child, **on(journal))
    assert child.requests[0].messages[2].content == "found"
    assert second.result.ok and "the gist" in second.requests[0].messages[-1].content


def test_a_new_prompt_closes_the_sub_agent_that_a_stop_kept():
    journal, child = MemoryJournal(), ScriptedModel([call("nap", seconds=99)])
    first = play(
        [call("spawn_subagent", task="Look.")], subagent_model=child, during=INTERRUPT, **on(journal)
    )
    assert [event.name for event in first.of(ToolFinished)] == ["nap", "spawn_subagent"]
    second = play(["ok"], "Something else.", subagent_model=child, **on(journal))
    assert second.requests[0].messages[:-1] == first.result.messages and len(child.requests) == 1


@tool(needs_approval=True)
async def pay():
    return "paid"


def test_an_open_approval_is_asked_again():
    journal, batch = MemoryJournal(), [call("pay"), call("echo", text="behind")]
    first = play([batch], tools=[pay, echo], approver=lambda _: nap(99), during=INTERRUPT, **on(journal))
    assert not first.of(ApprovalAnswered) and not first.result.declined_tool_calls
    second = play(["ok"], None, tools=[pay, echo], approver=lambda _: True, **on(journal))
    assert [result.content for result in second.results] == ["paid", "behind"]


def test_with_nobody_to_ask_again_it_is_declined():
    journal = MemoryJournal()
    play([call("pay")], tools=[pay], approver=lambda _: nap(99), during=INTERRUPT, **on(journal))
    assert play(["ok"], None, tools=[pay], **on(journal)).result.declined_tool_calls


async def _command(ctx, arguments):
    try:
        await asyncio.sleep(99)
    except asyncio.CancelledError:
        return ToolOutput("half a secret", is_error=True, interrupted=True)


COMMAND = replace(nap, run=_command)


async def scrub(call, result):
    return result.content.replace("secret", "***")


async def slow_scrub(call, result):
    await asyncio.sleep(20)
    return await scrub(call, result)


@pytest.mark.parametrize(
    ("hook", "kept"),
    [(None, "half a secret"), (scrub, "half a ***"), (slow_scrub, "[The output is withheld")],
)
def test_an_interrupted_call_keeps_as_much_output_as_the_hooks_allow(hook, kept):
    played = play([call("nap", seconds=1)], tools=[COMMAND], hooks=Hooks(after_call=hook), during=INTERRUPT)
    assert played.results[0].content.startswith(kept) and "was interrupted" in played.results[0].content
    assert [each.state for each in played.result.stopped_tool_calls] == ["interrupted"]


@pytest.mark.parametrize("stop", [{"during": INTERRUPT}, {"budget": Budget(duration=10)}])
def test_a_result_that_a_hook_has_not_passed_is_withheld(stop):
    script = [call("echo", text="a"), "best"]
    played = play(
        script, tools=[replace(echo, run=lambda *_: "a secret")], hooks=Hooks(after_call=slow_scrub), **stop
    )
    assert "withheld" in played.results[0].content and "secret" not in repr((played.events, played.requests))


def test_the_end_hook_runs_when_the_model_cannot_be_described():
    class Unknown(ScriptedModel):
        async def describe(self, progress):
            raise ModelError("No such model.", "settings")

    ended = []
    play(Unknown([]), hooks=Hooks(at_end=ended.append))
    assert [result.error for result in ended] == ["No such model."]


def test_a_runs_own_budget_warns_of_a_dropped_cap_and_stays_out_of_the_metadata():
    journal, settings = MemoryJournal(), {"budget": Budget(tokens=9_000), "metadata": {"user": 1}}
    first = play(
        [call("nap", seconds=99)], during=INTERRUPT, **settings, **on(journal, budget=Budget(duration=60))
    )
    assert "no tokens=9000" in first.of(WarningRaised)[0].text
    resumed = play(["ok"], None, **settings, **on(journal)).events[0]
    assert first.events[0].metadata == resumed.metadata == {"user": 1} and resumed.budget.duration == 60


def test_the_release_kept_own_budget_in_the_metadata():
    journal = MemoryJournal()
    play([call("nap", seconds=9)], during=INTERRUPT, **on(journal, budget=Budget(duration=60)))
    events = journal.events["c"]
    events[0] = structs.replace(events[0], own_budget=None, metadata={"own_budget": True})
    resumed = play(["ok"], None, budget=Budget(iterations=5), **on(journal)).events[0]
    assert (resumed.budget.duration, resumed.metadata) == (60, {})
