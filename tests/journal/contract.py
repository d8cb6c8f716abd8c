"""What every journal must do.

Subclass a contract and give it a `connect` fixture: a function that makes a journal object on the same
storage, which starts empty.
"""

import asyncio
import functools
import threading

import pytest

from tenuto.core import events as ev
from tenuto.core.budget import Budget
from tenuto.core.errors import ConversationBusy, JournalError
from tenuto.core.messages import Image, UserMessage
from tenuto.core.usage import Usage

ODD_IDS = ["../../etc/passwd", "a/b", "A", "a", " a ", "'; DROP TABLE events; --", "%", "名前 🎻", "x" * 2000]


def started(seq=1, prompt="Do it", time=100.0, **fields):
    fields = {"conversation": "c", "run_id": "r", "model": "m", "budget": Budget()} | fields
    return ev.RunStarted(prompt=UserMessage(prompt), seq=seq, time=time, **fields)


def finished(seq, reason="completed", time=200.0, **fields):
    return ev.RunFinished(reason, "Done", 3, Usage(), 0.25, 1.0, seq=seq, time=time, **fields)


def notes(first, count, size=10):
    return [
        ev.WarningRaised(f"{seq}".ljust(size), seq=seq, time=100.0) for seq in range(first, first + count)
    ]


async def write(journal, conversation, events):
    writer = await journal.open(conversation)
    await writer.append(events, sync=False)
    await writer.close()


async def read(journal, conversation):
    return [event async for page in journal.read(conversation) for event in page]


async def read_output(journal, conversation, name):
    return b"".join([chunk async for chunk in journal.read_output(conversation, name)])


def with_journals(test):
    """Run an async test with two journal objects, as two processes would have."""

    @functools.wraps(test, assigned=("__name__", "__doc__"))
    def run(self, connect):
        async def main():
            one, other = connect(), connect()
            try:
                await asyncio.wait_for(test(self, one, other), 60)
            finally:
                await one.aclose()
                await other.aclose()

        asyncio.run(main())

    del run.__wrapped__
    return run


class JournalContract:
    @with_journals
    async def test_events_come_back_as_they_were_written(self, one, other):
        picture = Image(bytes(range(256)))
        events = [started(), ev.ToolFinished("c1", "t", "ok", "é\n\\u0000🎻", (picture,), seq=2), finished(3)]
        writer = await one.open("c")
        await writer.append(events[:2], sync=False)
        await writer.append(events[2:], sync=True)
        assert await read(other, "c") == events
        await writer.close()

    @with_journals
    async def test_a_long_conversation_is_read_whole_and_in_order(self, one, other):
        events = notes(1, 3000, size=1000)
        await write(one, "c", events)
        assert await read(other, "c") == events

    @with_journals
    async def test_an_unknown_conversation_has_nothing(self, one, other):
        assert await read(one, "c") == []
        assert await read_output(one, "c", "name") == b""

    @with_journals
    async def test_a_second_writer_is_refused_until_the_first_has_closed(self, one, other):
        writer = await one.open("c")
        await writer.append(notes(1, 1), sync=False)
        for journal in (one, other):
            with pytest.raises(ConversationBusy):
                await journal.open("c")
        await write(other, "another", notes(1, 1))
        await writer.close()
        await write(other, "c", notes(2, 1))
        assert await read(one, "c") == notes(1, 2)

    @with_journals
    async def test_one_of_many_who_open_at_once_wins(self, one, other):
        tries = await asyncio.gather(*(j.open("c") for j in [one, other] * 4), return_exceptions=True)
        (winner,) = [outcome for outcome in tries if not isinstance(outcome, ConversationBusy)]
        await winner.close()

    @with_journals
    async def test_any_text_is_an_id(self, one, other):
        for name in ODD_IDS:
            await write(one, name, [started(prompt=name)])
        for name in ODD_IDS:
            assert await read(other, name) == [started(prompt=name)]

    @with_journals
    async def test_saved_output_is_kept_by_conversation_and_name_and_can_be_replaced(self, one, other):
        long = bytes(range(256)) * 10_000
        writer = await one.open("c")
        await writer.append(notes(1, 1), sync=False)
        await writer.save_output("../a", iter([b"", long[:7], long[7:]]))
        await writer.save_output("b", [long])
        await writer.save_output("b", [b"short"])
        await writer.close()
        assert await read_output(other, "c", "../a") == long
        assert await read_output(other, "c", "b") == b"short"
        assert await read_output(other, "d", "b") == b""

    @with_journals
    async def test_it_works_again_after_it_was_closed(self, one, other):
        await write(one, "c", notes(1, 1))
        await one.aclose()
        await write(one, "c", notes(2, 1))
        assert await read(one, "c") == notes(1, 2)

    @with_journals
    async def test_many_conversations_are_written_at_once(self, one, other):
        async def run(name):
            writer = await one.open(name)
            for event in notes(1, 4):
                await writer.append([event], sync=event.seq % 2 == 0)
            await writer.close()

        await asyncio.gather(*(run(f"c{number}") for number in range(50)))
        assert [await read(other, f"c{number}") for number in range(50)] == [notes(1, 4)] * 50

    def test_one_object_serves_several_threads_and_event_loops(self, connect):
        journal = connect()

        async def run(name, seq):
            await write(journal, name, notes(seq, 1))
            await journal.aclose()

        def work(name):
            for seq in range(1, 6):
                asyncio.run(run(name, seq))

        async def check():
            assert [await read(journal, name) for name in "abcd"] == [notes(1, 5)] * 4
            await journal.aclose()

        threads = [threading.Thread(target=work, args=(name,)) for name in "abcd"]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        asyncio.run(check())


class StoreContract(JournalContract):
    @with_journals
    async def test_a_write_that_would_leave_a_gap_or_repeat_stores_nothing(self, one, other):
        writer = await one.open("c")
        await writer.append(notes(1, 2), sync=False)
        for events in (notes(4, 1), notes(2, 1), notes(3, 1) + notes(5, 1)):
            with pytest.raises(JournalError):
                await writer.append(events, sync=False)
        await writer.close()
        assert await read(other, "c") == notes(1, 2)

    @with_journals
    async def test_a_closed_writer_can_write_nothing(self, one, other):
        writer = await one.open("c")
        await writer.close()
        with pytest.raises(JournalError):
            await writer.append(notes(1, 1), sync=False)
        assert await read(other, "c") == []

    @with_journals
    async def test_the_list_tells_live_crashed_and_finished_apart(self, one, other):
        await write(one, "done", [started(prompt="First\nline", metadata={"workspace": "/w"}), finished(2)])
        await write(one, "dead", [started(time=300.0), finished(2, time=301.0, agent="child")])
        await write(one, "never began", [])
        writer = await one.open("busy")
        await writer.append([started(time=400.0)], sync=False)
        listed = await other.conversations()
        assert [(c.id, c.status) for c in listed] == [
            ("busy", "live"),
            ("dead", "crashed"),
            ("done", "finished"),
        ]
        done = listed[2]
        assert (done.created, done.updated, done.events, done.prompt) == (100.0, 200.0, 2, "First line")
        assert (done.workspace, done.model, done.stop_reason) == ("/w", "m", "completed")
        assert (done.iterations, done.cost_usd) == (3, 0.25)
        assert await one.conversations(limit=2) == listed[:2]
        assert await other.find("done") == done
        assert await other.find("don") is await other.find("never began") is None
        await writer.close()

    @with_journals
    async def test_a_later_run_keeps_the_first_prompt_and_clears_the_stop_reason(self, one, other):
        await write(one, "c", [started(prompt="First"), finished(2)])
        await write(other, "c", [started(3, "Second", time=500.0, model="new")])
        found = await one.find("c")
        assert (found.prompt, found.created, found.model) == ("First", 100.0, "new")
        assert (found.status, found.stop_reason) == ("crashed", None)

    @with_journals
    async def test_mail_reaches_only_its_own_live_run_and_in_order(self, one, other):
        assert not await other.send("c", "steer", "too early")
        writer, bystander = await one.open("c"), await one.open("d")
        await writer.append([started()], sync=False)
        waiting, idle = asyncio.create_task(writer.receive(0)), asyncio.create_task(bystander.receive(0))
        await asyncio.sleep(0.01)
        assert await other.send("c", "steer", "it's 🎻")
        (first,) = await waiting
        assert await other.send("c", "stop")
        (second,) = await writer.receive(first.id)
        assert [(mail.kind, mail.text) for mail in (first, second)] == [("steer", "it's 🎻"), ("stop", "")]
        assert second.id > first.id
        assert not idle.done()
        idle.cancel()
        await asyncio.wait([idle])
        await writer.close()
        await bystander.close()
        assert not await other.send("c", "steer", "too late")

    @with_journals
    async def test_the_next_writer_gets_unread_steering_but_no_old_stop(self, one, other):
        writer = await one.open("c")
        await writer.append([started()], sync=False)
        await other.send("c", "steer", "keep")
        await other.send("c", "stop")
        seen = await writer.receive(0)
        await writer.close()
        writer = await other.open("c")
        assert [mail.text for mail in await writer.receive(0)] == ["keep"]
        await one.send("c", "steer", "new")
        assert [mail.text for mail in await writer.receive(seen[-1].id)] == ["new"]
        await writer.close()

    @with_journals
    async def test_prune_deletes_all_of_a_conversation_but_never_a_live_one(self, one, other):
        writer = await one.open("old")
        await writer.append([started(prompt="Old")], sync=False)
        await writer.save_output("name", [b"data"])
        await writer.close()
        await write(one, "kept", notes(1, 1))
        writer = await one.open("live")
        await writer.append(notes(1, 1), sync=False)
        assert await other.prune(["old", "live", "unknown"]) == ["old"]
        assert {c.id for c in await other.conversations()} == {"kept", "live"}
        await writer.close()
        await write(one, "old", [started(prompt="New")])
        assert await read(other, "old") == [started(prompt="New")]
        assert await read_output(other, "old", "name") == b""
