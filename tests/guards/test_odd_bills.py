"""The caps against servers that bill unlike the estimate."""

import asyncio
import zlib
from dataclasses import replace
from itertools import count

import pytest

from tenuto import (
    Budget,
    File,
    ModelError,
    Prices,
    ReplyReceived,
    RequestFailed,
    RequestStarted,
    Usage,
    WarningRaised,
    tool,
)
from tenuto.testing import ScriptedModel, call
from tests.simulation.tools import png
from tests.support.runs import after, busy, echo, play

PRICES = Prices(3, 15)


class Server(ScriptedModel):
    """Keeps its own bill. `bill(request, usage)` is what it charges for an attempt."""

    def __init__(self, script, bill, *, reports=True, cuts=lambda: False):
        super().__init__(script, prices=PRICES, latency=1)
        self.billed, self._bill, self._reports, self._cuts = 0.0, bill, reports, cuts

    async def complete(self, request):
        answer = await super().complete(request)
        usage = self._bill(request, answer.usage)
        self.billed += PRICES.cost(usage)
        if self._cuts():
            raise ModelError("The stream was cut.", billed=True)
        return replace(answer, usage=usage if self._reports else None)


def hidden_reasoning(request, usage):
    return replace(usage, output_tokens=min(5_000, request.max_output_tokens))


def warnings(played):
    return [event.text for event in played.of(WarningRaised)]


def test_a_server_that_reports_no_usage_is_warned_of_once_and_its_cost_is_incomplete():
    played = play(Server(busy(), hidden_reasoning, reports=False), budget=Budget(5, cost_usd=0.5))
    assert not played.result.cost_complete and played.result.cost_usd > 0
    assert ["reports no usage" in text for text in warnings(played)] == [True]


def test_a_usage_of_nothing_is_no_usage():
    result = play(Server(["ok"], lambda *_: Usage()), budget=Budget(cost_usd=1)).result
    assert result.cost_usd > 0 and not result.cost_complete


@pytest.mark.parametrize("cap", [0.3, 0.5, 1, 2])
@pytest.mark.parametrize("first_whole", [0, 1, 2])
def test_a_cap_holds_when_two_streams_in_three_are_cut(cap, first_whole):
    numbers = count()
    server = Server(busy(), hidden_reasoning, cuts=lambda: next(numbers) % 3 != first_whole)
    played = play(server, budget=Budget(cost_usd=cap))
    assert played.result.stop_reason == "cost_capped" and cap / 2 < server.billed <= cap
    assert played.result.cost_complete == (first_whole == 0)
    first_reply = played.of(ReplyReceived)[0].seq
    caps = {event.seq + 1: event.max_output_tokens for event in played.of(RequestStarted)}
    later = [event for event in played.of(RequestFailed) if event.seq > first_reply]
    assert all(event.usage.output_tokens == min(5_000, caps[event.seq]) for event in later)


@pytest.mark.parametrize("cap", [0.25, 0.35, 0.6])
def test_a_cap_holds_with_large_images(cap):
    def bill(request, usage):
        images = sum(len(getattr(message, "images", ())) for message in request.messages)
        return Usage(300 + 4_784 * images, output_tokens=request.max_output_tokens)

    server = Server(busy(), bill)
    play(server, budget=Budget(cost_usd=cap), start={"images": [png(2_000, 2_000)] * 20})
    assert server.billed <= cap


def first_estimate(model=None, **start):
    return play(model or ["ok"], start=start).of(RequestStarted)[0].estimated_tokens


def test_an_image_is_counted_as_its_model_counts_it():
    model = ScriptedModel(["ok"])
    model.info = replace(model.info, image_tokens=lambda width, height: width + height)
    assert first_estimate(model, images=[png(300, 20)]) - first_estimate() == 320


def test_a_large_image_still_fits_a_small_window():
    assert play(ScriptedModel(["ok"], context_window=4_096), start={"images": [png(2_000, 2_000)]}).result.ok


PAGES = b"<</Type /Pages>>" + b"<</Type/Page>>" * 7


@pytest.mark.parametrize(
    ("file", "least", "most"),
    [
        (File(b"%PDF-1.4\n" + PAGES, "application/pdf"), 17_500, 17_500),
        (
            File(b"%PDF-1.5\n<</Type/ObjStm>>stream\n" + zlib.compress(PAGES), "application/pdf"),
            17_500,
            17_500,
        ),
        (File(b"word " * 4_000, "text/plain"), 4_000, 6_000),
    ],
    ids=["pdf", "compressed pdf", "text"],
)
def test_files_are_in_the_estimate(file, least, most):
    assert least <= first_estimate(files=[file]) - first_estimate() <= most


@pytest.mark.parametrize("cap", [0.06, 0.1, 0.2])
def test_a_cap_holds_when_the_first_request_is_billed_at_nearly_three_times_the_estimate(cap):
    server = Server(busy(), lambda r, u: Usage(int(u.input_tokens * 2.8), output_tokens=r.max_output_tokens))
    play(server, "word " * 4_000, budget=Budget(cost_usd=cap))
    assert 0 < server.billed <= cap


def test_a_bill_that_nobody_could_foresee_is_told_and_ends_the_spending():
    played = play(Server(busy(), lambda *_: Usage(90_000, output_tokens=9)), budget=Budget(cost_usd=0.1))
    assert len(played.requests) == 1 and played.result.stop_reason == "cost_capped"
    assert "The cap of $0.1 was passed: scripted billed 90,000 input" in warnings(played)[0]


def test_a_gateways_own_prompt_is_still_expected_after_a_mask():
    @tool(read_only=True)
    def big() -> str:
        return "word " * 5_000

    small = [call("echo", text=str(n)) for n in range(10)]
    more = [call("echo", text=letter) for letter in "abcd"]
    script = iter([call("big"), small, *more])
    server = Server(
        lambda r: next(script, "ok"), lambda _, u: replace(u, input_tokens=u.input_tokens + 3_000)
    )
    server._cuts = lambda: any("Old result" in m.content for m in server.requests[-1].messages)
    played = play(server, tools=[big, echo], max_wait=0)
    assert played.of(RequestFailed)[0].usage.input_tokens > 2_500


@pytest.mark.parametrize("background", [False, True])
@pytest.mark.parametrize("cap", [0.3, 1])
@pytest.mark.parametrize("verbose", [False, True])
def test_every_subagent_that_a_cap_stops_reports(background, cap, verbose):
    working = busy(times=300, closing="my report")

    def script(request):
        if len(request.messages) == 1 and "You are a sub-agent" not in request.system:
            return [call("spawn_subagent", task=f"part {n}", background=background) for n in range(5)]
        return working(request)

    def bill(request, usage):
        return replace(usage, output_tokens=min(1_000, request.max_output_tokens)) if verbose else usage

    server = Server(script, bill)
    played = play(server, subagents=True, budget=Budget(cost_usd=cap))
    closed = [event.agent for event in played.of(ReplyReceived) if event.purpose == "closing"]
    assert len(set(closed)) == 6 and closed[-1] == "" and server.billed <= cap
    reports = [message.content for message in played.result.messages if "my report" in message.content]
    assert sum("cost" in text for text in reports) == 5 and "cost_capped" in played.result.limits_hit


def test_a_subagent_that_cannot_afford_a_step_is_said_not_to_have_started():
    working = busy(closing="my report")
    tasks = [call("spawn_subagent", task=f"part {n}") for n in range(5)]
    server = Server(
        lambda r: working(r) if len(r.messages) > 1 or "You are a sub-agent" in r.system else tasks,
        lambda r, usage: replace(usage, output_tokens=min(1_000, r.max_output_tokens)),
    )
    reports = [
        result.content for result in play(server, subagents=True, budget=Budget(cost_usd=0.1)).results[:5]
    ]
    assert {("my report" in text, "not started" in text) for text in reports} == {
        (True, False),
        (False, True),
    }


def test_a_request_whose_output_was_never_seen_leaves_the_cost_incomplete():
    async def ignore_the_stop(request):
        try:
            await asyncio.sleep(60)
        finally:
            await asyncio.sleep(30)

    server = Server([call("echo", text="a"), ignore_the_stop], hidden_reasoning)
    assert not play(server, during=after(9, lambda run: run.interrupt())).result.cost_complete
