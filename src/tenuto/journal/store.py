"""A journal that outlives its process, with what the commands need of it."""

from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Literal, Protocol, runtime_checkable

from msgspec import json

from tenuto.core import events as ev
from tenuto.core.errors import ConversationBusy, JournalError
from tenuto.core.journal import Journal, MailKind
from tenuto.core.result import StopReason
from tenuto.util.text import one_line

PART_BYTES = 256 * 1024
Status = Literal["live", "crashed", "waiting", "finished"]


@dataclass(frozen=True, slots=True)
class Summary:
    """What a list shows of a conversation. A store keeps it beside the events, so as not to read them."""

    created: float = 0.0
    prompt: str = ""
    """The start of the first prompt, on one line."""
    workspace: str | None = None
    model: str = ""
    stop_reason: StopReason | None = None
    """This and the fields below describe the last run, once it has ended."""
    iterations: int | None = None
    cost_usd: float | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Conversation(Summary):
    id: str
    status: Status
    updated: float
    """The time of its last event."""
    events: int


@runtime_checkable
class Store(Journal, Protocol):
    def read(self, conversation: str, after: int = 0) -> AsyncIterator[Sequence[ev.Event]]:
        """Its events with a higher `seq` than `after`."""

    async def is_live(self, conversation: str) -> bool:
        """Whether it has a writer, or is queued for a fleet's worker."""

    async def conversations(self, limit: int | None = None) -> list[Conversation]:
        """The most recently updated first."""

    async def find(self, conversation: str) -> Conversation | None:
        """The conversation with exactly this id."""

    async def send(self, conversation: str, kind: MailKind, text: str = "") -> bool:
        """Give mail to a live run. `False`, with nothing stored, if the conversation has no writer."""

    async def prune(self, conversations: Iterable[str]) -> list[str]:
        """Delete these, except any that is live, and free their space. Returns the ids that went."""


def summary_after(summary: Summary, events: Sequence[ev.Event]) -> Summary:
    """The same object, unless the events change it."""
    for event in events:
        if event.seq == 1:
            summary = Summary(created=event.time)
        if event.agent:
            continue
        if isinstance(event, ev.RunStarted | ev.RunResumed):
            prompt = summary.prompt
            if not prompt and isinstance(event, ev.RunStarted):
                prompt = one_line(event.prompt.content)
            workspace = event.metadata.get("workspace") or summary.workspace
            summary = Summary(summary.created, prompt, str(workspace) if workspace else None, event.model)
        elif isinstance(event, ev.RunFinished):
            summary = replace(
                summary, stop_reason=event.stop_reason, iterations=event.iterations, cost_usd=event.cost_usd
            )
    return summary


def conversation_of(name: str, stored: bytes, updated: float, events: int, live: bool) -> Conversation:
    summary = json.decode(stored, type=Summary)
    status: Status = "live" if live else "finished" if summary.stop_reason else "crashed"
    return Conversation(id=name, status=status, updated=updated, events=events, **asdict(summary))


def check_order(last: int, events: Sequence[ev.Event]) -> None:
    """Refuse to leave a gap, as a write that follows a failed one would."""
    for expected, event in enumerate(events, last + 1):
        if event.seq != expected:
            raise JournalError(f"The journal expected event {expected}, and was given event {event.seq}.")


def busy(conversation: str) -> ConversationBusy:
    return ConversationBusy(
        f"The conversation '{one_line(conversation)}' is in use by another run. "
        "Wait for that run, or end it with `tenuto stop`."
    )


def in_parts(chunks: Iterable[bytes]) -> Iterator[bytes]:
    held = bytearray()
    for chunk in chunks:
        for start in range(0, len(chunk), PART_BYTES):
            held += chunk[start : start + PART_BYTES]
            if len(held) >= PART_BYTES:
                yield bytes(held)
                held.clear()
    if held:
        yield bytes(held)
