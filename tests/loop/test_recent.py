"""A run goes on from what its process remembers of the conversation, unless the journal says otherwise."""

import asyncio
import gc
import json
import weakref

import pytest

from tenuto import Agent, Budget
from tenuto.context import tokens
from tenuto.journal.sqlite import queries
from tenuto.loop import recent
from tenuto.testing import ScriptedModel, VirtualClock, call
from tests.support.runs import echo
from tests.support.stand_ins import StandIn


def calls_then_answers(request):
    last = request.messages[-1]
    return f"Saw {last.content}" if hasattr(last, "call_id") else call("echo", text=last.content)


def agent_on(folder):
    return Agent(ScriptedModel(calls_then_answers), tools=[echo], journal=folder)


def prompts(result):
    return [message.content for message in result.messages[::4]]


@pytest.fixture
def work(monkeypatch):
    """It grows by one for each event that is read and each message that is measured."""
    done = []
    for module, name in ((queries, "decode_event"), (tokens, "message_tokens")):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *args, real=real: done.append(1) or real(*args))
    return done


@pytest.fixture
def elsewhere(monkeypatch):
    """Runs a coroutine as another process would: it neither sees nor changes what this one remembers."""

    def run(coroutine):
        with monkeypatch.context() as patch:
            patch.setattr(recent, "_kept", type(recent._kept)())
            return asyncio.run(coroutine)

    return run


@pytest.mark.parametrize("new_agents", [False, True])
def test_the_work_of_a_new_run_does_not_grow_with_the_conversation(tmp_path, work, new_agents):
    kept, counts = agent_on(tmp_path), []
    for number in range(12):
        work.clear()
        (agent_on(tmp_path) if new_agents else kept).run_sync(f"p{number}", conversation="c")
        counts.append(len(work))
    assert counts[-1] == counts[2] > 0


def test_only_the_latest_conversations_are_remembered(tmp_path, work, monkeypatch):
    monkeypatch.setattr(recent, "CONVERSATIONS", 2)
    for name in "aaabbbccc":
        agent_on(tmp_path).run_sync("p", conversation=name)
    counts = []
    for name in "cba":
        work.clear()
        agent_on(tmp_path).run_sync("p", conversation=name)
        counts.append(len(work))
    assert counts[0] == counts[1] < counts[2]


def test_a_remembered_conversation_does_not_keep_a_model_alive(tmp_path):
    model = ScriptedModel(["ok"])
    assert Agent(model, journal=tmp_path).run_sync("a", conversation="c").ok
    alive = weakref.ref(model)
    del model
    gc.collect()
    assert not alive()


def test_two_journals_keep_their_conversations_apart_even_if_both_end_in_the_same_event(tmp_path):
    async def run(folder, prompt):
        async with Agent(ScriptedModel(["ok"]), journal=tmp_path / folder) as agent:
            return await agent.run(prompt, conversation="c")

    for folder, prompt in (("one", "a"), ("two", "b"), ("one", "c")):
        result = VirtualClock().run(run(folder, prompt))
    assert [message.content for message in result.messages] == ["a", "ok", "c", "ok"]


def test_what_another_process_added_meanwhile_is_in_the_history(tmp_path, elsewhere):
    async def add(prompt):
        async with agent_on(tmp_path) as agent:
            return await agent.run(prompt, conversation="c")

    for run, prompt in ((asyncio.run, "a"), (elsewhere, "b"), (asyncio.run, "c"), (elsewhere, "d")):
        run(add(prompt))
    assert prompts(asyncio.run(add("e"))) == ["a", "b", "c", "d", "e"]


def test_a_conversation_that_another_process_deleted_or_replaced_is_not_remembered(tmp_path, elsewhere):
    async def start_afresh(*new_prompts):
        async with agent_on(tmp_path) as other:
            await other.delete("c")
            for prompt in new_prompts:
                await other.run(prompt, conversation="c")

    agent = agent_on(tmp_path)
    agent.run_sync("a", conversation="c")
    elsewhere(start_afresh())
    assert prompts(agent.run_sync("b", conversation="c")) == ["b"]
    elsewhere(start_afresh("x"))
    assert prompts(agent.run_sync("y", conversation="c")) == ["x", "y"]


def test_an_earlier_result_stays_as_it_was_and_each_run_has_its_own_budget(tmp_path):
    agent = agent_on(tmp_path)
    results = [agent.run_sync(each, conversation="c", budget=Budget(iterations=2)) for each in "ab"]
    assert [prompts(result) for result in results] == [["a"], ["a", "b"]]
    assert [(result.stop_reason, result.iterations) for result in results] == [("completed", 2)] * 2


def test_the_requests_are_those_of_a_process_that_remembers_nothing(tmp_path):
    def requests(folder, remembers):
        with StandIn("anthropic", ["One."] * 5) as first, StandIn("chat", ["Two."]) as second:
            kept = Agent(first.model, **first.settings, journal=folder)
            with_tools = Agent(first.model, **first.settings, tools=[echo], journal=folder)
            other_model = Agent(second.model, **second.settings, instructions="Be brief.", journal=folder)
            for number, agent in enumerate([kept, kept, with_tools, kept, other_model, kept]):
                if not remembers:
                    recent.forget_all()
                assert agent.run_sync(f"p{number}", conversation="c").ok
        return json.dumps([first.requests, second.requests])

    assert requests(tmp_path / "one", remembers=True) == requests(tmp_path / "two", remembers=False)
