"""What Tenuto's own stores must do, beyond the contract of every journal."""

import asyncio

import pytest

from tenuto.core.errors import JournalError
from tenuto.testing import JournalContract
from tenuto.testing.journal_contract import finished, notes, read, read_output, started, with_journals, write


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

    @with_journals
    async def test_a_read_can_start_in_the_middle(self, one, other):
        await write(one, "c", notes(1, 3))
        assert [list(page) async for page in other.read("c", 2)] == [notes(3, 1)]
