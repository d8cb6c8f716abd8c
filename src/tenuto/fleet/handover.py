"""The journal that a worker gives to a run, so that it can release the run between two steps.

It releases the run by refusing the next write. The loop starts nothing that it can't record, so this is like
a crash at a harmless moment, and the next worker resumes. The model is told nothing.
"""

from collections.abc import Callable, Iterable, Sequence

from tenuto.core import events as ev
from tenuto.core.errors import ConversationBusy
from tenuto.core.journal import JournalWriter, Mail
from tenuto.journal.store import Store


class Handover:
    """Both the journal and its one writer. The attempt has opened that already, and closes it."""

    def __init__(self, journal: Store, writer: JournalWriter, is_leaving: Callable[[], bool]) -> None:
        self.read, self.read_output, self.ledger = journal.read, journal.read_output, journal.ledger
        self._writer, self._is_leaving = writer, is_leaving
        self._under_way: set[tuple[str, str]] = set()
        """The requests and the calls with effects, by agent and call id."""
        self._released = False
        self.got_reply = False

    @property
    def in_request(self) -> bool:
        return any(not call_id for _, call_id in self._under_way)

    def release(self) -> None:
        """Refuse every write from now on, whatever is under way."""
        self._released = True

    async def append(self, events: Sequence[ev.Event], *, sync: bool) -> None:
        if not self._released:
            kept = []
            for event in events:
                begins_work = isinstance(event, ev.RequestStarted | ev.ToolStarted)
                if begins_work and not self._under_way and self._is_leaving():
                    self.release()
                    break
                kept.append(event)
                self._follow(event)
            await self._writer.append(kept, sync=sync)
            self.got_reply |= any(isinstance(event, ev.ReplyReceived) for event in kept)
            if len(kept) == len(events):
                return
        raise ConversationBusy("The run is handed over to another worker.")

    def _follow(self, event: ev.Event) -> None:
        match event:
            case ev.RequestStarted():
                self._under_way.add((event.agent, ""))
            case ev.ReplyReceived() | ev.RequestFailed():
                self._under_way.discard((event.agent, ""))
            case ev.ToolStarted(read_only=False, delegates=False):
                self._under_way.add((event.agent, event.call_id))
            case ev.ToolFinished():
                self._under_way.discard((event.agent, event.call_id))
            case ev.WaitStarted():
                self._under_way.discard((event.agent, event.id))

    async def open(self, conversation: str) -> JournalWriter:
        return self

    async def save_output(self, name: str, chunks: Iterable[bytes]) -> None:
        await self._writer.save_output(name, chunks)

    async def receive(self, after: int) -> Sequence[Mail]:
        return await self._writer.receive(after)

    async def close(self) -> None:
        """The writer stays open until the run's result is stored."""

    async def aclose(self) -> None:
        """The journal is the worker's."""
