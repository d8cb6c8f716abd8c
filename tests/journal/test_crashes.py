"""A crash at every journal write in turn.

A wrapped journal notes, around each write, what is stored and which effects have begun. That is all that a
crash there would leave. Each such wreck is copied to a new journal, and resumed by a new agent.
"""

import asyncio
import random
import re
from collections import Counter
from dataclasses import dataclass, field

import pytest

from tenuto import Agent, Budget, Compaction, tool
from tenuto.core import events as ev
from tenuto.core.messages import AssistantMessage, ToolResult, UserMessage
from tenuto.core.usage import Usage
from tenuto.journal.memory import MemoryJournal
from tenuto.journal.opening import open_journal
from tenuto.testing import ScriptedModel, VirtualClock, call, reply


@dataclass(frozen=True)
class Wreck:
    events: tuple = ()
    outputs: tuple = ()
    effects: tuple = ()
    synced: int = 0


class Recorder:
    """A journal, and its one writer."""

    def __init__(self, inner, wreck):
        self.inner, self.wrecks, self.synced = inner, {}, wreck.synced
        self.events, self.outputs, self.effects = list(wreck.events), list(wreck.outputs), list(wreck.effects)
        self.synced_outputs = len(self.outputs)
        self.read, self.read_output, self.aclose = inner.read, inner.read_output, inner.aclose

    async def open(self, conversation):
        self.writer = await self.inner.open(conversation)
        self.receive, self.close = self.writer.receive, self.writer.close
        return self

    async def append(self, events, *, sync):
        self.note()
        await self.writer.append(events, sync=False)
        self.events += events
        self.note()
        if sync:
            self.synced, self.synced_outputs = len(self.events), len(self.outputs)

    async def save_output(self, name, chunks):
        self.note()
        self.outputs.append((name, data := b"".join(chunks)))
        await self.writer.save_output(name, [data])
        self.note()

    def note(self):
        """A kill keeps every write. A power cut keeps only what was synced."""
        for stored, saved in ((len(self.events), len(self.outputs)), (self.synced, self.synced_outputs)):
            wreck = Wreck(
                tuple(self.events[:stored]), tuple(self.outputs[:saved]), tuple(self.effects), self.synced
            )
            assert stored or not self.effects
            if stored:
                self.wrecks[stored, saved, len(self.effects)] = wreck


def mixed(name):
    reads = [call("look", at=f"{name}{n}") for n in (1, 1, 2)]
    return [
        *reads[:2],
        call("act", on=f"{name}a"),
        reads[2],
        call("act", on=f"{name}b"),
        call("act", on=f"{name}c"),
    ]


def spawn(task, **arguments):
    return call("spawn_subagent", task=task, **arguments)


@dataclass
class Scenario:
    steps: dict
    """The batches of each agent, by its task."""
    shows: type
    ending: str = "completed"
    window: int = 100_000
    settings: dict = field(default_factory=dict)


SCENARIOS = {
    "batches": Scenario(
        {"main": [mixed("x"), [call("look", at="long", size=40_000)], mixed("y")]}, ev.ToolFinished
    ),
    "steering": Scenario(
        {"main": [[call("act", on="steer"), call("look", at="x")], mixed("y")]}, ev.SteeringDelivered
    ),
    "summaries": Scenario(
        {"main": [[call("look", at=f"{n}", size=1000), call("act", on=f"{n}")] for n in range(12)]},
        ev.ContextRewritten,
        window=4000,
        settings={"compaction": Compaction(mask=False)},
    ),
    "sub-agents": Scenario(
        {
            "main": [
                [spawn("near"), spawn("far", background=True), call("act", on="x")],
                [call("act", on="y")],
            ],
            "near": [[call("act", on="near"), spawn("deep")]],
            "deep": [[call("act", on="deep")]],
            "far": [[call("look", at=f"far{n}", seconds=20), call("act", on=f"far{n}")] for n in range(2)],
        },
        ev.NoticeAdded,
        settings={"subagents": True},
    ),
    "closing answer": Scenario(
        {"main": [[call("act", on=f"{n}")] for n in range(9)]},
        ev.GuardStopped,
        "iteration_limited",
        settings={"budget": Budget(iterations=3)},
    ),
    "stall": Scenario({"main": [[call("look", at="same")]] * 30}, ev.GuardNudged, "stalled"),
}


def check_pairs(messages):
    waiting = []
    for message in [*messages, None]:
        if isinstance(message, ToolResult):
            assert message.call_id == waiting.pop(0)
        else:
            assert not waiting
            waiting = [each.id for each in getattr(message, "tool_calls", ())]


async def play(scenario, wreck, inner):
    """Start the scenario, or resume it from a wreck."""
    writer = await inner.open("c")
    await writer.append(wreck.events, sync=False)
    for name, data in wreck.outputs:
        await writer.save_output(name, [data])
    await writer.close()
    journal, requests = Recorder(inner, wreck), []

    @tool(read_only=True)
    async def look(at: str, size: int = 0, seconds: int = 1) -> str:
        """Read."""
        await asyncio.sleep(seconds)
        return f"saw {at} " + "word " * (size // 5)

    @tool(independent=True)
    async def act(on: str) -> str:
        """Have an effect."""
        journal.effects.append(on)
        journal.note()
        if on == "steer":
            run.steer("Also this")
        await asyncio.sleep(1 + len(journal.effects) % 3)
        return f"did {on}"

    def model(request):
        requests.append(list(request.messages))
        said = " ".join(message.content for message in request.messages)
        task = next(name for name in scenario.steps if name in request.messages[0].content)
        done = max(map(int, re.findall(rf"{task} step (\d+)", said)), default=0)
        if request.text_only or done == len(scenario.steps[task]):
            return f"{task} step {done} was the last"
        return reply(f"{task} step {done + 1}", *scenario.steps[task][done])

    scripted = ScriptedModel(model, context_window=scenario.window)
    agent = Agent(scripted, tools=[look, act], journal=journal, **scenario.settings)
    async with agent.start(None if wreck.events else "main", conversation="c") as run:
        result = await run.result()
    await inner.aclose()
    for messages in (*requests, result.messages):
        check_pairs(messages)
    return result, journal


def only(kind, events):
    return [event for event in events if isinstance(event, kind)]


def check(wreck, result, journal, whole_result, whole):
    """`whole` is the same scenario with no crash."""
    assert (result.stop_reason, result.answer) == (whole_result.stop_reason, whole_result.answer), (
        result.error
    )
    events = journal.events
    assert [event.seq for event in events] == list(range(1, len(events) + 1))
    assert set(Counter(journal.effects).values()) <= {1}

    replies, results = only(ev.ReplyReceived, events), only(ev.ToolFinished, events)
    asked = {each.id: each for event in replies for each in event.message.tool_calls}
    assert sorted(event.call_id for event in results) == sorted(asked)
    assert len(asked) == len(only(ev.ToolFinished, whole.events))
    had_finished = {event.call_id for event in only(ev.ToolFinished, wreck.events)}
    assert had_finished.isdisjoint(
        event.call_id for event in only(ev.ToolStarted, events[len(wreck.events) :])
    )
    had_started = {event.call_id for event in only(ev.ToolStarted, wreck.events)}
    for event in results:
        if event.name == "act" and event.call_id in had_started - had_finished:
            assert event.state == "outcome_unknown"
        elif event.call_id not in had_finished:
            assert event.state == "ok"
            assert event.name != "act" or asked[event.call_id].arguments["on"] in journal.effects
        assert not event.clipped_chars or any(event.call_id in name for name, _ in journal.outputs)

    assert result.iterations == sum(event.purpose == "step" and not event.agent for event in replies)
    assert result.usage == sum((e.usage for e in only(ev.ReplyReceived | ev.RequestFailed, events)), Usage())
    assert result.messages.count(UserMessage("Also this")) == len(only(ev.SteeringQueued, events))
    for kind in (ev.NoticeAdded, ev.GuardNudged, ev.GuardStopped, ev.RunStarted):
        assert len(only(kind, events)) == len(only(kind, whole.events)), kind
    assert sum(event.purpose == "closing" for event in replies) <= 1
    assert isinstance(result.messages[-1], AssistantMessage)


async def crash_everywhere(scenario, new_journal, again):
    whole_result, whole = await play(scenario, Wreck(), new_journal())
    assert whole_result.stop_reason == scenario.ending, whole_result.error
    assert only(scenario.shows, whole.events)
    chance = random.Random(0)
    for wreck in unfinished(whole):
        for _ in range(1 + again):
            result, journal = await play(scenario, wreck, new_journal())
            try:
                check(wreck, result, journal, whole_result, whole)
            except AssertionError as error:
                error.add_note("\n".join(f"{e.seq} {e.agent} {e.type}" for e in journal.events))
                error.add_note(f"The crash came after event {len(wreck.events)}.")
                raise
            wreck = chance.choice(unfinished(journal))


def unfinished(journal):
    wrecks = journal.wrecks.values()
    return [wreck for wreck in wrecks if all(event.agent for event in only(ev.RunFinished, wreck.events))]


@pytest.mark.parametrize("name", [name for name in SCENARIOS if name != "summaries"])
def test_a_run_resumes_from_a_crash_at_any_write(name):
    VirtualClock().run(crash_everywhere(SCENARIOS[name], MemoryJournal, again=0))


@pytest.mark.slow
@pytest.mark.parametrize("name", SCENARIOS)
def test_it_does_so_from_sqlite_and_when_the_resume_crashes_too(name, tmp_path):
    names = iter(range(10**6))
    new_journal = lambda: open_journal(tmp_path / f"{next(names)}.db")  # noqa: E731
    VirtualClock().run(crash_everywhere(SCENARIOS[name], new_journal, again=2))
