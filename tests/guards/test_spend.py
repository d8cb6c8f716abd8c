import random
from dataclasses import replace

import pytest

from tenuto import (
    Agent,
    Budget,
    GuardStopped,
    ModelError,
    Prices,
    ReplyReceived,
    RequestStarted,
    Usage,
    WarningRaised,
)
from tenuto.testing import ScriptedModel, call, reply
from tests.support.runs import busy, echo, play

PRICES = Prices(3, 15, 0.3, 3.75)


class Caching(ScriptedModel):
    """Bills as a provider with a prefix cache does."""

    async def complete(self, request):
        answer = await super().complete(request)
        usage, read = answer.usage, request.memo.get("cached", 0)
        request.memo["cached"] = usage.input_tokens - 100
        cached = replace(usage, cache_read_tokens=read, cache_write_tokens=usage.input_tokens - read)
        return replace(answer, usage=cached)


@pytest.mark.parametrize("cap", [8_000, 20_000, 100_000, 1_000_000])
def test_many_small_steps_use_most_of_a_token_cap(cap):
    result = play(busy(times=5), budget=Budget(None, tokens=cap)).result
    assert (result.stop_reason, result.answer) == ("token_capped", "best so far")
    assert 0.8 * cap <= result.usage.total_tokens <= cap


@pytest.mark.parametrize("kind", [ScriptedModel, Caching])
@pytest.mark.parametrize("cap", [0.15, 0.5, 2])
def test_many_small_steps_use_most_of_a_cost_cap(kind, cap):
    result = play(kind(busy(times=20), prices=PRICES), budget=Budget(None, cost_usd=cap)).result
    assert (result.stop_reason, result.answer, result.cost_complete) == ("cost_capped", "best so far", True)
    assert 0.8 * cap <= result.cost_usd <= cap


class Billing(ScriptedModel):
    """Bills by a rule of its own, whatever the output cap."""

    def __init__(self, input_tokens, output_tokens):
        super().__init__(busy(times=5), prices=Prices(3, 15))
        self._bill = lambda usage: Usage(input_tokens(usage.input_tokens), output_tokens=output_tokens)

    async def complete(self, request):
        answer = await super().complete(request)
        return replace(answer, usage=self._bill(answer.usage))


@pytest.mark.parametrize("count", [lambda n: 100, lambda n: n // 4], ids=["fixed", "a quarter"])
def test_a_provider_that_bills_far_less_than_the_estimate_still_gets_most_of_the_cap(count):
    result = play(Billing(count, 20), budget=Budget(None, tokens=10_000)).result
    assert result.answer == "best so far" and 8_000 <= result.usage.total_tokens <= 10_000


@pytest.mark.parametrize("steps", [2.5, 3.9, 5.9])
@pytest.mark.parametrize(("given", "made"), [(1_000, 200), (1_000, 1_000), (10_000, 1_000)])
def test_a_cap_holds_on_a_server_that_bills_a_flat_rate_and_ignores_the_output_cap(given, made, steps):
    cap = steps * (given * 3 + made * 15) / 1e6
    result = play(Billing(lambda n: given, made), budget=Budget(cost_usd=cap)).result
    assert result.answer == "best so far" and result.cost_usd <= cap


@pytest.mark.parametrize(
    ("percent", "word"),
    [(49, None), (51, "Plan"), (69, "Plan"), (71, "Consolidate"), (89, "Consolidate"), (91, "Answer")],
)
def test_notices_come_as_for_iterations_after_the_reserve(percent, word):
    first = replace(reply("", call("echo", text="a")), cost_usd=percent / 100 * 0.96 * 1.5)
    played = play(ScriptedModel([first, "ok"], prices=PRICES), budget=Budget(cost_usd=1.5))
    notice = played.requests[1].notice
    assert word in notice if word else notice is None


def test_a_cap_too_small_for_one_request_says_so_and_spends_nothing():
    played = play(busy(), budget=Budget(tokens=50))
    assert (played.result.stop_reason, played.requests) == ("token_capped", [])
    assert "cap of 50 tokens" in played.result.answer


def test_a_cost_cap_says_at_the_start_that_it_cannot_count_an_unpriced_model():
    played = play([reply("ok", usage=Usage(9_000_000))], budget=Budget(cost_usd=0.01))
    assert played.result.ok and played.result.cost_usd is None
    assert "no known price" in played.of(WarningRaised)[0].text


@pytest.mark.parametrize("cap", [4_000, 5_000, 6_000])
def test_results_shrink_so_that_the_closing_answer_can_read_them(cap):
    wide = [call("echo", text=f"word{n} ", times=4_000) for n in range(5)]
    played = play(lambda r: "best" if r.text_only else wide, budget=Budget(tokens=cap))
    assert played.result.answer == "best" and played.result.usage.total_tokens <= cap
    assert "word4" in played.requests[-1].messages[-1].content


def delegating(bill=None):
    """The main agent keeps starting sub-agents in the background, and they keep busy."""
    working = busy()

    def script(request):
        turn = working(request)
        if not (request.text_only or "You are a sub-agent" in request.system):
            turn = [call("spawn_subagent", task=f"{turn.arguments}{n}", background=True) for n in range(6)]
        if not bill:
            return turn
        calls = [] if isinstance(turn, str) else turn if isinstance(turn, list) else [turn]
        return reply("" if calls else turn, *calls, usage=bill(request))

    return ScriptedModel(script, latency=1)


@pytest.mark.parametrize("cap", [20_000, 40_000])
def test_a_parent_does_not_stop_early_for_the_reserves_of_children_that_its_stop_would_end(cap):
    result = play(delegating(), subagents=True, budget=Budget(tokens=cap)).result
    assert result.answer == "best so far" and 0.8 * cap <= result.usage.total_tokens <= cap


@pytest.mark.parametrize("cap", [10_000, 12_000, 30_000])
def test_no_child_starts_a_request_once_its_parent_has_stopped(cap):
    model = delegating(lambda request: Usage(300, output_tokens=request.max_output_tokens))
    events = play(model, subagents=True, budget=Budget(tokens=cap)).events
    stop = next(event for event in events if isinstance(event, GuardStopped) and not event.agent)
    assert not [e for e in events if isinstance(e, RequestStarted) and e.agent and e.seq > stop.seq]


@pytest.mark.parametrize("cap", [3_300, 3_900, 4_500])
def test_a_new_child_expects_as_much_output_as_the_main_agent_was_billed(cap):
    model = delegating(lambda request: Usage(300, output_tokens=1_000))
    assert play(model, subagents=True, budget=Budget(tokens=cap)).result.usage.total_tokens <= cap


@pytest.mark.parametrize("cap", [12_000, 18_000, 25_000])
def test_a_new_child_expects_as_much_input_as_its_parent_was_billed(cap):
    model = delegating(lambda request: Usage(5_000, output_tokens=50))
    assert play(model, subagents=True, budget=Budget(tokens=cap)).result.usage.total_tokens <= cap


@pytest.mark.parametrize("cap", [4_500, 6_000, 8_000])
def test_a_cap_holds_on_a_long_prompt_billed_at_three_bytes_a_token(cap):
    prompt = "please read all of this long text with care " * 300
    model = delegating(lambda request: Usage(len(prompt) // 3, output_tokens=request.max_output_tokens))
    assert play(model, prompt, budget=Budget(tokens=cap)).result.usage.total_tokens <= cap


def test_cut_attempts_count():
    played = play(lambda r: ModelError("cut", billed=True), "word " * 2_000, budget=Budget(tokens=9_000))
    assert played.result.stop_reason == "token_capped" and 4_000 < played.result.usage.total_tokens <= 9_000


@pytest.mark.parametrize(
    "seed", [*range(10), *(pytest.param(n, marks=pytest.mark.slow) for n in range(10, 80))]
)
def test_no_script_passes_a_cap_or_ends_without_an_answer(seed):
    rng = random.Random(seed)

    def any_call():
        if rng.random() < 0.25:
            return call("spawn_subagent", task="part", background=rng.random() < 0.5)
        return call("echo", text=f"{rng.random()} 字", times=rng.choice([1, 40, 3_000]))

    def script(request):
        if rng.random() < 0.05:
            return ModelError("cut", billed=True)
        if request.text_only or rng.random() < 0.2:
            return "word " * rng.choice([1, min(request.max_output_tokens, 3_000)])
        return [any_call() for _ in range(rng.choice([1, 1, 3, 20]))]

    tokens, cost = rng.choice([(None, 10 ** rng.uniform(-2.5, 0)), (int(10 ** rng.uniform(2.5, 5.3)), None)])
    kind = rng.choice([ScriptedModel, Caching])
    model = kind(script, prices=PRICES, latency=1, context_window=rng.choice([8_000, 128_000]))
    result = play(model, subagents=True, budget=Budget(40, cost, tokens)).result
    assert result.stop_reason != "failed" and result.answer
    assert result.usage.total_tokens <= tokens if tokens else (result.cost_usd or 0) <= cost


@pytest.mark.parametrize("outer", [None, 5])
def test_an_agent_that_is_used_as_a_tool_keeps_its_own_cap_and_its_caller_goes_on(outer):
    inner = ScriptedModel(busy(times=20), name="expert", prices=PRICES)
    expert = Agent(inner, tools=[echo], budget=Budget(cost_usd=0.1)).as_tool("expert", "Knows things.")
    model = ScriptedModel([call("expert", task="Look."), "done"], prices=PRICES)
    played = play(model, tools=[expert], budget=Budget(cost_usd=outer))
    spent = sum(event.cost_usd for event in played.of(ReplyReceived) if event.agent)
    assert played.result.ok and 0.07 <= spent <= 0.1 and "best so far" in played.results[0].content
