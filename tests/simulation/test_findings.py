"""Faults that the simulator found, as scripts that don't depend on what a seed picks."""

import asyncio

import pytest

from tenuto import (
    Agent,
    Budget,
    Compaction,
    ModelError,
    Prices,
    RequestStarted,
    RetryScheduled,
    RunFinished,
    TextDelta,
    TextDiscarded,
    Usage,
    Wait,
    WarningRaised,
    tool,
)
from tenuto.journal.memory import MemoryJournal
from tenuto.testing import ScriptedModel, VirtualClock, call, reply
from tenuto.util.tasks import race
from tests.support.runs import after, assert_paired, busy, echo, play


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


class Faltering(ScriptedModel):
    """Shows some text, and then does as `then` does."""

    def __init__(self, then):
        super().__init__([])
        self._then = then

    async def stream(self, request, on_delta):
        on_delta("text", "Half a rep")
        await self._then()


def test_the_text_of_an_attempt_that_came_to_nothing_is_taken_back():
    async def fail():
        raise ModelError("400", "permanent")

    assert isinstance(play(Faltering(fail)).of((TextDelta, TextDiscarded))[-1], TextDiscarded)


def test_the_request_of_a_model_that_is_slow_to_stop_is_charged():
    async def linger():
        try:
            await asyncio.sleep(60)
        finally:
            await asyncio.sleep(30)

    assert play(Faltering(linger), during=after(1, lambda run: run.interrupt())).result.usage.input_tokens > 0


def test_a_summary_that_overflows_is_retried_with_an_event():
    working, faults = busy(times=250), [ModelError("Too long.", "overflow")]
    model = ScriptedModel(
        lambda r: faults.pop() if r.text_only and faults else working(r), context_window=8_000
    )
    played = play(model, budget=Budget(20), compaction=Compaction(mask=False))
    first, second = [event for event in played.of(RequestStarted) if event.purpose == "summary"][:2]
    assert first.seq < played.of(RetryScheduled)[0].seq < second.seq


def test_steering_for_a_run_that_never_began_is_warned_of():
    class Starting(ScriptedModel):
        async def describe(self, progress):
            await asyncio.sleep(60)

    played = play(Starting([]), during=after(1, lambda run: (run.steer("Also this."), run.interrupt())))
    assert any("steering" in event.text for event in played.of(WarningRaised))


def test_a_window_ten_times_smaller_than_the_request_is_found():
    def script(request):
        if len(request.messages) == 1 and not request.text_only:
            return [call("echo", text=f"word{letter} ", times=4_000) for letter in "abcdef"]
        fits = sum(len(message.content) for message in request.messages) < 12_000
        return "ok" if fits else ModelError("Too long.", "overflow")

    assert play(script, compaction=Compaction(summarise_at=None)).result.ok


async def stored(journal):
    return [event async for page in journal.read("c") for event in page]


async def crashed_at_the_last_request(journal, wanted):
    """A journal that ends as the last request that is `wanted` has begun."""
    events, copy = await stored(journal), MemoryJournal()
    last = max(event.seq for event in events if isinstance(event, RequestStarted) and wanted(event))
    writer = await copy.open("c")
    await writer.append(events[:last], sync=True)
    await writer.close()
    return copy, last


def test_a_crash_during_a_summary_on_request_is_charged():
    async def main():
        steps = [call("echo", text=f"word{n} ", times=300) for n in range(6)]
        agent = Agent(
            ScriptedModel([*steps, "ok", "A summary."]), tools=[echo], journal=(first := MemoryJournal())
        )
        await agent.run("Go.", conversation="c")
        await agent.compact("c")
        journal, last = await crashed_at_the_last_request(first, lambda event: event.purpose == "summary")
        await Agent(ScriptedModel(["again"]), journal=journal).run("More.", conversation="c")
        return (await stored(journal))[last]

    assert VirtualClock().run(main()).usage.input_tokens > 1_000


def test_a_new_prompt_after_a_crash_ends_the_crashed_runs_subagents():
    async def main():
        spawn, first = call("spawn_subagent", task="Part.", background=True), MemoryJournal()
        model = ScriptedModel(lambda r: spawn if r.messages[-1].content == "Go." else "ok", latency=1)
        await Agent(model, subagents=True, journal=first).run("Go.", conversation="c")
        journal, last = await crashed_at_the_last_request(first, lambda event: event.agent)
        await Agent(model, subagents=True, journal=journal).run("More.", conversation="c")
        return (await stored(journal))[last:]

    assert [event.type for event in VirtualClock().run(main()) if event.agent][-1] == "run_finished"


def test_a_cut_attempt_is_charged_like_the_last_reply_even_if_that_filled_its_cap():
    first = reply("", call("echo", text="a"), usage=Usage(100, output_tokens=16_000))
    played = play([first, ModelError("The stream was cut.", billed=True), "ok"])
    assert played.requests[0].max_output_tokens == 16_000
    assert played.result.usage.output_tokens > 2 * 16_000


def capped_while_a_subagent_waits(budget, depth=1, background=True, during=None):
    """The main agent works until it is stopped. `depth` levels below it, a sub-agent waits for approval."""

    @tool(needs_approval=True)
    def deploy() -> str:
        raise AssertionError("Nobody approved this.")

    work = busy(times=50)

    def script(request):
        level = int(request.messages[0].content)
        if request.text_only:
            return f"Level {level} has this."
        if level == depth:
            return call("deploy")
        if len(request.messages) == 1:
            return call("spawn_subagent", task=str(level + 1), background=background or not level)
        return "Done here." if level else work(request)

    model = ScriptedModel(script, latency=1, prices=Prices(1, 1))
    settings = {"approver": lambda _: Wait(), "subagents": True, "journal": MemoryJournal()}
    return play(model, "0", tools=[echo, deploy], budget=budget, during=during, **settings)


@pytest.mark.parametrize("budget", [Budget(None, tokens=30_000), Budget(None, cost_usd=0.03)])
@pytest.mark.parametrize(("depth", "background"), [(1, True), (2, True), (2, False)])
def test_a_subagent_that_waits_when_a_cap_stops_its_parent_gives_its_closing_answer(
    budget, depth, background
):
    played = capped_while_a_subagent_waits(budget, depth, background)
    result, closing = played.result, [request for request in played.requests if request.text_only]
    assert [request.messages[0].content for request in closing] == [str(n) for n in range(depth, -1, -1)]
    for level, request in zip(range(depth, 0, -1), closing[1:], strict=True):
        assert f"Level {level} has this." in request.messages[-1].content
    assert result.stop_reason == ("token_capped" if budget.tokens else "cost_capped")
    assert (result.answer, result.pending) == ("Level 0 has this.", [])
    assert result.usage.total_tokens <= 30_000


def test_an_interrupt_in_the_closing_answer_of_a_waiting_subagent_ends_them_all():
    budget = Budget(None, tokens=30_000)
    seconds = capped_while_a_subagent_waits(budget, 2).seconds - 2.5
    played = capped_while_a_subagent_waits(budget, 2, during=after(seconds, lambda run: run.interrupt()))
    ends = {event.agent: event for event in played.of(RunFinished)}
    assert sum(request.text_only for request in played.requests) == 1
    assert [(end.stop_reason, end.paused) for end in ends.values()] == [("interrupted", False)] * 3
