"""A journal that lasts as long as its object."""

import asyncio
from collections.abc import AsyncIterator, Iterable, Sequence

from tenuto.core.errors import ConversationBusy
from tenuto.core.events import Event
from tenuto.core.journal import Mail


class MemoryJournal:
    def __init__(self) -> None:
        self.events: dict[str, list[Event]] = {}
        self.outputs: dict[tuple[str, str], list[bytes]] = {}
        self.writers: dict[str, _Writer] = {}

    async def open(self, conversation: str) -> "_Writer":
        writer = _Writer(self, conversation)
        if self.writers.setdefault(conversation, writer) is not writer:
            raise ConversationBusy(
                f"The conversation {conversation} has a live run. Wait for it, or stop it."
            )
        return writer

    async def read(self, conversation: str) -> AsyncIterator[Sequence[Event]]:
        if events := self.events.get(conversation):
            yield list(events)

    async def read_output(self, conversation: str, name: str) -> AsyncIterator[bytes]:
        for chunk in self.outputs.get((conversation, name), ()):
            yield chunk

    async def prune(self, conversations: Iterable[str]) -> list[str]:
        gone = [name for name in conversations if name in self.events and name not in self.writers]
        self.events = {name: events for name, events in self.events.items() if name not in gone}
        self.outputs = {key: chunks for key, chunks in self.outputs.items() if key[0] not in gone}
        return gone

    async def aclose(self) -> None:
        """There is nothing to close."""


class _Writer:
    def __init__(self, journal: MemoryJournal, conversation: str) -> None:
        self._journal, self._conversation = journal, conversation

    async def append(self, events: Sequence[Event], *, sync: bool) -> None:
        self._journal.events.setdefault(self._conversation, []).extend(events)

    async def save_output(self, name: str, chunks: Iterable[bytes]) -> None:
        self._journal.outputs[self._conversation, name] = list(chunks)

    async def receive(self, after: int) -> Sequence[Mail]:
        """No other process can reach this journal, so no mail ever comes."""
        never: asyncio.Future[Sequence[Mail]] = asyncio.Future()
        return await never

    async def close(self) -> None:
        if self._journal.writers.get(self._conversation) is self:
            del self._journal.writers[self._conversation]
