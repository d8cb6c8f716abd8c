"""A journal that outlives its process, with what the commands need of it."""

from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import asdict, dataclass, field, replace
from typing import Literal, Protocol, runtime_checkable

from msgspec import json

from tenuto.core import events as ev
from tenuto.core.errors import ConversationBusy, JournalError
from tenuto.core.journal import Journal, MailKind
from tenuto.core.result import Pending, StopReason
from tenuto.journal.spending import Post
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
    files_changed: int | None = None
    verified: bool = False
    branch: str | None = None
    """The git branch of a run in a worktree."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Conversation(Summary):
    id: str
    status: Status
    updated: float
    """The time of its last event."""
    events: int
    activity: str | None = None
    """What a live run is doing. This and the fields below are filled by `conversations.with_progress`."""
    pending: tuple[Pending, ...] = field(default=(), hash=False)
    until: float | None = None
    """When a run that waits for a provider is due."""


@runtime_checkable
class Store(Journal, Protocol):
    def read(self, conversation: str, after: int = 0) -> AsyncIterator[Sequence[ev.Event]]:
        """Its events with a higher `seq` than `after`."""

    async def is_live(self, conversation: str) -> bool:
        """Whether it has a writer, or is queued for a fleet's worker."""

    def ledger(self) -> AbstractAsyncContextManager[Post]:
        """The accounts of shared cost caps. Holds that are made inside count as live until it is left."""

    async def conversations(self, limit: int | None = None) -> list[Conversation]:
        """The most recently updated first."""

    async def find(self, conversation: str) -> Conversation | None:
        """The conversation with exactly this id."""

    async def send(self, conversation: str, kind: MailKind, text: str = "") -> bool:
        """Give mail to a live run. `False`, with nothing stored, if the conversation has no writer."""

    async def prune(self, conversations: Iterable[str]) -> list[str]:
        """Delete these, except any that is live, and free their space. Returns the ids that went."""


_SUMMARISED = {ev.RunStarted, ev.RunResumed, ev.WorktreeOpened, ev.RunFinished}


def summary_after(summary: Summary, events: Sequence[ev.Event]) -> Summary:
    """The same object, unless the events change it."""
    for event in events:
        if event.seq == 1:
            summary = Summary(created=event.time)
        if event.agent or type(event) not in _SUMMARISED:
            continue
        if isinstance(event, ev.RunStarted | ev.RunResumed):
            prompt = summary.prompt
            if not prompt and isinstance(event, ev.RunStarted):
                prompt = one_line(event.prompt.content)
            workspace = event.metadata.get("workspace") or summary.workspace
            branch = summary.branch if isinstance(event, ev.RunResumed) else None
            folder = str(workspace) if workspace else None
            summary = Summary(summary.created, prompt, folder, event.model, branch=branch)
        elif isinstance(event, ev.WorktreeOpened):
            summary = replace(summary, branch=event.branch)
        elif isinstance(event, ev.RunFinished):
            summary = replace(
                summary,
                stop_reason=event.stop_reason,
                iterations=event.iterations,
                cost_usd=event.cost_usd,
                files_changed=event.files_changed,
                verified=event.verified,
            )
    return summary


def conversation_of(name: str, stored: bytes, updated: float, events: int, live: bool) -> Conversation:
    summary = json.decode(stored, type=Summary)
    ended: Status = "waiting" if summary.stop_reason == "waiting" else "finished"
    status: Status = "live" if live else ended if summary.stop_reason else "crashed"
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
