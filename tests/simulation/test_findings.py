"""Faults that the simulator found, as scripts that don't depend on what a seed picks."""

import asyncio

import pytest

from tenuto import (
    Agent,
    Budget,
    ModelError,
    RequestStarted,
    RetryScheduled,
    TextDelta,
    TextDiscarded,
    Usage,
    Wait,
    tool,
)
from tenuto.journal.memory import MemoryJournal
from tenuto.testing import ScriptedModel, VirtualClock, call, reply
from tenuto.util.tasks import race
from tests.support.runs import assert_paired, echo, play


def test_a_request_to_the_fallback_is_not_sized_by_the_first_models_count():
    def first_estimate(counted):
        script = [
            reply("", call("echo", text="a"), usage=Usage(counted)),
            ModelError("429", retry_after=600),
        ]
        played = play(script, "word " * 800, fallback_model=ScriptedModel(["ok"], name="other"))
        return next(event.estimated_tokens for event in played.of(RequestStarted) if event.model == "other")

    assert first_estimate(700) == first_estimate(900) > 1_000


def test_a_fallback_with_a_small_window_is_not_failed_for_what_the_first_model_billed():
    script = [reply("", call("echo", text="a"), usage=Usage(9_000)), ModelError("429", retry_after=600)]
    spare = ScriptedModel(["ok"], name="other", context_window=3_000)
    assert play(script, "word " * 800, fallback_model=spare).result.ok


def test_a_conversation_that_waits_for_an_approval_can_be_compacted():
    @tool(needs_approval=True)
    def deploy() -> str:
        return "deployed"

    async def main():
        steps = [call("echo", text=f"word{n} ", times=300) for n in range(6)]
        model = ScriptedModel([*steps, call("deploy"), "A summary.", "ok"])
        agent = Agent(model, tools=[echo, deploy], approver=lambda _: Wait(), journal=MemoryJournal())
        (pending,) = (await agent.run("Go.", conversation="c")).pending
        assert await agent.compact("c")
        assert (await agent.resume("c", answers={pending.id: True})).answer == "ok"
        for request in model.requests:
            assert_paired(request.messages)

    VirtualClock().run(main())


@pytest.mark.parametrize("blank", [" \n", "<think>Hm.</think> "])
def test_the_blanks_of_an_empty_reply_do_not_stay_with_listeners(blank):
    shown = ""
    for event in play([blank, "ok"]).of((TextDelta, TextDiscarded)):
        shown = shown + event.text if isinstance(event, TextDelta) else ""
    assert shown == "ok"


def test_a_closing_answer_that_overflows_is_retried_with_an_event():
    played = play([call("echo", text="a"), ModelError("Too long.", "overflow"), "best"], budget=Budget(1))
    assert played.result.answer == "best" and len(played.of(RetryScheduled)) == 1


def test_work_that_is_stopped_twice_over_still_ends_from_the_inside_out():
    ended = []

    async def inner():
        try:
            await asyncio.sleep(60)
        finally:
            await asyncio.sleep(0.05)
            ended.append("inner")

    async def main():
        outer = asyncio.create_task(race(inner(), grace=1))
        for _ in range(2):
            await asyncio.sleep(0.01)
            outer.cancel()
        await asyncio.wait([outer])
        ended.append("outer")

    VirtualClock().run(main())
    assert ended == ["inner", "outer"]


def test_steering_the_resume_of_a_completed_run_makes_it_go_on():
    async def main():
        agent = Agent(ScriptedModel(["first", "second"]), journal=MemoryJournal())
        await agent.run("Go.", conversation="c")
        async with agent.start(None, conversation="c") as run:
            run.steer("One more thing.")
            return await run.result()

    result = VirtualClock().run(main())
    assert [message.content for message in result.messages] == ["Go.", "first", "One more thing.", "second"]
