"""Everything that happens in a conversation. State is the fold of these, and front ends read nothing else.

A stored event keeps its meaning for ever: new fields get defaults, and anything more needs a new VERSION.
"""

import operator
from functools import cache, reduce
from typing import Any, Literal

from msgspec import Struct, json

from tenuto.core.budget import Budget
from tenuto.core.errors import JournalError
from tenuto.core.messages import AssistantMessage, Image, UserMessage
from tenuto.core.model import Finish, ToolDefinition
from tenuto.core.result import CallState, ErrorKind, StopReason
from tenuto.core.usage import Usage
from tenuto.util.secrets import redact_json

_NEWER = "A newer version of Tenuto wrote this conversation. Upgrade Tenuto to open it."

VERSION = 1
Purpose = Literal["step", "summary", "closing"]
RewriteKind = Literal["mask", "summary", "trim", "reasoning"]


class Event(Struct, frozen=True, kw_only=True, tag_field="type"):
    """The base of all events."""

    seq: int = 0
    """Its number in the conversation, from 1. It is 0 for an event that goes to listeners only."""
    time: float = 0.0
    """Seconds since the Unix epoch."""
    agent: str = ""
    """Empty for the main agent. For a sub-agent, the ids of the calls that led to it, joined by `/`."""
    version: int = VERSION

    @property
    def type(self) -> str:
        return str(self.__struct_config__.tag)

    def to_json(self) -> str:
        """One line, as `--events` prints it."""
        return encode_event(self).decode()

    @staticmethod
    def from_json(line: str | bytes) -> "Event":
        """A stored event, from its `to_json`. Raises JournalError if it is damaged, or of a newer version."""
        return decode_event(line)


class RunStarted(Event, frozen=True, tag="run_started"):
    conversation: str
    run_id: str
    prompt: UserMessage
    model: str
    budget: Budget
    metadata: dict[str, Any] = {}
    """What the program that started the run wanted to keep with it."""
    background: bool = False
    """A sub-agent that reports when it is ready."""


class RunResumed(Event, frozen=True, tag="run_resumed"):
    conversation: str
    run_id: str
    model: str
    budget: Budget
    metadata: dict[str, Any] = {}


class SetupChanged(Event, frozen=True, tag="setup_changed"):
    """The system prompt and tools of the requests that follow."""

    system: str
    tools: tuple[ToolDefinition, ...]


class RequestStarted(Event, frozen=True, tag="request_started"):
    purpose: Purpose
    iteration: int
    model: str
    messages: int
    """The request holds the history up to this index."""
    tools: int
    estimated_tokens: int
    max_output_tokens: int
    context_window: int
    notice: str | None = None
    left_out: int = 0
    """To fit, it holds only the user's messages and the summary from before this index."""


class ReplyReceived(Event, frozen=True, tag="reply_received"):
    message: AssistantMessage
    usage: Usage
    purpose: Purpose = "step"
    finish: Finish = "stop"
    cost_usd: float | None = None
    estimated: bool = False
    """The provider gave no usage."""


class RequestFailed(Event, frozen=True, tag="request_failed"):
    """An attempt that gave no usable reply. One that was cut is charged by estimate."""

    error: str
    usage: Usage = Usage()
    cost_usd: float | None = None
    kept_text: str = ""
    """What had come when the run was stopped. It joins the history."""


class RetryScheduled(Event, frozen=True, tag="retry_scheduled"):
    seconds: float
    attempt: int
    error: str


class ModelSwitched(Event, frozen=True, tag="model_switched"):
    """The fallback model took over."""

    model: str
    error: str


class ApprovalRequested(Event, frozen=True, tag="approval_requested"):
    call_id: str
    name: str
    reason: str


class ApprovalAnswered(Event, frozen=True, tag="approval_answered"):
    call_id: str
    approved: bool


class ToolStarted(Event, frozen=True, tag="tool_started"):
    call_id: str
    name: str
    arguments: dict[str, Any]
    read_only: bool


class ToolFinished(Event, frozen=True, tag="tool_finished"):
    """A call's one result, whether or not it ever started."""

    call_id: str
    name: str
    state: CallState
    content: str
    images: tuple[Image, ...] = ()
    seconds: float = 0.0
    digest: str | None = None
    """A hash of the whole result without its timestamps. `None` if the stall guard ignores the call."""
    clipped_chars: int = 0
    collapsed_into: str | None = None
    """The identical call whose result this one shares."""
    diff: str | None = None
    """What a file tool changed, for people. The model doesn't see it."""


class ProcessStarted(Event, frozen=True, tag="process_started"):
    """A process group that a resume must end if it is still there."""

    pid: int
    identity: str
    """Tells it from a later process with the same pid."""


class ProcessEnded(Event, frozen=True, tag="process_ended"):
    pid: int


class CheckpointSaved(Event, frozen=True, tag="checkpoint_saved"):
    """The workspace's files, before or after a step with effects."""

    workspace: str
    tree: str
    iteration: int
    phase: Literal["before", "after"]


class FilesChanged(Event, frozen=True, tag="files_changed"):
    paths: tuple[str, ...]
    restored: tuple[str, ...] = ()
    """Changed earlier in the run, and now as they were at its start."""


class Todo(Struct, frozen=True):
    text: str
    status: Literal["pending", "in_progress", "done"] = "pending"


class TodosUpdated(Event, frozen=True, tag="todos_updated"):
    items: tuple[Todo, ...]


class SteeringQueued(Event, frozen=True, tag="steering_queued"):
    text: str
    mail_id: int = 0
    """Its number in the journal's inbox, if it came from another process."""


class SteeringDelivered(Event, frozen=True, tag="steering_delivered"):
    text: str


class NoticeAdded(Event, frozen=True, tag="notice_added"):
    """The runtime stored a notice for the model."""

    cause: Literal["continue", "subagent", "check", "undo"]
    text: str


class GuardNudged(Event, frozen=True, tag="guard_nudged"):
    """A guard stored a notice for the model."""

    guard: str
    text: str
    strike: bool = False
    """If the agent repeats itself again, the run stops."""


class GuardStopped(Event, frozen=True, tag="guard_stopped"):
    guard: str
    reason: StopReason
    text: str


class ContextRewritten(Event, frozen=True, tag="context_rewritten"):
    """A deliberate change to the history that later requests send."""

    kind: RewriteKind
    tokens_before: int
    tokens_after: int
    cut: int = 0
    """Messages before this index are removed, except those in `keep`."""
    keep: tuple[int, ...] = ()
    note: str = ""
    """The notice that replaces the removed messages."""
    results: dict[str, str] = {}
    """New text for results, by call id."""
    drop_reasoning: bool = False
    by_server: bool = False
    """The provider did it, and the history that we send is unchanged."""


class WarningRaised(Event, frozen=True, tag="warning"):
    text: str


class RunFinished(Event, frozen=True, tag="run_finished"):
    stop_reason: StopReason
    answer: str
    iterations: int
    usage: Usage
    cost_usd: float | None
    seconds: float
    error: str | None = None
    error_kind: ErrorKind | None = None


class TextDelta(Event, frozen=True, tag="text_delta"):
    """Not stored. A retry doesn't repeat text that was already sent."""

    text: str


class ReasoningDelta(Event, frozen=True, tag="reasoning_delta"):
    """Not stored."""

    text: str


class TextDiscarded(Event, frozen=True, tag="text_discarded"):
    """Not stored. The text of the reply so far is void, and any that follows starts afresh."""


class Progress(Event, frozen=True, tag="progress"):
    """Not stored. News of a slow start, such as a download. Each replaces the last."""

    text: str


TRANSIENT = (TextDelta, ReasoningDelta, TextDiscarded, Progress)
STORED = tuple(kind for kind in Event.__subclasses__() if kind not in TRANSIENT)


class _Header(Struct):
    version: int


@cache
def _decoder() -> json.Decoder[Event]:
    return json.Decoder(reduce(operator.or_, STORED))


def encode_event(event: Event) -> bytes:
    return redact_json(json.encode(event))


def decode_event(data: bytes | str) -> Event:
    try:
        event = _decoder().decode(data)
    except ValueError as error:
        raise JournalError(_NEWER if _is_newer(data) else f"An event is damaged: {error}") from error
    if event.version > VERSION:
        raise JournalError(_NEWER)
    return event


def _is_newer(data: bytes | str) -> bool:
    try:
        return json.decode(data, type=_Header).version > VERSION
    except ValueError:
        return False
