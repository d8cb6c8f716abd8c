"""Where conversations are kept. Every method raises `JournalError` for a fault."""

from abc import ABC, abstractmethod
from collections.abc import AsyncIterator, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from tenuto.core.events import Event

MailKind = Literal["steer", "stop"]


@dataclass(frozen=True, slots=True)
class Mail:
    """A message to a live run from another process."""

    id: int
    """Rises within a conversation, and is never reused."""
    kind: MailKind
    text: str = ""


class JournalWriter(Protocol):
    """The one right to add to a conversation."""

    async def append(self, events: Sequence[Event], *, sync: bool) -> None:
        """Store all of the events or none. With `sync`, they and all before them survive a power cut."""

    async def save_output(self, name: str, chunks: Iterable[bytes]) -> None:
        """Keep a result that was too long for the history, in place of any of that name."""

    async def receive(self, after: int) -> Sequence[Mail]:
        """Wait for mail with a higher id. A stop that was sent to an earlier writer is not delivered.

        A journal that can't wait may return none, and is then polled.
        """

    async def close(self) -> None:
        """Give the conversation up. A crash does the same."""


class InPlaceWriter(ABC):
    """One of our own writers, which can usually store events in less time than it takes to start a task."""

    @abstractmethod
    def append_now(self, events: Sequence[Event]) -> bool:
        """As `append` with no sync. `False`, with nothing stored, if that would wait or fail."""


class Journal(Protocol):
    async def open(self, conversation: str) -> JournalWriter:
        """Become a conversation's writer, or raise `ConversationBusy`. It exists from its first event."""

    def read(self, conversation: str) -> AsyncIterator[Sequence[Event]]:
        """Its events in order, a page at a time. An unknown conversation has none."""

    def read_output(self, conversation: str, name: str) -> AsyncIterator[bytes]:
        """The chunks that were saved under a name, if any."""

    async def aclose(self) -> None:
        """Close connections. Later use opens new ones."""
