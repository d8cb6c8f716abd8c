import asyncio
import random
import re
from dataclasses import replace
from itertools import count, pairwise

import pytest

from tenuto import (
    Agent,
    AssistantMessage,
    Budget,
    Compaction,
    ContextRewritten,
    Image,
    ModelError,
    Reply,
    RequestStarted,
    ToolResult,
    UserMessage,
    WarningRaised,
    tool,
    workspace_tools,
)
from tenuto.core.messages import Native
from tenuto.journal.memory import MemoryJournal
from tenuto.testing import ScriptedModel, call, reply
from tests.support.documents import PNG
from tests.support.runs import after, busy, echo, play

NO_MASK = Compaction(mask=False)


class Strict(ScriptedModel):
    """Refuses what doesn't fit its real window."""

    def __init__(self, script, window, says=None, names_it=True, **settings):
        super().__init__(script, context_window=says or window, **settings)
        self.window, self.names_it, self.refused = window, names_it, 0

    async def complete(self, request):
        answer = await super().complete(request)
        if answer.usage.input_tokens + request.max_output_tokens > self.window:
            self.refused += 1
            raise ModelError("Too long.", "overflow", window=self.window if self.names_it else None)
        return answer


def kinds(played):
    return [event.kind for event in played.of(ContextRewritten)]


@pytest.mark.parametrize(("chars", "clipped"), [(30_000, False), (30_001, True)])
def test_a_result_keeps_30000_characters(chars, clipped):
    content = play([call("echo", text="x", times=chars), "ok"]).results[0].content
    assert ("left out" in content) == clipped and 29_900 < len(content) <= 30_000


@pytest.mark.parametrize("calls", [1, 40])
def test_one_huge_result_or_forty_large_ones_never_overflow(calls):
    model = Strict(
        [[call("echo", text=f"{n}字 ", times=200_000 // calls) for n in range(calls)], "ok"], 16_000
    )
    played = play(model)
    first, second = (event.estimated_tokens for event in played.of(RequestStarted))
    assert played.result.ok and not model.refused and not kinds(played)
    assert second - first <= (1_700 if calls == 1 else 4_000 + calls * 60)


@tool(read_only=True)
async def photo(n: int) -> list:
    return [f"photo {n}", Image(PNG)]


def test_a_mask_says_that_it_took_the_images():
    model = ScriptedModel([*(call("photo", n=n) for n in range(40)), "ok"])
    assert "without its images" in Agent(model, tools=[photo]).run_sync("Look.").messages[2].content


def test_a_batch_keeps_the_images_that_fit_and_says_which_did_not():
    model = Strict([[call("photo", n=n) for n in range(12)], "ok"], 16_000)
    assert Agent(model, tools=[photo]).run_sync("Look.").ok and not model.refused
    results = [message for message in model.requests[-1].messages if isinstance(message, ToolResult)]
    assert len(results) == 12 and results[-1].images and not results[0].images
    assert all(bool(result.images) != ("not shown" in result.content) for result in results)


def test_a_step_too_long_for_the_window_still_shows_its_last_results():
    wide = [call("echo", text=f"result {n} ", times=30) for n in range(40)]
    played = play(Strict([wide, "ok"], 2_048), compaction=Compaction(summarise_at=None))
    assert played.result.ok and "result 39" in played.requests[1].messages[-1].content


def test_clipped_text_can_be_searched_and_paged_without_file_tools():
    whole = "".join(f"line {n} 字\n" for n in range(9_000, 14_000))
    pages = []

    def page(request):
        text, _, more = request.messages[-1].content.partition("\n[Go on with offset=")
        pages.append(text)
        return call("read_saved", path="call00001.txt", offset=int(more.split(".")[0])) if more else "ok"

    script = [call("big"), call("read_saved", search="LINE 12345 "), call("read_saved", path="call00001.txt")]
    played = play([*script, *[page] * 30], tools=[tool(name="big")(lambda: whole)], compaction=NO_MASK)
    head, search = (played.requests[n].messages[-1].content for n in (1, 2))
    assert (
        head.startswith("line 9000 ")
        and head.endswith("13999 字\n")
        and "/tenuto-saved/call00001.txt" in head
    )
    assert "line 12345 字" in search and "".join(pages) == whole


def test_old_results_are_masked_many_at_a_time_and_the_ten_newest_stay_whole():
    played = play(busy(times=400), budget=Budget(60))
    assert 1 <= kinds(played).count("mask") <= 5
    assert all(e.tokens_after < e.tokens_before for e in played.of(ContextRewritten))
    for request in played.requests:
        results = [message for message in request.messages if isinstance(message, ToolResult)]
        assert all(len(result.content) >= 1_200 for result in results[-10:])
    assert played.results[0].content == "[Old result, moved to /tenuto-saved/call00001.txt]"


def test_what_was_masked_or_summarised_away_can_still_be_read():
    work = busy(times=100, closing="a summary")
    last = [call("read_saved", path="/tenuto-saved/call00001.txt"), call("read_saved", search='"text":"n0 "')]
    turns = count()
    script = lambda r: work(r) if r.text_only or (n := next(turns)) < 150 else last if n == 150 else "ok"  # noqa: E731
    played = play(Strict(script, 16_000), budget=Budget(None))
    assert {"mask", "summary"} <= set(kinds(played))
    assert played.results[-2].content == "n0 " * 100 and "history.txt" in played.results[-1].content


@pytest.mark.parametrize(
    ("settings", "kind", "share"), [({}, "summary", 0.8), ({"summarise_at": None}, "trim", 0.95)]
)
def test_a_summary_comes_above_80_percent_and_a_trim_above_95(settings, kind, share):
    played = play(Strict(busy(times=50), 16_000), compaction=Compaction(mask=False, **settings))
    steps = [event.estimated_tokens for event in played.of(RequestStarted) if event.purpose == "step"]
    assert set(kinds(played)) == {kind} and (share - 0.02) * 12_000 < max(steps) <= share * 12_000


def test_a_summary_keeps_instructions_and_the_users_words_and_adds_the_runtimes_facts(tmp_path):
    journal, turns = MemoryJournal(), count()
    on = {
        "journal": journal,
        "start": {"conversation": "c"},
        "instructions": "Rule 7.",
        "compaction": NO_MASK,
    }
    tools = [echo, *workspace_tools(tmp_path, permissions="edit")]
    play(["X is done."], "Do X.", tools=tools, **on)
    first = [call("write_file", path="made.txt", content="x"), call("todo", items=[{"text": "Ship it"}])]
    work = busy(times=300, closing="Done: much.")
    model = Strict(lambda r: work(r) if next(turns) else first, 16_000, latency=1)
    played = play(
        model, "Do Y.", tools=tools, budget=Budget(30), during=after(2.5, lambda r: r.steer("In red.")), **on
    )
    asked = next(index for index, request in enumerate(played.requests) if request.text_only)
    then = played.requests[asked + 1]
    assert all(word in played.requests[asked].notice for word in ("Done", "In progress", "Next", "Dead ends"))
    assert [m.content for m in then.messages[:3]] == [
        "Do X.",
        "Do Y.",
        "In red.",
    ] and "Rule 7." in then.system
    note = then.messages[3]
    assert note.role == "notice" and re.search(
        'Done: much.*made.txt.*Ship it.*current.*"Do Y."', note.content, re.S
    )
    assert "Continue" in then.notice and "iterations left" not in then.notice
    assert played.result.iterations == 30


@pytest.mark.parametrize(
    "summary", ["", "word " * 9_000, ModelError("No.", "permanent")], ids=["empty", "long", "fault"]
)
def test_a_failed_summary_leads_to_a_trim_and_a_growing_pause(summary):
    model = Strict(busy(times=400, closing=summary), 8_000)
    played = play(model, compaction=NO_MASK, budget=Budget(120))
    tries = [event.iteration for event in played.of(RequestStarted) if event.purpose == "summary"]
    assert 3 <= len(tries) <= 5 and tries[-1] - tries[-2] > tries[1] - tries[0]
    assert set(kinds(played)) == {"trim"} and not model.refused
    assert "summary failed" in played.of(WarningRaised)[0].text


def test_a_request_for_a_summary_extends_the_request_before_it():
    played = play(Strict(busy(times=200, closing="Done."), 16_000), compaction=NO_MASK, budget=Budget(60))
    pairs = [(before, asked) for before, asked in pairwise(played.requests[:-1]) if asked.text_only]
    assert pairs and all(asked.messages[:-2] == before.messages for before, asked in pairs)


def test_another_model_can_summarise_within_its_own_window():
    small = Strict(lambda request: "short", 2_000, name="small")
    played = play(
        Strict(busy(times=200), 16_000), compaction=Compaction(mask=False, model=small), budget=Budget(40)
    )
    assert "summary" in kinds(played) and small.requests and not small.refused


def test_a_summary_yields_to_the_deadline():
    async def never(request):
        await asyncio.sleep(1e6)

    slow = Compaction(mask=False, model=ScriptedModel(never))
    played = play(Strict(busy(times=400), 8_000), compaction=slow, budget=Budget(duration=100))
    assert (played.result.stop_reason, played.result.answer, played.seconds) == (
        "duration_capped",
        "best so far",
        85,
    )


@pytest.mark.parametrize(("names_it", "most_refused"), [(True, 1), (False, 6)])
def test_an_overflow_teaches_the_real_window(names_it, most_refused):
    model = Strict(busy(times=300), 8_000, says=128_000, names_it=names_it)
    result = play(model, budget=Budget(80)).result
    assert (result.iterations, result.answer) == (80, "best so far") and 0 < model.refused <= most_refused


def test_a_request_that_was_refused_as_too_long_goes_again_smaller():
    steps = [call("echo", text=f"{n} ", times=500) for n in range(4)]
    played = play(
        [*steps, ModelError("Too long.", "overflow"), lambda r: "short" if r.text_only else "ok", "ok"]
    )
    sizes = [event.estimated_tokens for event in played.of(RequestStarted) if event.purpose == "step"]
    assert played.result.answer == "ok" and sizes[-1] < sizes[-2] * 0.8


def test_a_prompt_that_cannot_fit_fails_at_once_with_both_sizes_and_spoils_nothing():
    on = {"journal": MemoryJournal(), "start": {"conversation": "c"}}
    played = play(Strict([], 4_000), "word " * 4_000, **on)
    assert not played.requests and re.search(r"about 5,\d{3} tokens.* is 4,000", played.result.error)
    assert play(Strict(lambda request: "ok", 4_000), "Hello.", **on).result.answer == "ok"


def test_where_reasoning_is_bound_the_server_masks_and_a_summary_drops_it():
    work = busy(times=300)

    def signed(request):
        turn = work(request)
        calls = () if request.text_only else (turn,)
        return Reply(AssistantMessage("text", calls, native=Native("a", "m", "signature")))

    model = Strict(signed, 32_000)
    model.info = replace(model.info, binds_reasoning=True)
    played = play(model, budget=Budget(60))
    then = next(request for request in played.requests if "Continue" in (request.notice or ""))
    assert set(kinds(played)) == {"summary"} and then.clear_results and not then.past_notices
    assert [message.role for message in then.messages] == ["user", "notice"]


def test_compact_summarises_between_runs():
    agent = Agent(ScriptedModel(busy(times=200, closing="the gist")), tools=[echo], journal=MemoryJournal())
    agent.run_sync("Go.", conversation="c", budget=Budget(8))
    event = asyncio.run(agent.compact("c"))
    assert event.tokens_after < event.tokens_before / 2 and "the gist" in event.note
    assert asyncio.run(agent.compact("unknown")) is None


@pytest.mark.parametrize("seed", range(40))
def test_for_any_history_and_window_every_request_is_valid_and_fits(seed):
    rng = random.Random(seed)

    def text(most):
        return "".join(rng.choices(["word ", "字", "aB3", "{}\n"], k=12)) + "x" * int(most ** rng.random())

    def script(request):
        if request.text_only:
            return rng.choice(["", text(50), text(20_000)])
        calls = [
            call("echo", text=text(300), times=int(200 ** rng.random()))
            for _ in range(rng.choice([1, 2, 30]))
        ]
        return reply(text(20_000), *calls)

    async def steer(run):
        for _ in range(3):
            await asyncio.sleep(3.3)
            run.steer(text(30_000))

    model = Strict(script, int(10 ** rng.uniform(3.1, 4.5)), latency=1)
    settings = Compaction(mask=rng.random() < 0.5, summarise_at=rng.choice([None, 0.5, 0.8]))
    played = play(model, "The task.", compaction=settings, budget=Budget(15), during=steer, stall=None)
    assert (played.result.stop_reason, model.refused) == ("iteration_limited", 0)
    assert all(UserMessage("The task.") in request.messages for request in played.requests)


def test_a_skill_is_never_masked():
    @tool(read_only=True)
    def read_skill() -> str:
        return "Always do it this way. " * 500

    working = busy(times=1_000)
    played = play(
        lambda request: call("read_skill") if len(request.messages) == 1 else working(request),
        tools=[read_skill, echo],
        budget=Budget(40),
    )
    skill, first_read = played.results[:2]
    assert skill.content.startswith("Always") and first_read.content.startswith("[Old result")
