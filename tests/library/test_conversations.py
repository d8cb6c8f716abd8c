"""Conversations as data: history, fork, delete, events, and messages that a program keeps."""

import asyncio
import subprocess

import pytest

from tenuto import (
    Agent,
    AssistantMessage,
    ConversationBusy,
    JournalError,
    Native,
    Reply,
    SettingsError,
    ToolCall,
    ToolResult,
    UserMessage,
    Wait,
    messages_from_json,
    messages_to_json,
    tool,
    workspace_tools,
)
from tenuto.conversations import stop_waiting, with_progress
from tenuto.core.messages import File, Image
from tenuto.core.usage import Prices
from tenuto.journal.memory import MemoryJournal
from tenuto.journal.opening import open_journal
from tenuto.testing import ScriptedModel, call
from tests.support.cli import tenuto
from tests.support.runs import assert_paired, echo

STEPS = [call("echo", text="one"), call("echo", text="two ", times=20_000), "Done"]


class ReleasedJournal:
    """A user's journal, with only the methods that the first release asked for."""

    def __init__(self):
        inner = MemoryJournal()
        self.open, self.read_output, self.aclose = inner.open, inner.read_output, inner.aclose
        self.read = lambda conversation: inner.read(conversation)


@pytest.fixture(params=["sqlite", "released"])
def journal(request, tmp_path):
    return tmp_path if request.param == "sqlite" else ReleasedJournal()


def using(agent, work):
    async def main():
        async with agent:
            return await asyncio.wait_for(work(), 60)

    return asyncio.run(main())


class Gate:
    def __init__(self):
        self.reached, self.opened = asyncio.Event(), asyncio.Event()

    @tool
    async def hold(self) -> str:
        self.reached.set()
        await self.opened.wait()
        return "held"


def test_a_fork_goes_its_own_way_from_an_iteration_with_the_saved_output(journal):
    def find(request):
        return call("read_saved", path=f"/tenuto-saved/{request.messages[4].call_id}.txt")

    model = ScriptedModel([*STEPS, "Other", find, "Found"], prices=Prices(3, 15))
    agent = Agent(model, tools=[echo], journal=journal)

    async def work():
        first = await agent.run("Go", conversation="c")
        whole, early, late = [await agent.fork("c", iteration) for iteration in (None, 1, 2)]
        assert await agent.history(whole) == await agent.history("c") == first.messages
        assert await agent.history(early) == first.messages[:3]
        other = await agent.resume(early)
        assert (other.answer, other.iterations, other.conversation) == ("Other", 2, early)
        assert other.cost_usd < first.cost_usd / 2
        assert "two two" in (await agent.run("Again", conversation=late)).messages[-2].content
        assert await agent.history("c") == first.messages
        for wrong in (4, -1, "1", True):
            with pytest.raises(SettingsError, match="from 0 to 3"):
                await agent.fork("c", wrong)

    using(agent, work)


def test_a_fork_of_a_live_or_waiting_run_leaves_out_the_step_under_way(journal):
    @tool
    def outside() -> str:
        raise Wait

    gate = Gate()
    model = ScriptedModel([STEPS[0], call("hold"), call("outside"), "Done"])
    agent = Agent(model, tools=[echo, gate.hold, outside], journal=journal)

    async def work():
        async with agent.start("Go", conversation="c") as run:
            await gate.reached.wait()
            assert_paired(await agent.history("c"))
            assert len(await agent.history(await agent.fork("c"))) == 3
            gate.opened.set()
            (pending,) = (await run.result()).pending
        assert len(await agent.history(await agent.fork("c"))) == 5
        assert (await agent.resume("c", answers={pending.id: {"a": 1}})).messages[-2].content == '{"a":1}'

    using(agent, work)


def test_events_follow_a_live_run_to_its_end_from_any_point(journal):
    gate = Gate()
    agent = Agent(ScriptedModel(["Hello", call("hold"), "Done"]), tools=[gate.hold], journal=journal)
    reader = Agent(ScriptedModel([]), journal=journal)

    async def read(source, after):
        return [event async for event in source.events("c", after=after)]

    async def work():
        await agent.run("Hi", conversation="c")
        first = await read(reader, 0)
        run = asyncio.create_task(agent.run("Go", conversation="c"))
        here = asyncio.create_task(read(agent, len(first)))
        await gate.reached.wait()
        elsewhere = []
        async for event in reader.events("c", after=2):
            elsewhere.append(event)
            if event.type == "tool_started":
                gate.opened.set()
        await run
        every = await read(reader, 0)
        assert (first, await here, elsewhere) == (every[: len(first)], every[len(first) :], every[2:])
        assert (every[-1].answer, await read(reader, 10_000)) == ("Done", [])

    using(agent, work)


def test_an_unknown_conversation_is_named(journal):
    agent = Agent(ScriptedModel([]), journal=journal)
    for method in (agent.history, agent.fork, lambda name: anext(agent.events(name))):
        with pytest.raises(SettingsError, match="no conversation 'nobody'"):
            using(agent, lambda: method("nobody"))  # noqa: B023


def test_delete_takes_a_conversation_unless_it_is_live(tmp_path):
    gate = Gate()
    agent = Agent(ScriptedModel([call("hold"), "Done", "New"]), tools=[gate.hold], journal=tmp_path)

    async def work():
        async with agent.start("Go", conversation="c") as run:
            await gate.reached.wait()
            store = open_journal(tmp_path)
            listed = await with_progress(store, await store.find("c"))
            assert (listed.status, listed.iterations, listed.activity) == ("live", 1, "running hold")
            with pytest.raises(ConversationBusy):
                await agent.delete("c")
            gate.opened.set()
            await run.result()
        await agent.delete("c")
        assert len((await agent.run("Hi", conversation="c")).messages) == 2
        with pytest.raises(JournalError, match="prune"):
            await Agent(ScriptedModel([]), journal=ReleasedJournal()).delete("c")

    using(agent, work)


def test_the_fork_command_prints_the_new_id(tmp_path):
    agent = Agent(ScriptedModel(STEPS), tools=[echo], journal=tmp_path)
    agent.run_sync("Go", conversation="c")
    new = tenuto("fork", "c", "--iteration", 1, "--journal", tmp_path).stdout.strip()
    assert len(asyncio.run(agent.history(new))) == 3


def test_messages_come_back_from_json_and_a_run_starts_from_them():
    signed = AssistantMessage("Hi", reasoning="Hm", native=Native("anthropic", "m", [{"signature": "c2ln"}]))
    model = ScriptedModel([STEPS[0], Reply(signed), "Next"])
    agent = Agent(model, tools=[echo])
    first = agent.run_sync("Go", images=[Image(b"\x89PNG\0")], files=[File(b"notes", "text/plain")])
    kept = messages_from_json(messages_to_json(first.messages))
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        assert messages_from_json(memoryview(messages_to_json(kept).encode(encoding))) == kept
    second = agent.run_sync("And?", history=kept)
    assert kept == first.messages == second.messages[:-2] == list(model.requests[-1].messages[:-1])


ASKS = AssistantMessage("", (ToolCall("a", "echo", {}),))
HI, RESULT = UserMessage("Hi"), ToolResult("ok", "a", "echo")


@pytest.mark.parametrize(
    ("history", "place"),
    [
        ([HI, ASKS], r"\[1\].*isn't followed"),
        ([HI, ASKS, HI, RESULT], r"\[1\].*isn't followed"),
        ([HI, RESULT], r"\[1\].*No call"),
        ([HI, ASKS, RESULT, RESULT], r"\[3\].*No call"),
        ([HI, ASKS, RESULT, ASKS, RESULT], r"\[3\].*id of its own"),
        ([HI, {"role": "user", "content": "Hi"}], r"\[1\].*not a dict"),
        ([HI, UserMessage(5)], r"\[1\].content"),
        ([UserMessage(" ")], r"\[0\].*empty"),
        ("[]", "messages_from_json"),
    ],
)
def test_an_invalid_history_is_refused_with_the_place(history, place):
    with pytest.raises(SettingsError, match=place):
        Agent(ScriptedModel([])).run_sync("Go", history=history)


@pytest.mark.parametrize(
    "text", ["", "{}", '[{"role": "system", "content": ""}]', None, "[" * 100_000], ids=range(5)
)
def test_damaged_json_is_refused(text):
    with pytest.raises(SettingsError, match="stored messages"):
        messages_from_json(text)


def test_a_run_that_was_kept_in_memory_cannot_be_continued_by_its_id():
    agent = Agent(ScriptedModel(["Hi"]))
    with pytest.raises(SettingsError, match=r"history=result\.messages"):
        agent.run_sync("More", conversation=agent.run_sync("Hi").conversation)


@pytest.mark.slow
@pytest.mark.parametrize("worktree", [False, True])
def test_a_fork_is_told_that_its_files_differ_and_never_shares_a_worktree(tmp_path, worktree):
    (folder := tmp_path / "work").mkdir()
    commit = "git init -q && git -c user.name=a -c user.email=a@b commit -q --allow-empty -m a"
    subprocess.run(commit, shell=True, cwd=folder, check=True)
    script = [*(call("write_file", path=name, content="1") for name in "ab"), "Done", "Other"]
    tools = workspace_tools(folder, permissions="edit", sandbox="off")
    agent = Agent(ScriptedModel(script), tools=tools, worktree=worktree, journal=tmp_path / "journal")

    async def work():
        await agent.run("Go", conversation="c")
        return await agent.resume(await agent.fork("c", 1))

    other = using(agent, work)
    assert (other.answer, other.branch) == ("Other", f"tenuto/{other.conversation}" if worktree else None)
    assert ("branch tenuto/c," if worktree else "may have changed") in str(other.messages)


def test_a_waiting_run_can_be_stopped_and_asks_again_when_it_is_resumed(tmp_path):
    careful = tool(needs_approval=True)(echo.function)
    agent = Agent(ScriptedModel(STEPS[::2]), tools=[careful], approver=lambda _: Wait(), journal=tmp_path)

    async def work():
        store, first = open_journal(tmp_path), await agent.run("Go", conversation="c")
        stopped = await stop_waiting(store, "c")
        assert (stopped.stop_reason, stopped.pending, await stop_waiting(store, "c")) == (
            "interrupted",
            [],
            None,
        )
        assert (await store.find("c")).status == "finished"
        assert (await agent.resume("c")).pending == first.pending
        await store.aclose()

    using(agent, work)
