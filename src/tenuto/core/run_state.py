"""How far one run has come, and what it has spent. A new prompt starts it afresh; a resume goes on."""

from collections import Counter
from typing import Any

from tenuto.core import events as ev
from tenuto.core.budget import Budget
from tenuto.core.call_history import CallHistory
from tenuto.core.messages import Artifact
from tenuto.core.result import StopReason, UnfinishedCall
from tenuto.core.usage import Spend


class RunState:
    def __init__(self, started: ev.RunStarted | None = None) -> None:
        self.started = started
        self.budget = started.budget if started else Budget()
        self.metadata: dict[str, Any] = started.metadata if started else {}
        self.stop: ev.GuardStopped | None = None
        self.finished: ev.RunFinished | None = None
        self.iterations = 0
        self.outputs: tuple[int, ...] = ()
        """The output tokens of the last two replies that no output cap had cut."""
        self.overran = False
        """The provider has billed more output than a request allowed."""
        self.reply: ev.ReplyReceived | None = None
        """The last reply, while it has no calls and nothing has followed it."""
        self.text = ""
        """The latest text, joined up if the output cap had cut it."""
        self._continuing = False
        self.rejections = 0
        """Answers that a check refused since anything last changed."""
        self.call_history = CallHistory()
        self.call_counts: Counter[str] = Counter()
        # The rest counts the agent's sub-agents too.
        self.spend = Spend()
        self.limits_hit: list[StopReason] = []
        self.spawned = 0
        self.unfinished: list[UnfinishedCall] = []
        self.files_changed: set[str] = set()
        self.checkpoints: dict[str, tuple[ev.CheckpointSaved, ev.CheckpointSaved]] = {}
        """The run's first and last checkpoint of each workspace."""
        self.artifacts: list[Artifact] = []

    def apply(self, event: ev.Event, request: ev.RequestStarted | None) -> None:
        """Fold in one of this agent's own events. `request` was in flight when it came."""
        match event:
            case ev.ReplyReceived(purpose="step" | "closing"):
                self._add_reply(event, request)
            case ev.RequestFailed(kept_text=text) if text:
                self._add_text(text)
            case ev.SteeringDelivered():
                self._add_text("")
                self.call_history, self.rejections = CallHistory(), 0
            case ev.NoticeAdded():
                cut_off = self.reply is not None and self.reply.finish == "length"
                self.reply, self._continuing = None, event.cause == "continue" and cut_off
                self.rejections += event.cause == "check"
            case ev.GuardNudged():
                self._add_text("")
                self.call_history.nudged(event.guard, event.strike)
            case ev.GuardStopped():
                self.stop = self.stop or event
                self._hit(event.reason)
            case ev.RunResumed():
                self._resume(event)
            case ev.RunFinished():
                self.finished = event

    def count_call(self, started: ev.ToolStarted, finished: ev.ToolFinished) -> None:
        self.call_counts[finished.name] += 1
        # Where there are checkpoints, they say exactly whether anything changed.
        if finished.state == "ok" and not started.read_only and not self.checkpoints:
            self.rejections = 0

    def add_to_totals(self, event: ev.Event) -> None:
        """Fold in an event of this agent, or of any agent below it."""
        match event:
            case ev.ReplyReceived():
                self.spend.add(event.usage, event.cost_usd)
                self.artifacts += event.message.artifacts
            case ev.RequestFailed():
                self.spend.add(event.usage, event.cost_usd)
            case ev.ToolFinished() if event.state not in ("ok", "error", "timed_out"):
                self.unfinished.append(UnfinishedCall(event.call_id, event.name, event.state))
            case ev.FilesChanged():
                self.files_changed = self.files_changed.union(event.paths).difference(event.restored)
                self.rejections = 0
            case ev.CheckpointSaved():
                first, _ = self.checkpoints.get(event.workspace, (event, event))
                self.checkpoints[event.workspace] = (first, event)
            case ev.GuardStopped(reason="cost_capped" | "token_capped"):
                self._hit(event.reason)

    def _resume(self, event: ev.RunResumed) -> None:
        if self.finished and self.finished.stop_reason == "stalled":
            self.call_history = CallHistory()
        # After a crash with the budget unchanged, a stop that had fired still stands.
        if self.finished or event.budget != self.budget:
            self.stop, self.limits_hit = None, []
        self.budget, self.metadata, self.finished, self.rejections = event.budget, event.metadata, None, 0

    def _add_reply(self, event: ev.ReplyReceived, request: ev.RequestStarted | None) -> None:
        if request and (output := event.usage.output_tokens) != request.max_output_tokens:
            self.outputs = (*self.outputs[-1:], output)
            self.overran |= output > request.max_output_tokens
        self.iterations += event.purpose == "step"
        self._continuing &= event.purpose == "step"
        self._add_text(event.message.content)
        self.reply = None if event.message.tool_calls else event

    def _add_text(self, text: str) -> None:
        """A message has joined the history, with this much of the model's text."""
        if text.strip():
            self.text = self.text + text if self._continuing else text
        self.reply, self._continuing = None, False

    def _hit(self, reason: StopReason) -> None:
        if reason not in self.limits_hit:
            self.limits_hit.append(reason)
