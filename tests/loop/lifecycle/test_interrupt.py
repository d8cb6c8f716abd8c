import asyncio

import pytest

from tenuto import Agent, AssistantMessage, Budget, Notice, TenutoError, WarningRaised, tool
from tenuto.journal.memory import MemoryJournal
from tenuto.testing import ScriptedModel, VirtualClock, call
from tests.support.runs import after, assert_paired, busy, echo, nap, on, play

INTERRUPT = after(5, lambda run: run.interrupt())


class Slow(ScriptedModel):
    async def stream(self, request, on_delta):
        on_delta("text", "So far")
        await asyncio.sleep(50)


@tool
async def change():
    await asyncio.sleep(50)


def test_an_interrupt_keeps_the_partial_text_and_skips_the_closing_answer():
    played = play(Slow([]), during=INTERRUPT)
    assert (played.result.stop_reason, played.result.answer, played.seconds) == ("interrupted", "So far", 5)
    assert played.result.messages[-1] == AssistantMessage("So far") and played.result.usage.input_tokens


def test_an_interrupted_batch_reports_each_calls_fate_and_can_go_on():
    journal, calls = MemoryJournal(), [call("echo", text="done"), call("change"), call("echo", text="late")]
    played = play([calls], tools=[echo, change], during=INTERRUPT, **on(journal))
    assert played.results[0].content == "done" and played.seconds < 5.2
    fates = [(c.name, c.state) for c in played.result.stopped_tool_calls]
    assert fates == [("change", "interrupted"), ("echo", "never_started")]
    assert len(play(["ok"], "Next.", **on(journal)).requests[0].messages) == 6


def test_an_interrupt_skips_a_closing_answer_that_is_under_way():
    played = play(ScriptedModel(busy(), latency=4), budget=Budget(iterations=1), during=INTERRUPT)
    assert (played.result.stop_reason, played.result.limits_hit) == ("interrupted", ["iteration_limited"])


def test_cancelling_the_task_interrupts_the_run_and_leaves_nothing(no_garbage):
    journal = MemoryJournal()

    async def cancelled():
        agent = Agent(ScriptedModel([call("nap", seconds=50), "ok"]), tools=[nap], journal=journal)
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(agent.run("Go.", conversation="c"), 5)
        assert len(asyncio.all_tasks()) == 1
        assert journal.events["c"][-1].stop_reason == "interrupted"
        return await agent.resume("c")

    result = VirtualClock().run(cancelled())
    assert_paired(result.messages)
    assert result.ok


def test_a_finished_run_cannot_be_steered():
    async def late():
        async with Agent(ScriptedModel(["ok"])).start("Go.") as run:
            await run.result()
            run.interrupt()
            with pytest.raises(TenutoError, match="isn't live"):
                run.steer("More.")

    VirtualClock().run(late())


def test_a_resume_after_partial_text_speaks_as_the_runtime():
    journal = MemoryJournal()
    play(Slow([]), during=INTERRUPT, **on(journal))
    assert isinstance(play(["ok"], None, **on(journal)).requests[0].messages[-1], Notice)


def test_a_resume_after_a_cap_sends_nothing_until_it_is_raised():
    journal = MemoryJournal()
    first = play(busy(), budget=Budget(iterations=3), **on(journal)).result
    again = play([], None, **on(journal))
    assert again.result == first and not again.requests
    assert "--max-iterations" in again.of(WarningRaised)[0].text
    raised = play(["ok"], None, budget=Budget(iterations=9), **on(journal)).result
    assert (raised.ok, raised.iterations, raised.run_id, raised.limits_hit) == (True, 4, first.run_id, [])
    assert raised.usage.input_tokens > first.usage.input_tokens


def test_a_new_prompt_has_fresh_budgets_and_the_old_history():
    journal = MemoryJournal()
    first = play(busy(), budget=Budget(iterations=2), **on(journal)).result
    second = play(["ok"], "Again.", budget=Budget(iterations=2), **on(journal)).result
    assert second.iterations == 1 and second.run_id != first.run_id
    assert second.messages[: len(first.messages)] == first.messages


def test_a_second_writer_and_an_unknown_conversation_are_refused():
    journal, refused = MemoryJournal(), []

    async def intrude(run):
        await asyncio.sleep(1)
        refused.append(await Agent(ScriptedModel([]), journal=journal).run("Me too.", conversation="c"))

    assert play([call("nap", seconds=5), "ok"], during=intrude, **on(journal)).result.ok
    assert refused[0].error_kind == "busy"
    assert "no conversation named c" in play([], None, **on(MemoryJournal())).result.error
