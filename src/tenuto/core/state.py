"""A conversation's state: the fold of its events. A live run and a resume use the same `apply`."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from tenuto.core import events as ev
from tenuto.core.budget import Budget
from tenuto.core.call_history import Trail
from tenuto.core.history import rewritten
from tenuto.core.messages import (
    Artifact,
    AssistantMessage,
    Message,
    Notice,
    ToolCall,
    ToolResult,
    UserMessage,
)
from tenuto.core.result import StopReason, UnfinishedCall
from tenuto.core.usage import Usage
from tenuto.util.text import as_notice


@dataclass(slots=True)
class OpenCall:
    """A line of the ledger: a call of the batch that is under way."""

    call: ToolCall
    started: ev.ToolStarted | None = None
    finished: ev.ToolFinished | None = None


class State:
    """One agent's state, with its sub-agents' in `children`.

    A guard may read `messages`, `iterations`, `usage`, `cost_usd` and `budget`. The rest is private.
    """

    def __init__(self) -> None:
        self.seq = 0
        self.messages: list[Message] = []
        self.setup: ev.SetupChanged | None = None
        self.epoch = 0
        """Rises whenever the next request doesn't extend the last one."""
        self.past_notices: dict[int, str] = {}
        self.summary = ""
        self.just_summarised = False
        self.request: ev.RequestStarted | None = None
        """The request in flight."""
        self.counted: tuple[ev.RequestStarted, Usage] | None = None
        """The last request of this epoch that the provider counted."""
        self.cleared_tokens = 0
        """How much of this epoch's history the provider masks on its side."""
        self.batch: dict[str, OpenCall] = {}
        self._held: list[Notice] = []
        """Notices that came during the batch. Nothing may come between a call and its result."""
        self.call_ids: set[str] = set()
        self.steering: list[str] = []
        self.mail_id = 0
        self.todos: tuple[ev.Todo, ...] = ()
        self.processes: dict[int, str] = {}
        self.started: ev.RunStarted | None = None
        self._reset_run()

    def _reset_run(self) -> None:
        self.budget = Budget()
        self.metadata: dict[str, Any] = {}
        self.iterations = 0
        self.outputs: tuple[int, ...] = ()
        """The output tokens of the last two replies that no output cap had cut."""
        self.overran = False
        """The provider has billed more output than a request allowed."""
        self.usage = Usage()
        self.cost_usd: float | None = None
        self.unpriced = False
        self.limits_hit: list[StopReason] = []
        self.stop: ev.GuardStopped | None = None
        self.finished: ev.RunFinished | None = None
        self.reply: ev.ReplyReceived | None = None
        """The last reply, while it has no calls and nothing has followed it."""
        self.text = ""
        """The latest text, joined up if the output cap had cut it."""
        self._continuing = False
        self.rejections = 0
        """Answers that a check refused since anything last changed."""
        self.trail = Trail()
        self.children: dict[str, State] = {}
        self.spawned = 0
        self.call_counts: Counter[str] = Counter()
        self.unfinished: list[UnfinishedCall] = []
        self.files_changed: set[str] = set()
        self.checkpoints: dict[str, tuple[ev.CheckpointSaved, ev.CheckpointSaved]] = {}
        """The run's first and last checkpoint of each workspace."""
        self.artifacts: list[Artifact] = []

    def apply(self, event: ev.Event) -> None:
        self.seq = event.seq
        state = self
        for call_id in event.agent.split("/") if event.agent else ():
            state._roll_up(event)
            if call_id not in state.children:
                state.children[call_id] = State()
                state.children[call_id].call_ids = self.call_ids
                self.spawned += 1
            state = state.children[call_id]
        state._fold(event)
        state._roll_up(event)

    def _roll_up(self, event: ev.Event) -> None:
        """What counts for an agent and for each of its ancestors."""
        if isinstance(event, ev.ReplyReceived | ev.RequestFailed):
            self.usage += event.usage
            if event.cost_usd is not None:
                self.cost_usd = (self.cost_usd or 0.0) + event.cost_usd
            elif event.usage.total_tokens:
                self.unpriced = True
            if isinstance(event, ev.ReplyReceived):
                self.artifacts += event.message.artifacts
        elif isinstance(event, ev.ToolFinished):
            if event.state not in ("ok", "error", "timed_out"):
                self.unfinished.append(UnfinishedCall(event.call_id, event.name, event.state))
        elif not isinstance(event, ev.RequestStarted | ev.ToolStarted):
            self._roll_up_rare(event)

    def _roll_up_rare(self, event: ev.Event) -> None:
        match event:
            case ev.FilesChanged():
                self.files_changed = self.files_changed.union(event.paths).difference(event.restored)
                self.rejections = 0
            case ev.CheckpointSaved():
                first, _ = self.checkpoints.get(event.workspace, (event, event))
                self.checkpoints[event.workspace] = (first, event)
            case ev.ProcessStarted():
                self.processes[event.pid] = event.identity
            case ev.ProcessEnded():
                self.processes.pop(event.pid, None)
            case ev.GuardStopped(reason="cost_capped" | "token_capped"):
                self._hit(event.reason)

    def _fold(self, event: ev.Event) -> None:
        match event:
            case ev.RequestStarted():
                self.request = event
            case ev.ReplyReceived():
                self._store_reply(event)
            case ev.ToolStarted():
                self.batch[event.call_id].started = event
            case ev.ToolFinished():
                self._store_result(event)
            case ev.RequestFailed():
                self.request = None
                if event.kept_text:
                    self._store_text(event.kept_text)
                    self._append(AssistantMessage(event.kept_text))
            case ev.RunStarted():
                self._reset_run()
                self.started, self.budget, self.metadata = event, event.budget, event.metadata
                self._append(event.prompt)
            case ev.RunResumed():
                self._resume(event)
            case ev.SetupChanged():
                self.setup = event
                self._new_epoch()
            case ev.SteeringQueued():
                self.steering.append(event.text)
                self.mail_id = max(self.mail_id, event.mail_id)
            case ev.SteeringDelivered():
                del self.steering[:1]
                self._append(UserMessage(event.text))
                self.trail, self.rejections = Trail(), 0
            case ev.NoticeAdded(cause="undo") if self.batch:
                self._held.append(Notice(as_notice(event.text)))
            case ev.NoticeAdded():
                cut_off = self.reply is not None and self.reply.finish == "length"
                self._append(Notice(as_notice(event.text)))
                self._continuing = event.cause == "continue" and cut_off
                self.rejections += event.cause == "check"
                if event.cause == "subagent":
                    del self.children[self.reports()[0]]
            case ev.GuardNudged():
                self._append(Notice(as_notice(event.text)))
                if event.guard in ("stall", "repetition"):
                    self.trail.nudged(event.strike)
            case ev.GuardStopped():
                self.stop = self.stop or event
                self._hit(event.reason)
            case ev.ContextRewritten(by_server=True):
                self.cleared_tokens = event.tokens_before - event.tokens_after
            case ev.ContextRewritten():
                self.messages = rewritten(self.messages, event)
                self.past_notices = {}
                self.summary = event.note or self.summary
                self.just_summarised |= event.kind == "summary"
                self._new_epoch()
            case ev.TodosUpdated():
                self.todos = event.items
            case ev.RunFinished():
                self.finished = event

    def reports(self) -> list[str]:
        """The background sub-agents that have finished and are still to be reported."""
        return [key for key, child in self.children.items() if child.finished and child.in_background]

    @property
    def in_background(self) -> bool:
        return self.started is not None and self.started.background

    def _resume(self, event: ev.RunResumed) -> None:
        if self.finished and self.finished.stop_reason == "stalled":
            self.trail = Trail()
        # After a crash with the budget unchanged, a stop that had fired still stands.
        if self.finished or event.budget != self.budget:
            self.stop, self.limits_hit = None, []
        self.budget, self.metadata, self.finished, self.rejections = event.budget, event.metadata, None, 0

    def _store_reply(self, event: ev.ReplyReceived) -> None:
        request, self.request = self.request, None
        if event.purpose == "summary":
            return
        if request and request.notice:
            self.past_notices[len(self.messages)] = request.notice
        if request and not request.left_out and not event.estimated:
            self.counted = (request, event.usage)
        if request and (output := event.usage.output_tokens) != request.max_output_tokens:
            self.outputs = (*self.outputs[-1:], output)
            self.overran |= output > request.max_output_tokens
        message = event.message
        self.iterations += event.purpose == "step"
        self.just_summarised = False
        self._continuing &= event.purpose == "step"
        self._store_text(message.content)
        self._append(message)
        self.reply = None if message.tool_calls else event
        self.batch = {call.id: OpenCall(call) for call in message.tool_calls}
        self.call_ids.update(self.batch)

    def _store_text(self, text: str) -> None:
        if text.strip():
            self.text = self.text + text if self._continuing else text

    def _store_result(self, event: ev.ToolFinished) -> None:
        line = self.batch[event.call_id]
        line.finished = event
        if line.started:
            self.call_counts[event.name] += 1
            # Where there are checkpoints, they say exactly whether anything changed.
            if event.state == "ok" and not line.started.read_only and not self.checkpoints:
                self.rejections = 0
        if (child := self.children.get(event.call_id)) and not child.in_background:
            del self.children[event.call_id]
        done = [(line.call, line.finished) for line in self.batch.values() if line.finished]
        if len(done) < len(self.batch):
            return
        self.batch = {}
        for call, result in done:
            failed = result.state != "ok"
            self.messages.append(ToolResult(result.content, call.id, call.name, failed, result.images))
            if result.digest is not None:
                self.trail.add(call, result.digest, failed, len(result.content))
        self.messages += self._held
        self._held = []

    def _append(self, message: Message) -> None:
        self.messages.append(message)
        self.reply, self._continuing = None, False

    def _new_epoch(self) -> None:
        self.epoch += 1
        self.counted, self.cleared_tokens = None, 0

    def _hit(self, reason: StopReason) -> None:
        if reason not in self.limits_hit:
            self.limits_hit.append(reason)
