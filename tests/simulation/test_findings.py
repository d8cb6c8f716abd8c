"""Faults that the simulator found, as scripts that don't depend on what a seed picks."""

import asyncio

from tenuto import Agent, ModelError, RequestStarted, Usage
from tenuto.journal.memory import MemoryJournal
from tenuto.testing import ScriptedModel, VirtualClock, call, reply
from tenuto.util.tasks import race
from tests.support.runs import play


def test_a_request_to_the_fallback_is_not_sized_by_the_first_models_count():
    def first_estimate(counted):
        script = [
            reply("", call("deltas", text="a"), usage=Usage(counted)),
            ModelError("429", retry_after=600),
        ]
        played = play(script, "word " * 800, fallback_model=ScriptedModel(["ok"], name="other"))
        return next(event.estimated_tokens for event in played.of(RequestStarted) if event.model == "other")

    assert first_estimate(700) == first_estimate(900) > 1_000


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
