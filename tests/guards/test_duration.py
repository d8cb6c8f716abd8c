import asyncio

import pytest

from tenuto import Budget, tool
from tenuto.testing import ScriptedModel, call
from tests.support.runs import busy, play


@pytest.mark.parametrize("limit", ["duration", "timeout"])
@pytest.mark.parametrize(("seconds", "reason"), [(84.9, "completed"), (85.1, "duration_capped")])
def test_work_stops_at_85_percent_even_in_a_batch(limit, seconds, reason):
    played = play([call("nap", seconds=seconds), "ok"], budget=Budget(**{limit: 100}))
    assert (played.result.stop_reason, played.result.answer) == (reason, "ok")
    assert [c.state for c in played.result.stopped_tool_calls] == ["interrupted"] * (seconds > 85)


@pytest.mark.parametrize(("limit", "reason"), [("duration", "duration_capped"), ("timeout", "timed_out")])
def test_a_start_up_that_hangs_ends_within_the_limit(limit, reason):
    class Loading(ScriptedModel):
        async def describe(self, progress):
            await asyncio.sleep(1_000)

    played = play(Loading([]), budget=Budget(**{limit: 100}))
    assert played.result.stop_reason == reason and played.result.answer and played.seconds <= 100


@pytest.mark.parametrize(
    ("percent", "word"),
    [(49.9, None), (50, "Plan"), (79.9, "Plan"), (80, "Consolidate"), (89.9, "Consolidate"), (90, "Answer")],
)
def test_notices_come_at_50_80_and_90_percent_of_the_work_time(percent, word):
    notice = play([call("nap", seconds=percent * 17), "ok"], budget=Budget(duration=2_000)).requests[1].notice
    assert word in notice if word else notice is None


def test_a_slow_request_is_cut_and_a_slow_closing_answer_ends_before_the_limit():
    played = play(ScriptedModel(busy(), latency=60), budget=Budget(duration=500, timeout=100))
    assert played.seconds == pytest.approx(98) and played.result.limits_hit == ["duration_capped"]
    assert "echo (1)" in played.result.answer


def test_the_time_out_covers_a_start_up_that_hangs():
    class Hanging(ScriptedModel):
        async def describe(self, progress):
            await asyncio.sleep(1e6)

    played = play(Hanging([]), budget=Budget(timeout=100))
    assert (played.result.stop_reason, played.result.partial, played.seconds) == ("timed_out", False, 100)


@pytest.mark.parametrize(("limit", "reason"), [("timeout", "completed"), ("duration", "duration_capped")])
def test_waiting_for_an_approval_extends_the_time_out_alone(limit, reason):
    async def approver(request):
        await asyncio.sleep(5_000)
        return True

    pay = tool(name="pay", needs_approval=True)(lambda: "paid")
    played = play([call("pay"), "ok"], tools=[pay], approver=approver, budget=Budget(**{limit: 100}))
    assert played.result.stop_reason == reason
