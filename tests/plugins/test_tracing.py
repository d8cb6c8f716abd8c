import json

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from tenuto import Agent, ModelError, SettingsError, Tracing, Usage
from tenuto.plugins.tracing import plugin
from tenuto.testing import ScriptedModel, call, reply
from tests.plugins.collector import Collector, facts
from tests.plugins.common import run
from tests.support.cli import wait_until
from tests.support.runs import after, echo, play


@pytest.fixture
def collector():
    with Collector() as collector:
        yield collector


@pytest.fixture
def own_provider(monkeypatch):
    provider, memory = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(memory))
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    return provider.get_tracer("program"), memory


def traced(collector, script, **settings):
    model = ScriptedModel(script, name="gemini:big")
    tracing = Tracing(collector.url, **settings)
    played = run(model, prompt="PRIVATE prompt", tools=[echo], subagents=True, tracing=tracing)
    wait_until(lambda: collector.named("invoke_agent tenuto"))
    return played


def test_spans_for_runs_requests_and_tools_arrive_without_content(collector):
    first = reply("", call("echo", text="PRIVATE"), call("absent"), usage=Usage(100, 60, output_tokens=7))
    script = [first, call("spawn_subagent", task="PRIVATE task"), "PRIVATE report", "PRIVATE answer"]
    played = traced(collector, script, headers={"X-Team": "blue"})
    (root,), (child,) = collector.named("invoke_agent tenuto"), collector.named("invoke_agent subagent")
    (echoed,), (absent,) = collector.named("execute_tool echo"), collector.named("execute_tool absent")
    chats = collector.named("chat big")
    assert [span.parent_span_id for span in chats] == [
        root.span_id,
        root.span_id,
        child.span_id,
        root.span_id,
    ]
    assert child.parent_span_id == collector.named("execute_tool spawn_subagent")[0].span_id
    assert {span.trace_id for span in collector.spans} == {root.trace_id}
    expected = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "gcp.gemini",
        "gen_ai.request.model": "big",
        "gen_ai.conversation.id": played.result.conversation,
        "gen_ai.usage.input_tokens": 100,
        "gen_ai.usage.cache_read.input_tokens": 60,
        "gen_ai.usage.cache_write.input_tokens": 0,
        "gen_ai.usage.output_tokens": 7,
    }
    assert facts(chats[0]).items() >= expected.items()
    assert facts(root)["tenuto.stop_reason"] == "completed"
    assert facts(echoed)["gen_ai.tool.call.id"] == played.results[0].call_id
    assert (echoed.status.code, absent.status.code, facts(absent)["error.type"]) == (0, 2, "error")
    assert b"PRIVATE" not in collector.raw
    path, headers = collector.requests[0]
    assert (path, headers["x-team"]) == ("/v1/traces", "blue")


def test_content_is_sent_when_asked_for_but_keys_never_are(collector, monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "sk-traced-1234567890")
    traced(collector, [call("echo", text="a sk-traced-1234567890"), "The answer."], content=True)
    first, second = map(facts, collector.named("chat big"))
    said = {"role": "user", "parts": [{"type": "text", "content": "PRIVATE prompt"}]}
    assert json.loads(first["gen_ai.input.messages"]) == [said]
    assert (
        json.loads(second["gen_ai.input.messages"])[0]["parts"][0]["response"] == "a [redacted:SOME_API_KEY]"
    )
    assert json.loads(second["gen_ai.output.messages"])[0]["parts"][0]["content"] == "The answer."
    assert b"sk-traced" not in collector.raw


def test_a_failed_run_is_an_error_whose_text_stays_here(collector):
    traced(collector, [ModelError("It choked on PRIVATE.", "permanent")])
    assert {span.name: facts(span)["error.type"] for span in collector.spans} == {
        "chat big": "request_failed",
        "invoke_agent tenuto": "provider",
    }
    assert b"PRIVATE" not in collector.raw


def test_a_collector_that_never_answers_holds_up_neither_the_run_nor_its_closing(collector, monkeypatch):
    monkeypatch.setattr(plugin, "TO_FLUSH", 0.05)
    collector.answering.clear()
    assert run(["Done."], tracing=Tracing(collector.url)).result.ok
    assert not collector.spans
    collector.answering.set()
    wait_until(lambda: collector.spans)


def test_spans_join_the_programs_own_trace_and_all_end_at_an_interrupt(own_provider):
    tracer, memory = own_provider
    with tracer.start_as_current_span("request") as outer:
        play([call("nap", seconds=50)], tracing=Tracing(), during=after(7, lambda live: live.interrupt()))
    _, nap, root, _ = memory.get_finished_spans()
    assert root.parent.span_id == outer.context.span_id
    assert (nap.attributes["error.type"], round((nap.end_time - nap.start_time) / 1e9)) == ("interrupted", 7)


def test_an_agent_that_was_not_asked_to_trace_does_not(own_provider):
    assert play(["Done."]).result.ok and not own_provider[1].get_finished_spans()


def test_a_wrong_endpoint_is_refused_at_once():
    with pytest.raises(SettingsError, match="must start with http"):
        Tracing("localhost:4318")


def test_a_span_that_a_tool_opens_is_below_its_call_and_agents_have_their_names(own_provider):
    tracer, memory = own_provider

    def query() -> str:
        with tracer.start_as_current_span("sql"):
            return "rows"

    expert = Agent(ScriptedModel([call("query"), "Found"]), name="expert", tools=[query])
    with tracer.start_as_current_span("request"):
        play(
            [call("ask", task="Look"), "Done"],
            name="desk",
            tools=[expert.as_tool("ask", "")],
            tracing=Tracing(),
        )
    spans = {span.context.span_id: span for span in memory.get_finished_spans()}
    chain = [next(span for span in spans.values() if span.name == "sql")]
    while chain[-1].parent:
        chain.append(spans[chain[-1].parent.span_id])
    assert [span.name for span in chain[1:]] == [
        *("execute_tool query", "invoke_agent expert", "execute_tool ask", "invoke_agent desk", "request")
    ]
    assert not any("cache" in name for name in chain[2].attributes)
