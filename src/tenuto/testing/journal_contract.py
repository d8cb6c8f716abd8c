"""What every journal must do, as tests that a user's own journal can inherit."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from tenuto.core import events as ev
from tenuto.core.budget import Budget
from tenuto.core.errors import ConversationBusy
from tenuto.core.journal import Journal
from tenuto.core.messages import Image, UserMessage
from tenuto.core.usage import Usage

Connect = Callable[[], Journal]
ODD_IDS = ["../../etc/passwd", "a/b", "A", "a", " a ", "'; DROP TABLE events; --", "%", "名前 🎻", "x" * 2000]


def started(seq: int = 1, prompt: str = "Do it", time: float = 100.0, **fields: Any) -> ev.Event:
    fields = {"conversation": "c", "run_id": "r", "model": "m", "budget": Budget(), **fields}
    return ev.RunStarted(prompt=UserMessage(prompt), seq=seq, time=time, **fields)


def finished(seq: int, reason: Any = "completed", time: float = 200.0, **fields: Any) -> ev.Event:
    return ev.RunFinished(reason, "Done", 3, Usage(), 0.25, 1.0, seq=seq, time=time, **fields)


def notes(first: int, count: int, size: int = 10) -> list[ev.Event]:
    numbers = range(first, first + count)
    return [ev.WarningRaised(f"{seq}".ljust(size), seq=seq, time=100.0) for seq in numbers]


async def write(journal: Journal, conversation: str, events: Sequence[ev.Event]) -> None:
    writer = await journal.open(conversation)
    await writer.append(events, sync=False)
    await writer.close()


async def read(journal: Journal, conversation: str) -> list[ev.Event]:
    return [event async for page in journal.read(conversation) for event in page]


async def read_output(journal: Journal, conversation: str, name: str) -> bytes:
    return b"".join([chunk async for chunk in journal.read_output(conversation, name)])


def with_journals(test: Callable[..., Awaitable[None]]) -> Callable[[Any, Connect], None]:
    """Run an async test with two journal objects, as two processes would have."""

    def run(self: object, connect: Connect) -> None:
        async def main() -> None:
            one, other = connect(), connect()
            try:
                await asyncio.wait_for(test(self, one, other), 60)
            finally:
                await one.aclose()
                await other.aclose()

        asyncio.run(main())

    return run


class JournalContract:
    """The tests that every Journal must pass, for pytest.

    Subclass it under a name that starts with `Test`, and give that a fixture `connect`. The fixture returns a
    function that makes a journal object. All those objects share one storage, which starts empty.
    """

    @with_journals
    async def test_events_come_back_as_they_were_written(self, one: Journal, other: Journal) -> None:
        picture = Image(bytes(range(256)))
        events = [started(), ev.ToolFinished("c1", "t", "ok", "é\n\\u0000🎻", (picture,), seq=2), finished(3)]
        writer = await one.open("c")
        await writer.append(events[:2], sync=False)
        await writer.append(events[2:], sync=True)
        assert await read(other, "c") == events
        await writer.close()

    @with_journals
    async def test_a_long_conversation_is_read_whole_and_in_order(self, one: Journal, other: Journal) -> None:
        events = notes(1, 3000, size=1000)
        await write(one, "c", events)
        assert await read(other, "c") == events

    @with_journals
    async def test_an_unknown_conversation_has_nothing(self, one: Journal, other: Journal) -> None:
        assert await read(one, "c") == []
        assert await read_output(one, "c", "name") == b""

    @with_journals
    async def test_a_second_writer_is_refused_until_the_first_has_closed(
        self, one: Journal, other: Journal
    ) -> None:
        writer = await one.open("c")
        await writer.append(notes(1, 1), sync=False)
        for journal in (one, other):
            (refusal,) = await asyncio.gather(journal.open("c"), return_exceptions=True)
            assert isinstance(refusal, ConversationBusy), refusal
        await write(other, "another", notes(1, 1))
        await writer.close()
        await write(other, "c", notes(2, 1))
        assert await read(one, "c") == notes(1, 2)

    @with_journals
    async def test_one_of_many_who_open_at_once_wins(self, one: Journal, other: Journal) -> None:
        tries = await asyncio.gather(*(j.open("c") for j in [one, other] * 4), return_exceptions=True)
        (winner,) = [outcome for outcome in tries if not isinstance(outcome, ConversationBusy)]
        assert not isinstance(winner, BaseException), winner
        await winner.close()

    @with_journals
    async def test_any_text_is_an_id(self, one: Journal, other: Journal) -> None:
        for name in ODD_IDS:
            await write(one, name, [started(prompt=name)])
        for name in ODD_IDS:
            assert await read(other, name) == [started(prompt=name)]

    @with_journals
    async def test_saved_output_is_kept_by_conversation_and_name_and_can_be_replaced(
        self, one: Journal, other: Journal
    ) -> None:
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
    async def test_it_works_again_after_it_was_closed(self, one: Journal, other: Journal) -> None:
        await write(one, "c", notes(1, 1))
        await one.aclose()
        await write(one, "c", notes(2, 1))
        assert await read(one, "c") == notes(1, 2)

    @with_journals
    async def test_many_conversations_are_written_at_once(self, one: Journal, other: Journal) -> None:
        async def run(name: str) -> None:
            writer = await one.open(name)
            for event in notes(1, 4):
                await writer.append([event], sync=event.seq % 2 == 0)
            await writer.close()

        await asyncio.gather(*(run(f"c{number}") for number in range(50)))
        assert [await read(other, f"c{number}") for number in range(50)] == [notes(1, 4)] * 50

    def test_one_object_serves_several_threads_and_event_loops(self, connect: Connect) -> None:
        journal = connect()

        async def run(name: str, seq: int) -> None:
            await write(journal, name, notes(seq, 1))
            await journal.aclose()

        def work(name: str) -> None:
            for seq in range(1, 6):
                asyncio.run(run(name, seq))

        async def check() -> None:
            assert [await read(journal, name) for name in "abcd"] == [notes(1, 5)] * 4
            await journal.aclose()

        threads = [threading.Thread(target=work, args=(name,)) for name in "abcd"]
        for thread in threads:
            thread.start()
        for thread in threads:
            thread.join()
        asyncio.run(check())
