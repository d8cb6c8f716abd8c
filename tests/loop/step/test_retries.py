import asyncio
from dataclasses import replace

import pytest

from tenuto import (
    Agent,
    AssistantMessage,
    Budget,
    ContextRewritten,
    ModelError,
    ModelSwitched,
    Reply,
    RequestFailed,
    RetryScheduled,
    TextDelta,
    TextDiscarded,
)
from tenuto.core.messages import Native
from tenuto.testing import ScriptedModel, VirtualClock, call, reply
from tests.support.runs import play

FIRST = call("echo", text="a")


def down_until(clock, seconds):
    return lambda request: (
        FIRST if len(request.messages) == 1 else "ok" if clock.now > seconds else ModelError("503")
    )


class Streams(ScriptedModel):
    """Each attempt is a list of text pieces, seconds of silence, pings (None) and a last fault."""

    async def stream(self, request, on_delta):
        self.requests.append(request)
        text = ""
        for item in next(self._script):
            if isinstance(item, Exception):
                raise item
            if isinstance(item, int):
                await asyncio.sleep(item)
            else:
                on_delta("ping" if item is None else "text", item or "")
                text += item or ""
        return reply(text)


def test_before_the_first_success_it_gives_up_within_seconds():
    played = play(lambda request: ModelError("Can't connect."))
    assert (played.result.stop_reason, played.result.error) == ("failed", "Can't connect.")
    assert played.seconds <= 6 and len(played.of(RetryScheduled)) == len(played.requests) - 1 == 4


@pytest.mark.parametrize(("outage", "reason"), [(3_500, "completed"), (3_700, "failed")])
def test_after_a_success_it_rides_out_an_hour(outage, reason):
    clock = VirtualClock()
    played = play(down_until(clock, outage), clock=clock)
    assert played.result.stop_reason == reason and played.seconds <= 3_600
    assert sum(e.seconds for e in played.of(RetryScheduled)) == pytest.approx(played.seconds, abs=0.1)


def test_an_outage_ends_at_the_deadline_with_an_answer():
    clock = VirtualClock()
    played = play(down_until(clock, 999), clock=clock, budget=Budget(duration=100))
    assert played.result.stop_reason == "duration_capped" and played.result.answer and played.seconds <= 100


def test_a_retry_is_an_event_even_if_the_machine_stood_still_for_longer_than_its_wait(monkeypatch):
    clock = VirtualClock()
    monkeypatch.setattr("tenuto.loop.step.backoff.one_line", lambda text, width: clock.advance(5) or text)
    assert len(play([ModelError("503"), "ok"], clock=clock).of(RetryScheduled)) == 1


def test_a_permanent_fault_fails_at_once():
    played = play([FIRST, ModelError("No credit.", "permanent")])
    assert (played.result.error_kind, played.seconds, len(played.requests)) == ("provider", 0, 2)


def test_retry_after_is_obeyed_by_every_run_on_the_endpoint():
    clock, times = VirtualClock(), []

    def script(request):
        times.append(clock.now)
        return ModelError("429", retry_after=12) if len(times) == 1 else "ok"

    async def both():
        model = ScriptedModel(script)
        model.info = replace(model.info, endpoint="one")
        first = asyncio.create_task(Agent(model).run("a"))
        await asyncio.sleep(1)
        return await Agent(model).run("b"), await first

    assert all(result.ok for result in clock.run(both())) and 12 <= min(times[1:]) <= max(times) <= 13


def test_the_fallback_takes_over_when_the_provider_stays_down():
    clock = VirtualClock()
    played = play(down_until(clock, 9_999), clock=clock, fallback_model=ScriptedModel(["spare"], name="b"))
    assert played.result.answer == "spare" and played.seconds <= 60
    assert [event.model for event in played.of(ModelSwitched)] == ["b"]


def test_a_blip_does_not_switch_models():
    assert play([FIRST, ModelError("503"), "ok"], fallback_model=ScriptedModel([])).result.answer == "ok"


def shown(played):
    text = ""
    for event in played.events:
        text = (
            ""
            if isinstance(event, TextDiscarded)
            else text + event.text
            if isinstance(event, TextDelta)
            else text
        )
    return text


@pytest.mark.parametrize(
    ("second", "discards"),
    [(["One t", "wo three"], 0), (["One, ", "two"], 1), (["One"], 1), (["One two"], 0)],
)
def test_the_text_of_a_cut_stream_is_charged_and_not_shown_twice(second, discards):
    played = play(
        Streams([["One ", "two", ModelError("cut", billed=True)], ["On", ModelError("cut")], second])
    )
    assert shown(played) == played.result.answer == "".join(second)
    assert len(played.of(TextDiscarded)) == discards
    assert (
        played.of(RequestFailed)[0].usage.input_tokens > 0 == played.of(RequestFailed)[1].usage.input_tokens
    )


@pytest.mark.parametrize(
    ("attempt", "retried"),
    [
        ([119, "a"], False),
        ([121, "a"], True),
        (["a", 59, "b", 59, "c"], False),
        (["a", 61, "b"], True),
        (["a", *[30, None] * 15, "b"], False),
        (["a", *[30, None] * 25, "b"], True),
    ],
)
def test_silence_is_a_fault_and_pings_cannot_hide_it_for_ever(attempt, retried):
    played = play(Streams([attempt, ["again"]]))
    assert (played.result.answer == "again") == retried and played.result.ok


def test_refused_reasoning_is_dropped_once_and_recorded():
    signed = Reply(AssistantMessage("", (FIRST,), "hm", native=Native("x", "m", {"signature": "s"})))
    refused = ModelError("bad signature", "reasoning")
    played = play([signed, refused, "ok"])
    assert played.requests[1].messages[1].native and not played.requests[2].messages[1].native
    assert [event.kind for event in played.of(ContextRewritten)] == ["reasoning"]
    assert play([signed, refused, refused]).result.stop_reason == "failed"


LOOPING = ["I will check it. ", "Let me look again. "] * 5_000


def test_a_reply_that_repeats_itself_is_aborted_early():
    played = play(Streams([LOOPING, ["Fine."]]))
    assert shown(played) == played.result.answer == "Fine."
    assert sum(len(event.text) for event in played.of(TextDelta)) < 3_000


def test_a_second_repeating_reply_stops_the_run():
    result = play(Streams([LOOPING, LOOPING, ["Best so far."]])).result
    assert (result.stop_reason, result.answer) == ("stalled", "Best so far.")


@pytest.mark.parametrize(
    "pieces", [["-"] * 9_000, ["word "] * 3_000, [f"Row {n} is fine.\n" for n in range(999)]]
)
def test_rules_padding_and_tables_are_not_repetition(pieces):
    assert play(Streams([pieces])).result.answer == "".join(pieces)
