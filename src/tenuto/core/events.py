"""Everything that happens in a conversation. State is the fold of these, and front ends read nothing else.

A stored event keeps its meaning for ever: new fields get defaults, and anything more needs a new version.
"""

import operator
from collections.abc import Callable
from functools import cache, reduce
from typing import Any, Literal

from msgspec import Struct, json

from tenuto.core.budget import Budget
from tenuto.core.errors import JournalError
from tenuto.core.messages import AssistantMessage, Image, Message, UserMessage
from tenuto.core.model import Finish, ToolDefinition
from tenuto.core.result import CallState, ErrorKind, StopReason, WaitKind
from tenuto.core.usage import Usage
from tenuto.util.secrets import redact_json

_NEWER = "A newer version of Tenuto wrote this conversation. Upgrade Tenuto to open it."

VERSION = 2
"""The newest that can be read. Each event is stored with the oldest version that can express it."""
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
    version: int = 1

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
    own_budget: bool | None = None
    """The budget was given to the run, not to its Agent. Version 0.1 kept this in `metadata`."""
    name: str | None = None
    """The Agent's name."""
    history: tuple[Message, ...] = ()
    """Earlier messages that the program kept. They come before the prompt."""


class RunResumed(Event, frozen=True, tag="run_resumed"):
    conversation: str
    run_id: str
    model: str
    budget: Budget
    metadata: dict[str, Any] = {}
    own_budget: bool | None = None
    name: str | None = None


class PromptRefused(Event, frozen=True, tag="prompt_refused"):
    """A guard stopped the run before its first reply. The prompt leaves the history."""

    text: str


class AttemptStarted(Event, frozen=True, tag="attempt_started"):
    """The last attempt failed. This one has a fresh context and its own iterations."""

    number: int
    """From 2."""
    note: str
    """What the model is told of the failure."""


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
    input_cost_usd: float | None = None
    """What it is charged if a crash cuts it."""


class ReplyReceived(Event, frozen=True, tag="reply_received"):
    message: AssistantMessage
    usage: Usage
    purpose: Purpose = "step"
    finish: Finish = "stop"
    cost_usd: float | None = None
    estimated: bool = False
    """The provider gave no usage."""
    searches: int = 0
    """Web searches that the provider ran. The input in `usage` then adds up several rounds."""


class RequestFailed(Event, frozen=True, tag="request_failed"):
    """An attempt that gave no usable reply. One that was cut is charged by estimate."""

    error: str
    usage: Usage = Usage()
    cost_usd: float | None = None
    kept_text: str = ""
    """What had come when the run was stopped. It joins the history."""
    estimated: bool = False
    """It was cut, so `usage` is an estimate."""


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
    preview_hash: str = ""
    """Of the preview that was shown. An approval holds only while the preview is the same."""


class ApprovalAnswered(Event, frozen=True, tag="approval_answered"):
    call_id: str
    approved: bool
    reason: str = ""
    """Why the person refused."""


class WaitStarted(Event, frozen=True, tag="wait_started"):
    """The run needs something from outside. It does what else it can, and then ends as `waiting`."""

    id: str
    """The call that waits, unless the kind is `time`."""
    kind: WaitKind
    preview: str = ""
    rule: str = ""
    until: float | None = None
    arguments: dict[str, Any] = {}
    """For an approval: the arguments as the tool would get them, which the model may have named otherwise."""


class ResultSupplied(Event, frozen=True, tag="result_supplied"):
    """The answer to a wait for a result or to a question. Hooks and clipping are still to come."""

    call_id: str
    content: str
    is_error: bool = False
    images: tuple[Image, ...] = ()


class ToolStarted(Event, frozen=True, tag="tool_started"):
    call_id: str
    name: str
    arguments: dict[str, Any]
    read_only: bool
    delegates: bool = False
    """It only waits for a sub-agent, so a resume can call it again."""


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
    answer: str | None = None
    """The whole result, if it is to be the run's answer."""
    blocked: bool = False
    """That answer says why the task can't be done."""
    files_seen: dict[str, str] = {}
    """The version of each file that the call showed to the model or wrote, by path."""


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


class CheckpointFailed(Event, frozen=True, tag="checkpoint_failed"):
    """A step ran with no checkpoint before it."""

    workspace: str
    iteration: int
    error: str


class FilesRestored(Event, frozen=True, tag="files_restored"):
    """Files are put back. `checkpoint` holds what that replaces."""

    workspace: str
    checkpoint: str
    cause: Literal["undo", "redo", "attempt", "protect", "review"]
    paths: tuple[str, ...] = ()
    group: str = ""


class ProtectionChanged(Event, frozen=True, tag="protection_changed"):
    workspace: str
    checkpoint: str
    """The protected files as the user left them. Empty once the run no longer protects them."""


class CheckFinished(Event, frozen=True, tag="check_finished"):
    passed: bool
    command: str | None = None
    """`None` for a function."""
    status: int | None = None
    output: str = ""
    seconds: float = 0.0
    timed_out: bool = False
    sandboxed: bool = False


class ReviewFinished(Event, frozen=True, tag="review_finished"):
    passed: bool
    findings: str
    model: str = ""
    has_verdict: bool = True


class WorktreeOpened(Event, frozen=True, tag="worktree_opened"):
    repository: str
    path: str
    branch: str
    base: str
    ready: bool = False
    """Its setup has finished."""


class FilesChanged(Event, frozen=True, tag="files_changed"):
    paths: tuple[str, ...]
    restored: tuple[str, ...] = ()
    """Changed earlier in the run, and now as they were at its start."""
    by_model: bool = True
    """False for what a check changed, or Tenuto put back."""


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

    cause: Literal["continue", "subagent", "check", "undo", "info", "reminder"]
    text: str
    key: str = ""
    """The subject of an `info` or a `reminder`, so that it isn't given twice."""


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
    paused: bool = False
    """A sub-agent that will go on if the run is resumed."""
    files_changed: int | None = None
    verified: bool = False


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


class ToolProgress(Event, frozen=True, tag="tool_progress"):
    """Not stored. New output of a command that is still running."""

    call_id: str
    text: str


TRANSIENT = (TextDelta, ReasoningDelta, TextDiscarded, Progress, ToolProgress)
_ADDED_IN_2 = (
    *(PromptRefused, AttemptStarted, WaitStarted, ResultSupplied, CheckpointFailed, FilesRestored),
    *(ProtectionChanged, CheckFinished, ReviewFinished, WorktreeOpened),
)
_NEW_IN_2: dict[type[Event], Callable[[Any], object]] = {
    **dict.fromkeys(_ADDED_IN_2, lambda _: True),
    RunStarted: lambda event: event.history or event.prompt.files,
    RunFinished: lambda event: event.paused or event.stop_reason in ("blocked", "waiting"),
    NoticeAdded: lambda event: event.cause in ("info", "reminder"),
    ToolFinished: lambda event: event.answer is not None,
}
STORED = tuple(kind for kind in Event.__subclasses__() if kind not in TRANSIENT)


class _Header(Struct):
    version: int


@cache
def _decoder() -> json.Decoder[Event]:
    return json.Decoder(reduce(operator.or_, STORED))


def version_of(event: Event) -> int:
    """2 for what version 1 would misread, so that an older Tenuto says that it must be upgraded."""
    is_new = _NEW_IN_2.get(type(event))
    return 2 if is_new and is_new(event) else 1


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
