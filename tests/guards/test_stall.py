"""The stall guard in a live run. A step here is (tool, argument, result); an error result starts with "!"."""

import pytest

from tenuto import Agent, Budget, Notice, Prices, StallGuard, ToolError, ToolResult, Usage, tool
from tenuto.core.events import GuardNudged, GuardStopped, ReplyReceived
from tenuto.testing import ScriptedModel, VirtualClock, call, reply

LONG = "a result that is long enough to tell the model something, and more"
STRICT = StallGuard(strict=True)


class Watched:
    """Plays the steps, then answers. A string among them steers, and a list is one batch."""

    def __init__(self, steps, stall=StallGuard(), usage=None, **budget):  # noqa: B008
        self._steps, self._results, self._usage = list(steps), [], usage
        self.strikes, self.warnings, self.stopped_at = [], [], None
        tools = [self._tool(name) for name in ("look", "edit", "build", "next", "wait")]
        self.model = ScriptedModel(self._turn, prices=Prices(3, 15, cache_read=0.3), context_window=10**6)
        agent = Agent(self.model, tools=tools, stall=stall, budget=Budget(**{"iterations": None} | budget))
        VirtualClock().run(self._watch(agent))

    @property
    def seen(self):
        """The iterations after which came a strike, a nudge without one, and the stop."""
        return self.strikes, self.warnings, self.stopped_at

    def _tool(self, name):
        async def function(at: str, also: int = 0) -> str:
            result = self._results.pop(0)
            if result.startswith("!"):
                raise ToolError(result)
            return result

        function.__name__ = name
        return tool(function)

    def _turn(self, request):
        if request.text_only or not self._steps:
            return "What I have."
        step = self._steps.pop(0)
        if self._steps and isinstance(self._steps[0], str):
            self._run.steer(self._steps.pop(0))
        batch = step if isinstance(step, list) else [step]
        self._results += [result for _, _, result in batch]
        calls = [call(name, **at if isinstance(at, dict) else {"at": str(at)}) for name, at, _ in batch]
        return reply("", *calls, usage=self._usage)

    async def _watch(self, agent):
        iteration = 0
        async with agent.start("Go.") as self._run:
            async for event in self._run:
                iteration += isinstance(event, ReplyReceived)
                if isinstance(event, GuardNudged):
                    (self.strikes if event.strike else self.warnings).append(iteration)
                elif isinstance(event, GuardStopped):
                    self.stopped_at = iteration
            self.result = await self._run.result()


QUIET = ([], [], None)


def same(times, at="a"):
    return [("look", at, "same")] * times


def keyed(letters):
    """A call for each letter, with a short result that never changes."""
    return [("look", letter, letter) for letter in letters]


def fresh(count, start=0):
    return [("look", f"new {number}", "new") for number in range(start, start + count)]


@pytest.mark.parametrize("stall", [StallGuard(), STRICT])
def test_three_distinct_calls_in_ten_are_a_groove_and_four_are_not(stall):
    assert Watched(keyed("abcabacbab"), stall).seen == ([10], [], None)
    assert Watched(keyed("abcdabacba"), stall).seen == QUIET


@pytest.mark.parametrize("stall", [StallGuard(), STRICT])
def test_nine_calls_are_too_few_to_judge(stall):
    assert Watched(keyed("abcabacba"), stall).seen == QUIET


@pytest.mark.parametrize("stall", [StallGuard(), STRICT])
def test_a_strike_clears_the_window_so_the_stop_takes_ten_more_calls(stall):
    assert Watched(keyed("abcabacbab" + "abcabacba"), stall).seen == ([10], [], None)
    assert Watched(keyed("abcabacbab" * 2), stall).seen == ([10], [], 20)


def test_the_order_of_arguments_does_not_make_another_call():
    steps = [("look", {"at": "a", "also": 1}, "same"), ("look", {"also": 1, "at": "a"}, "same")] * 2
    assert Watched([*steps, steps[0]]).strikes == [5]


def test_one_pair_five_times_in_a_row_is_a_groove_and_four_times_is_not():
    assert Watched(same(4)).seen == QUIET
    assert Watched(same(5)).seen == ([5], [], None)
    assert Watched(same(9)).seen == ([5], [], None)
    assert Watched(same(30)).seen == ([5], [], 10)


@pytest.mark.parametrize("period", [2, 3, 4, 12])
def test_a_cycle_is_a_groove_on_its_third_time_and_not_a_call_sooner(period):
    cycle = keyed("abcdefghijkl"[:period])
    assert Watched((cycle * 3)[:-1]).seen == QUIET
    assert Watched(cycle * 7).seen == ([3 * period], [], 6 * period)


def test_a_cycle_of_thirteen_is_never_stopped():
    assert Watched(keyed("abcdefghijklm") * 7).seen == QUIET


def test_a_stalled_run_ends_with_a_closing_answer_and_a_nudge_stored_after_the_results():
    run = Watched(same(30))
    assert (run.result.stop_reason, run.result.partial, run.result.answer) == (
        "stalled",
        True,
        "What I have.",
    )
    assert run.result.limits_hit == ["stalled"]
    assert run.model.requests[-1].text_only
    (at,) = [at for at, message in enumerate(run.result.messages) if isinstance(message, Notice)]
    assert isinstance(run.result.messages[at - 1], ToolResult)
    assert "change your approach" in run.result.messages[at].content


def test_a_wide_batch_earns_one_strike_so_the_model_always_sees_the_nudge_before_a_stop():
    assert Watched([same(25)]).seen == ([1], [], None)


@pytest.mark.parametrize(
    "form",
    [
        "at 2026-03-01T10:00:{:02}Z",
        "[12:00:{:02}] idle",
        "1 failed in 0.{:02}s",
        "took 1{} ms",
        "t=17000000{:02}",
    ],
)
def test_timestamps_and_durations_are_not_news(form):
    assert Watched([("look", "a", form.format(number)) for number in range(20)]).seen == ([5], [], 10)


@pytest.mark.parametrize("form", ["{}% done", "{} passed", "step {} of 90", "downloaded {} MB"])
def test_other_numbers_are_news(form):
    assert Watched([("look", "a", form.format(number)) for number in range(30)]).seen == ([], [10], None)


def test_polling_is_stopped_once_the_news_dries_up():
    steps = [("look", "a", f"line {number}") for number in range(12)] + same(20)
    assert Watched(steps).seen == ([17], [10], 22)


def test_the_wait_tool_never_counts():
    assert Watched([("wait", "job", "still running")] * 40).seen == QUIET
    assert Watched([("wait", "job", "still running")] * 40, STRICT).seen == QUIET


def revisits(again, result=LONG):
    first = [("look", letter, result) for letter in "abcdef"]
    return first + first[::-1][:again]


def test_five_of_the_last_ten_pairs_seen_before_earn_a_nudge_and_four_do_not():
    assert Watched(revisits(4) + fresh(1)).seen == QUIET
    assert Watched(revisits(5)).seen == ([], [11], None)


def test_near_empty_results_are_not_counted_as_seen_before():
    assert Watched(revisits(5, "x" * 59)).seen == QUIET
    assert Watched(revisits(5, "x" * 60)).seen == ([], [11], None)


def failing(times):
    return [("look", number, "!No such file.") for number in range(times)]


def test_the_same_error_five_times_under_varying_arguments_earns_a_nudge_and_four_times_does_not():
    assert Watched(failing(4)).seen == QUIET
    assert Watched(failing(5)).seen == ([], [5], None)
    assert Watched([("look", number, f"!No file {number}.") for number in range(10)]).seen == QUIET


def test_weak_signs_never_stop_a_run_even_after_a_strike():
    assert Watched(failing(60)).seen == ([], [5], None)
    assert Watched(same(5) + failing(8) + revisits(6)).seen == ([5], [], None)


def test_a_strike_expires_after_twenty_new_pairs_in_a_row_and_not_after_nineteen():
    assert Watched(same(5) + fresh(19) + same(5)).seen == ([5], [], 29)
    assert Watched(same(5) + fresh(20) + same(5)).seen == ([5, 30], [], None)
    assert Watched(same(5) + fresh(10) + same(1) + fresh(10, 10) + same(5)).seen == ([5], [], 31)


def test_a_message_from_the_user_clears_the_strike_and_the_window():
    assert Watched([*same(9), "Keep trying.", *same(5)]).seen == ([5, 14], [], None)
    assert Watched([*same(4), "Keep trying.", *same(4)]).seen == QUIET


def test_strict_keeps_the_first_rule_alone():
    assert Watched(same(9), STRICT).seen == QUIET
    assert Watched(keyed("abcd") * 8 + failing(6) + revisits(6), STRICT).seen == QUIET
    assert Watched([("look", "a", f"{number}%") for number in range(30)], STRICT).seen == ([10], [], 20)


def test_the_guard_can_be_switched_off():
    assert Watched(same(30), None).seen == QUIET


def test_a_reply_that_repeats_itself_is_aborted_with_a_nudge_and_a_second_one_stops_the_run():
    sentence = "Let me check the file once more. "
    nudged = Agent(ScriptedModel([sentence * 200, "Done."])).run_sync("Go.")
    assert (nudged.stop_reason, nudged.answer) == ("completed", "Done.")
    assert not any(sentence in message.content for message in nudged.messages)
    stopped = Agent(ScriptedModel([sentence * 200, sentence * 200, "What I have."])).run_sync("Go.")
    assert (stopped.stop_reason, stopped.answer) == ("stalled", "What I have.")
    assert Agent(ScriptedModel([sentence * 60])).run_sync("Go.").answer == sentence * 60


def test_polling_a_build_whose_output_grows_is_nudged_once_and_never_stopped():
    steps = [
        s for n in range(40) for s in (("look", "log", f"compiled {n} files"), ("build", "sleep 5", "ok"))
    ]
    run = Watched(steps)
    assert run.seen == ([], [10], None)
    assert run.result.ok


def test_building_again_after_each_new_edit_is_never_struck():
    steps = [
        s for n in range(30) for s in (("build", "make", f"!{LONG}"), ("edit", f"change {n}", "Edited."))
    ]
    run = Watched(steps)
    assert (run.strikes, run.stopped_at, run.result.ok) == ([], None, True)
    assert len(run.warnings) <= 1


def test_an_edit_that_only_undoes_the_last_one_is_no_progress():
    build = ("build", "make", "!error: undefined name")
    run = Watched([build, ("edit", "a to b", "Edited."), build, ("edit", "b to a", "Edited.")] * 10)
    assert run.result.stop_reason == "stalled"
    assert run.stopped_at <= 24


def test_stepping_a_debugger_is_not_stopped_and_its_tool_can_be_exempted():
    stepping = [("next", "", f"at line {number}") for number in range(40)]
    assert Watched(stepping).seen == ([], [10], None)
    assert Watched(stepping + [("next", "", "ok")] * 20, StallGuard(exempt=["next"])).seen == QUIET


def test_an_exempt_tool_does_not_hide_the_groove_of_another():
    steps = [step for number in range(15) for step in (*same(1), ("next", number, f"at line {number}"))]
    assert Watched(steps, StallGuard(exempt=["next"])).seen == ([9], [], 19)


def test_two_calls_in_turn_with_constant_results_are_stopped():
    assert Watched(keyed("ab") * 50).seen == ([6], [], 12)


def test_a_poll_that_never_has_news_is_stopped_after_ten_and_its_cached_tokens_are_paid_for():
    usage = Usage(input_tokens=200_000, cache_read_tokens=200_000)
    run = Watched([("look", "job", "no new output")] * 1_535, usage=usage)
    assert run.seen == ([5], [], 10)
    assert run.result.cost_usd == pytest.approx(10 * 200_000 * 0.3 / 1e6, rel=0.02)
