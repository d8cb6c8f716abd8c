"""Failures that other harnesses have met in the field, through the real loop, journal and adapters."""

import asyncio
import json
import re

import pytest

from tenuto import Agent, Budget, Compaction, tool
from tenuto.core import events as ev
from tenuto.loop.step import backoff as retry
from tests.models.asking import model_for
from tests.models.base.test_faults import OVERFLOWS, error, quota
from tests.support.stand_ins import APIS, StandIn, calls
from tests.support.stand_ins.common import without

every_api = pytest.mark.parametrize(
    "api", [pytest.param(api, marks=() if api == "anthropic" else pytest.mark.slow) for api in APIS]
)


@pytest.fixture(autouse=True)
def short_backoff(monkeypatch):
    """Real sockets rule out the virtual clock."""
    monkeypatch.setattr(retry, "FIRST_WAIT", 0.001)


@tool(read_only=True)
async def read(n: int, size: int = 1) -> str:
    """Read a page."""
    return f"page {n} " * size


def reads(*numbers, size=1):
    return [calls(("read", {"n": n, "size": size})) for n in numbers]


async def hurry_until_a_request_fails(events):
    """From the first text on, move the loop's clock ahead. The retry then runs on the real clock."""
    loop = asyncio.get_running_loop()
    real, ahead = loop.time, 0
    loop.time = lambda: real() + ahead
    while not of(events, ev.RequestFailed):
        ahead += 10 if of(events, ev.TextDelta) else 0
        await asyncio.sleep(0)


def run(server, conversation=None, *, stop_at=None, stalls=False, **options):
    async def go():
        async with (
            Agent(server.model, **{"tools": [read], **server.settings, **options}) as agent,
            agent.start("Read the book.", conversation=conversation) as running,
        ):
            events = []
            clock = stalls and asyncio.create_task(hurry_until_a_request_fails(events))
            async for event in running:
                events.append(event)
                if stop_at and isinstance(event, stop_at):
                    running.interrupt()
            if clock:
                await clock
            return await running.result(), events

    return asyncio.run(go())


def of(events, kind):
    return [event for event in events if isinstance(event, kind)]


@every_api
@pytest.mark.parametrize("stream", [True, False])
def test_a_run_under_pressure_closes_and_goes_on_after_a_reload_with_its_reasoning(api, stream):
    with StandIn(api, [*reads(1, 2, 3, 4), "So far.", *reads(5), "The end."]) as server:
        first, _ = run(server, "book", budget=Budget(iterations=4), stream=stream, reasoning="high")
        second, events = run(server, "book", stream=stream, reasoning="high")
    assert (first.stop_reason, first.answer, second.answer) == ("iteration_limited", "So far.", "The end.")
    assert server.refusals == [] and of(events, ev.ContextRewritten) == []
    assert "iterations left" in json.dumps(server.history(2))
    assert not any("iterations left" in message.content for message in second.messages)
    sent = json.dumps(server.history())
    assert sent.count('"sig') >= 6 if api == "gemini" else all(f"Thought {n}." in sent for n in range(1, 7))


@every_api
@pytest.mark.parametrize("fault", ["cut", "unfinished", "error", "stall"])
def test_a_broken_or_silent_stream_is_retried_and_its_text_is_shown_once(api, fault):
    with StandIn(api, [{"text": "Once upon", "fault": fault}, "Once upon a time."]) as server:
        result, events = run(server, stalls=fault == "stall")
    assert result.answer == "".join(delta.text for delta in of(events, ev.TextDelta)) == "Once upon a time."
    assert of(events, ev.RetryScheduled) and of(events, ev.RequestFailed)[0].usage.input_tokens > 0


@every_api
def test_a_history_of_many_parts_arrives_whole_and_in_order(api):
    with StandIn(api, [*reads(*range(12), size=3_000), "The end."]) as server:
        result, _ = run(server, compaction=Compaction(mask=False), context_window=1_000_000)
    assert (result.answer, server.refusals) == ("The end.", [])
    for step in range(13):
        pages = re.findall(r"page (\d+) ", json.dumps(server.history(step)))
        assert pages == [str(page) for page in range(step) for _ in range(3_000)]


def test_an_interrupt_ends_a_silent_stream_and_keeps_its_text():
    with StandIn("chat", [{"text": "O", "fault": "stall"}]) as server:
        result, _ = run(server, stop_at=ev.TextDelta)
    assert (result.stop_reason, result.answer) == ("interrupted", "O")


def test_geminis_limit_for_a_minute_is_waited_out_as_told():
    with StandIn("gemini", [{"status": 429, "body": quota("RequestsPerMinute")}]) as server:
        _, events = run(server, stop_at=ev.RetryScheduled)
    assert 5 < of(events, ev.RetryScheduled)[0].seconds <= 13 and len(server.requests) == 1


def test_calls_that_share_an_index_and_an_id_each_get_their_result():
    function = [{"name": "read", "arguments": json.dumps({"n": n})} for n in (1, 2)]
    deltas = [{"tool_calls": [{"index": 0, "id": "", "function": one}]} for one in function]
    frames = [{"choices": [{"delta": delta, "finish_reason": "stop"}]} for delta in deltas]
    body = "".join(f"data: {json.dumps(frame)}\n\n" for frame in frames)
    with StandIn("chat", [{"status": 200, "body": body}, "Done."]) as server:
        assert run(server)[0].ok
    assert [message["content"] for message in server.history()[-2:]] == ["page 1 ", "page 2 "]


@pytest.mark.parametrize("api", ["chat", "responses", "anthropic"])
@pytest.mark.parametrize(("stream", "kept"), [(True, '{"n": 1, "size": 1'), (False, "")])
def test_a_call_cut_by_the_output_cap_is_never_run(api, stream, kept):
    with StandIn(api, [{**calls(("read", kept)), "finish": "length"}, "Ok."]) as server:
        assert run(server, stream=stream)[0].ok
    assert "smaller pieces" in str(server.history()) and "page 1" not in str(server.history())


def test_refused_thinking_is_dropped_once_and_stays_dropped():
    unbound = {"status": 400, "body": error("The block is bound to a different conversation.")}
    with StandIn("anthropic", [*reads(1), unbound, *reads(2), "Done."]) as server:
        result, events = run(server, "book")
        assert result.ok and run(server, "book")[0].ok
    assert [event.kind for event in of(events, ev.ContextRewritten) if not event.by_server] == ["reasoning"]
    assert "Thought 1." not in str(server.history()) and "Thought 3." in str(server.history())
    assert server.refusals == []


@pytest.mark.parametrize(("name", "refusals"), [("alias", 0), ("claude-sonnet-5", 1)])
def test_notices_break_no_binding_under_an_alias_and_one_under_a_misleading_name(name, refusals):
    with StandIn("anthropic", [*reads(*range(7)), "Done."], model=f"anthropic:{name}") as server:
        result, _ = run(server, budget=Budget(iterations=8))
    assert result.answer == "Done." and len(server.refusals) == refusals


def test_a_closing_answer_recovers_from_refused_thinking_too():
    with StandIn("anthropic", [*reads(1), "So far."], model="anthropic:claude-sonnet-5") as server:
        result, _ = run(server, budget=Budget(iterations=1))
    assert result.answer == "So far." and len(server.refusals) == 1


@pytest.mark.parametrize(
    ("feature", "refusal"),
    [
        ("'clear_at'", 'messages: Unexpected role "system".'),
        ("'context_management'", "context_management: Extra inputs are not permitted"),
    ],
)
def test_a_run_goes_on_without_a_beta_that_the_server_lacks(feature, refusal):
    def script(body):
        if feature in str(body):
            return {"status": 400, "body": error(refusal)}
        return "So far." if "tool_choice" in body else reads(len(server.requests))[0]

    with StandIn("anthropic", script) as server:
        result, events = run(server, budget=Budget(iterations=4))
    assert result.answer == "So far." and server.refusals == [] and len(of(events, ev.RequestFailed)) == 1


def test_gemini_on_its_compatible_api_takes_over_calls_that_it_did_not_sign():
    with StandIn("anthropic", [*reads(1), "One."]) as first:
        run(first, "book")
    with StandIn("chat", ["Two."], model="openai-chat:gemini-3.5-flash") as second:
        assert run(second, "book")[0].answer == "Two."


def test_changed_tools_and_a_summary_leave_no_unbound_thinking():
    def script(body):
        number = len(server.requests)
        return "Summary." if "tool_choice" in body or number in (2, 20) else reads(number, size=250)[0]

    def other() -> None:
        """Another tool."""

    with StandIn("anthropic", script, counts=True) as server:
        assert run(server, "book", context_window=8000)[0].ok
        result, events = run(server, "book", context_window=8000, tools=[read, other])
    rewrites = of(events, ev.ContextRewritten)
    assert result.ok and server.refusals == [] and "summary" in [event.kind for event in rewrites]
    assert any(event.by_server for event in rewrites)


@pytest.mark.parametrize(
    "model", ["openai-chat:gemini-3.5-flash", "mistral:mistral-small", "deepseek:deepseek-v4"]
)
def test_a_compatible_servers_own_rules_hold_under_notices(model):
    with StandIn(
        "chat", [{**step, "thinking": ""} for step in reads(1, 2, 3)] + ["Done."], model=model
    ) as server:
        result, _ = run(server, budget=Budget(iterations=3))
    assert result.answer == "Done." and server.refusals == []


@pytest.mark.parametrize(
    ("api", "model", "marker"),
    [
        ("anthropic", None, "cache_control"),
        ("anthropic", "anthropic:claude-haiku-4-5", "cache_control"),
        ("responses", None, "prompt_cache_breakpoint"),
        ("chat", "openai-chat:gpt-5.6-sol", "prompt_cache_breakpoint"),
        ("chat", "openrouter:anthropic/claude-sonnet-5.5", "cache_control"),
    ],
)
def test_each_request_marks_where_the_last_was_cached_ahead_of_the_notice_even_after_a_wide_batch(
    api, model, marker
):
    def cached_prefixes(history):
        blocks = [block for item in history for block in parts_of(item)]
        return [without(blocks[: n + 1], marker) for n, block in enumerate(blocks) if marker in block]

    def parts_of(item):
        parts = item.get("content") or item.get("output")
        return parts if isinstance(parts, list) else [item]

    wide = calls(*(("read", {"n": n}) for n in range(100, 130)))
    with StandIn(api, [*reads(1, 2), wide, *reads(3), "Done."], model=model) as server:
        assert run(server, budget=Budget(iterations=5))[0].answer == "Done."
    marked = [cached_prefixes(server.history(n)) for n in range(5)]
    for n in range(4):
        assert marked[n][-1] in marked[n + 1]
    assert "page 3" in str(marked[4][-1][-1]) and "runtime-notice" not in str(marked[4][-1][-1])
    assert "runtime-notice" in str(server.history()[-1])


def test_ollama_keeps_the_task_past_its_default_window():
    with StandIn("ollama", [*reads(1, 2, 3, size=1000), "Done."]) as server:
        assert run(server)[0].ok
    assert len(json.dumps(server.history())) > 4 * 4096 and "Read the book." in str(server.history())


def test_a_fixed_prompt_that_does_not_fit_ollamas_window_is_never_sent():
    shown = {"/api/show": {"model_info": {"general.architecture": "q", "q.context_length": 2048}}}
    with StandIn("ollama", ["Hi."], documents=shown) as server:
        result, _ = run(server, instructions="Be very brief. " * 2000)
    assert result.stop_reason == "failed" and "window" in result.error and server.requests == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("api", "body"),
    [
        ("anthropic", error("prompt is too long: 9000 tokens > 6000 maximum")),
        (
            "gemini",
            error("The input token count (9000) exceeds the maximum number of tokens allowed (6000)."),
        ),
        ("chat", OVERFLOWS["groq"][1]),
        ("responses", OVERFLOWS["responses"][1]),
        ("ollama", OVERFLOWS["ollama"][1]),
    ],
)
def test_a_run_shrinks_and_goes_on_after_an_overflow(api, body):
    steps, overflows = [*reads(*range(12), size=400), "Done."], []

    def script(request):
        if len(json.dumps(request)) > 24_000:
            overflows.append(request)
            return {"status": 400, "body": body}
        text_only = "tools" not in request or "tool_choice" in request or "toolConfig" in request
        return "Summary." if text_only else steps.pop(0)

    with StandIn(api, script, counts=True) as server:
        result, _ = run(server, context_window=100_000)
    assert (result.answer, server.refusals) == ("Done.", []) and overflows
    assert "Read the book." in str(server.history())


def test_a_fallback_on_another_provider_takes_over_the_history(monkeypatch):
    monkeypatch.setattr(retry, "FALLBACK_AFTER", 0.0)
    with (
        StandIn("anthropic", [*reads(1), {"status": 529}]) as down,
        StandIn("gemini", [*reads(2), "Done."]) as other,
    ):
        result, events = run(down, fallback_model=model_for(other))
    assert result.answer == "Done." and of(events, ev.ModelSwitched) and "page 1" in str(other.history())


def test_one_agent_serves_many_runs_at_once_and_a_new_event_loop_each_time():
    async def many():
        async with agent:
            return await asyncio.gather(*(agent.run("Hi.") for _ in range(40)))

    with StandIn("chat", ["Hello."]) as server:
        agent = Agent(server.model, **server.settings)
        results = [agent.run_sync("Hi."), *asyncio.run(many()), agent.run_sync("Hi.")]
    assert [result.answer for result in results] == ["Hello."] * 42
    assert server.paths.count("/v1/models") == 1


@pytest.mark.parametrize(("prices", "cost"), [({}, 0.5), ({"input_price": 1, "output_price": 2}, 0.003)])
def test_a_bill_in_the_reply_counts_unless_the_config_has_a_price(prices, cost):
    usage = {"prompt_tokens": 1000, "completion_tokens": 1000, "cost": 0.5}
    body = {"choices": [{"message": {"content": "Hi."}}], "usage": usage}
    with StandIn("chat", [{"status": 200, "body": body}]) as server:
        assert Agent(model_for(server, **prices)).run_sync("Hi.").cost_usd == pytest.approx(cost)


def test_groqs_free_plan_lowers_the_cap_to_fit_its_limit_for_a_minute():
    def script(body):
        if (asked := len(json.dumps(body)) // 4 + body["max_tokens"]) > 8000:
            said = (
                f"Request too large for model `m` on tokens per minute (TPM): Limit 8000, Requested {asked}"
            )
            return {"status": 413, "body": error(said, code="rate_limit_exceeded")}
        return "Done."

    with StandIn("chat", script, model="groq:openai/gpt-oss-120b") as server:
        result, events = run(server)
    assert result.answer == "Done." and len(server.requests) == 2 and server.requests[1]["max_tokens"] >= 2000
    assert "8,000" in of(events, ev.WarningRaised)[0].text


def test_reasoning_that_fills_the_cap_gets_a_higher_one():
    with StandIn("responses", [{"finish": "length"}, "Done."]) as server:
        assert run(server)[0].answer == "Done."
    assert [body["max_output_tokens"] for body in server.requests] == [32_000, 128_000]


@pytest.mark.parametrize(
    "blocked",
    [
        {"status": 200, "body": {"status": "failed", **error("Flagged.", code="cyber_policy")}},
        {
            "status": 429,
            "body": error("Your team has either used all available credits or reached its limit."),
        },
    ],
)
def test_a_policy_block_or_spent_credit_after_a_good_step_is_not_retried(blocked):
    with StandIn("responses", [*reads(1), blocked]) as server:
        result, _ = run(server)
    assert result.stop_reason == "failed" and len(server.requests) == 2
