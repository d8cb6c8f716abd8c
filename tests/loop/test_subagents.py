from contextlib import asynccontextmanager
from dataclasses import replace

import pytest

from tenuto import (
    Agent,
    Budget,
    ModelError,
    Prices,
    RunFinished,
    RunStarted,
    ToolFinished,
    Usage,
    WarningRaised,
)
from tenuto.core.calls.subagent import Subagent
from tenuto.journal.memory import MemoryJournal
from tenuto.testing import ScriptedModel, call, reply
from tests.support.runs import after, busy, echo, nap, on, play


def spawn(task="part", **more):
    return call("spawn_subagent", task=task, **more)


def test_a_child_has_a_fresh_context_and_returns_only_its_answer():
    child = ScriptedModel([call("echo", text="detail"), "the gist"])
    played = play([spawn(), "ok"], subagent_model=child)
    assert [m.content for m in child.requests[0].messages] == ["part"]
    assert [result.content for result in played.results] == ["the gist"]
    assert [(e.agent, e.name) for e in played.of(ToolFinished)] == [
        ("call00001", "echo"),
        ("", "spawn_subagent"),
    ]


def test_children_run_side_by_side_free_of_the_tool_time_out():
    child = ScriptedModel(lambda r: call("nap", seconds=500) if len(r.messages) == 1 else "done")
    played = play([[spawn(), spawn(), spawn()], "ok"], subagent_model=child)
    assert played.seconds == 500 and [result.content for result in played.results] == ["done"] * 3


def test_the_answer_waits_for_a_background_child():
    child = ScriptedModel(["found it"], latency=50)
    played = play([spawn(background=True), "waiting", "it was found"], subagent_model=child)
    assert played.result.answer == "it was found"
    assert played.requests[-1].messages[-1].role == "notice"
    assert "found it" in played.requests[-1].messages[-1].content


def test_spend_rolls_up_also_when_the_parent_is_unpriced():
    child = ScriptedModel([reply("done", usage=Usage(1_000_000))], prices=Prices(2, 2))
    result = play([spawn(), "ok"], subagent_model=child).result
    assert (result.cost_usd, result.cost_complete, result.iterations) == (2, False, 2)
    assert result.usage.input_tokens > 1_000_000


def test_a_child_has_30_iterations_and_then_gives_its_best():
    child = ScriptedModel(busy())
    played = play([spawn(), "ok"], subagent_model=child)
    assert len(child.requests) == 31 and "best so far" in played.results[0].content
    assert played.result.ok and played.result.limits_hit == []


def test_a_childs_failure_is_an_error_result():
    played = play([spawn(), "ok"], subagent_model=ScriptedModel([ModelError("No.", "permanent")]))
    assert played.results[0].is_error and "No." in played.results[0].content and played.result.ok


@pytest.mark.parametrize(("width", "children"), [(1, 3), (6, 32)])
def test_delegation_is_bounded_in_depth_and_number(width, children):
    played = play(lambda r: [spawn()] * width if len(r.messages) == 1 else "done", subagents=True)
    started = [event.agent for event in played.of(RunStarted) if event.agent]
    assert len(started) == children and max(agent.count("/") for agent in started) <= 2 and played.result.ok


def test_a_child_gets_the_work_time_that_is_left():
    child = ScriptedModel(lambda r: "partial" if r.text_only else call("nap", seconds=999))
    played = play([call("nap", seconds=35), spawn(), "ok"], subagent_model=child, budget=Budget(duration=100))
    assert played.seconds == pytest.approx(35 + 50 * 0.85) and "partial" in played.results[1].content


@pytest.mark.parametrize("background", [True, False])
def test_an_interrupt_reaches_every_child(background):
    child = ScriptedModel([call("nap", seconds=999)])
    script = [spawn(background=background), "waiting"]
    played = play(script, subagent_model=child, during=after(5, lambda run: run.interrupt()))
    assert [event.stop_reason for event in played.of(RunFinished)] == ["interrupted"] * 2
    assert played.seconds < 5.2 and played.result.stopped_tool_calls[0].name == "nap"


def test_a_parent_and_its_user_hear_that_a_cap_cut_a_child_short():
    child = ScriptedModel(lambda r: "partial" if r.text_only else call("nap", seconds=999))
    played = play([spawn(), "ok"], subagent_model=child, budget=Budget(duration=100))
    assert played.result.ok and played.result.limits_hit == ["duration_capped"]
    assert "duration_capped" in played.results[0].content and "cut" in played.of(WarningRaised)[0].text


def test_an_agent_used_as_a_tool_keeps_its_own_duration():
    model = ScriptedModel(lambda r: "partial" if r.text_only else call("nap", seconds=999))
    expert = Agent(model, tools=[nap], budget=Budget(duration=100)).as_tool("expert", "Ask.")
    played = play([call("expert", task="Go."), "ok"], tools=[expert])
    assert played.seconds == pytest.approx(85) and "partial" in played.results[0].content


def test_a_plugins_child_that_a_resume_does_not_rejoin_is_ended():
    class Reviewer:
        @asynccontextmanager
        async def attach(self, runtime, wiring):
            async def review(answer):
                await runtime.run_subagent("review", "Judge.", Subagent())

            wiring.reviews.append(review)
            yield

    journal = MemoryJournal()
    play(["done", call("echo", text="a"), "fine"], tools=[replace(echo, plugin=Reviewer())], **on(journal))
    events = journal.events["c"]
    del events[next(event.seq for event in events if event.type == "tool_started") :]
    played = play(["better"], None, check=lambda answer: answer == "better", **on(journal))
    assert [(end.agent, end.stop_reason) for end in played.of(RunFinished)] == [
        ("review", "interrupted"),
        ("", "completed"),
    ]
