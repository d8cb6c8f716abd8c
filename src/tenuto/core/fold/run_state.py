"""How far one run has come, and what it has spent. A new prompt starts it afresh; a resume goes on."""

from collections import Counter
from typing import Any

from tenuto.core import events as ev
from tenuto.core.budget import Budget
from tenuto.core.fold.batch import Batch, FinishedCalls
from tenuto.core.fold.call_history import CallHistory
from tenuto.core.messages import Artifact
from tenuto.core.result import StopReason, UnfinishedCall
from tenuto.core.usage import Spend

_MILESTONES = {
    *(ev.CheckpointSaved, ev.CheckpointFailed, ev.FilesRestored, ev.ProtectionChanged, ev.CheckFinished),
    *(ev.ReviewFinished, ev.AttemptStarted, ev.RunResumed, ev.SteeringDelivered),
}


class RunState:
    def __init__(self, started: ev.RunStarted | None = None) -> None:
        self.started = started
        self.budget = started.budget if started else Budget()
        self.metadata: dict[str, Any] = {}
        self.own_budget = False
        self.stop: ev.GuardStopped | None = None
        self.stops: list[ev.GuardStopped] = []
        """Every guard's stop. `stop` is the one that counts."""
        self.refused = False
        """A guard refused the prompt."""
        self.wait: ev.WaitStarted | None = None
        """A wait for a provider to come back."""
        self.finished: ev.RunFinished | None = None
        self.attempt = 1
        self.iterations = 0
        """Of this attempt."""
        self.earlier_iterations = 0
        self.outputs: tuple[int, ...] = ()
        """The output tokens of the last two replies that no output cap had cut."""
        self.overran = False
        """The provider has billed more output than a request allowed."""
        self.reply: ev.ReplyReceived | None = None
        """The last reply, while it has no calls and nothing has followed it."""
        self.final_call: ev.ToolFinished | None = None
        """The call whose result is the answer, while nothing has followed it."""
        self.reminded: set[str] = set()
        self.has_own_todos = False
        """The to-do list was written in this attempt."""
        self.text = ""
        """The latest text, joined up if the output cap had cut it."""
        self._continuing = False
        self.rejections = 0
        """Answers that a check refused since anything last changed."""
        self.verified = False
        """A check or a review has passed, and nothing has happened since that it didn't judge."""
        self.milestones: list[ev.Event] = []
        """The events from which checkpoints, checks and attempts work out where they are."""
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
        if started:
            self._take_settings(started)

    @property
    def answer_seq(self) -> int:
        """The number of the event that gave the answer now on offer, or 0 if there is none."""
        if self.reply and self.reply.purpose == "step" and self.reply.finish not in ("length", "paused"):
            return self.reply.seq
        return self.final_call.seq if self.final_call else 0

    @property
    def blocked(self) -> bool:
        return self.final_call is not None and self.final_call.blocked

    @property
    def paused(self) -> bool:
        return self.finished is not None and self.finished.paused

    def apply(self, event: ev.Event, request: ev.RequestStarted | None) -> None:
        """Fold in one of this agent's own events. `request` was in flight when it came."""
        if type(event) in _MILESTONES:
            self.milestones.append(event)
        match event:
            case ev.ReplyReceived(purpose="step" | "closing"):
                self._add_reply(event, request)
            case ev.RequestFailed(kept_text=text) if text:
                self._add_text(text)
            case ev.SteeringDelivered():
                self._add_text("")
                self.call_history, self.rejections = CallHistory(), 0
            case ev.NoticeAdded() if event.cause != "info":
                cut_off = self.reply is not None and self.reply.finish == "length"
                self.reply, self._continuing = None, event.cause == "continue" and cut_off
                self.final_call = None
                if event.cause == "check":
                    self.rejections, self.verified = self.rejections + 1, False
                    self.milestones.append(event)
                elif event.cause == "reminder":
                    self.reminded.add(event.key)
            case ev.CheckFinished() | ev.ReviewFinished():
                self.verified = event.passed
            case ev.TodosUpdated():
                self.has_own_todos = True
            case ev.WaitStarted(kind="time"):
                self.wait = event
            case ev.PromptRefused():
                self.refused, self.text = True, event.text
            case ev.AttemptStarted():
                self._start_attempt(event.number)
            case ev.GuardNudged():
                self._add_text("")
                self.call_history.nudged(event.guard, event.strike)
            case ev.GuardStopped():
                # A stop with the reason `completed` holds only if the check then passes in time.
                self.stop = self.stop if self.stop and self.stop.reason != "completed" else event
                self.stops.append(event)
                self._hit(event.reason)
            case ev.RunResumed():
                self._resume(event)

    def finish(self, event: ev.RunFinished) -> None:
        self.milestones.append(event)
        self.finished = event
        self.wait = self.wait if event.stop_reason == "waiting" else None

    def count_call(self, started: ev.ToolStarted, finished: ev.ToolFinished) -> None:
        self.call_counts[finished.name] += 1
        # Where there are checkpoints, they say exactly whether anything changed.
        if finished.state == "ok" and not started.read_only and not self.checkpoints:
            self.rejections = 0

    def end_batch(self, finished: FinishedCalls) -> None:
        self.call_history.add(finished)
        self.final_call = next((end for _, end in finished if end.answer is not None), None)
        if self.final_call:
            self.text = self.final_call.answer or ""

    def add_to_totals(self, event: ev.Event, batch: Batch) -> None:
        """Fold in an event of this agent, or of any agent below it. `batch` is that of the event's agent."""
        match event:
            case ev.ReplyReceived():
                self.spend.add_reply(event.usage, event.cost_usd, event.estimated)
                self.artifacts += event.message.artifacts
            case ev.RequestFailed():
                self.spend.add_failure(event.usage, event.cost_usd, event.estimated)
            case ev.ToolFinished():
                if (state := event.state) not in ("ok", "error", "timed_out"):
                    arguments = batch.calls[event.call_id].call.arguments if state == "declined" else None
                    self.unfinished.append(UnfinishedCall(event.call_id, event.name, state, arguments))
            case ev.FilesChanged():
                self.files_changed = self.files_changed.union(event.paths).difference(event.restored)
                self.rejections, self.verified = 0 if event.by_model else self.rejections, False
            case ev.CheckpointSaved():
                first, _ = self.checkpoints.get(event.workspace, (event, event))
                self.checkpoints[event.workspace] = (first, event)
            case ev.GuardStopped(reason="cost_capped" | "token_capped" | "duration_capped"):
                self._hit(event.reason)

    def _resume(self, event: ev.RunResumed) -> None:
        if self.finished and self.finished.stop_reason == "stalled":
            self.call_history = CallHistory()
        # After a crash with the budget unchanged, a stop that had fired still stands.
        if self.finished or event.budget != self.budget:
            self.stop = None
            self.limits_hit = (
                self.limits_hit if self.finished and self.finished.stop_reason == "waiting" else []
            )
        self.finished, self.wait, self.rejections = None, None, 0
        self._take_settings(event)

    def _take_settings(self, event: ev.RunStarted | ev.RunResumed) -> None:
        self.budget, self.metadata = event.budget, dict(event.metadata)
        self.own_budget = bool(
            self.metadata.pop("own_budget", False) if event.own_budget is None else event.own_budget
        )

    def _start_attempt(self, number: int) -> None:
        self.attempt, self.earlier_iterations = number, self.earlier_iterations + self.iterations
        self.iterations, self.rejections, self.stop, self.limits_hit = 0, 0, None, []
        self.call_history, self.reminded, self.has_own_todos = CallHistory(), set(), False
        self._add_text("")
        self.text = ""

    def _add_reply(self, event: ev.ReplyReceived, request: ev.RequestStarted | None) -> None:
        if request and (output := event.usage.output_tokens) != request.max_output_tokens:
            self.outputs = (*self.outputs[-1:], output)
            self.overran |= output > request.max_output_tokens
        self.iterations += event.purpose == "step"
        self._continuing &= event.purpose == "step"
        self._add_text(event.message.content)
        self.reply = None if event.message.tool_calls else event
        self._continuing = self.reply is not None and event.finish == "paused"

    def _add_text(self, text: str) -> None:
        """A message has joined the history, with this much of the model's text."""
        if text.strip():
            self.text = self.text + text if self._continuing else text
        self.reply, self.final_call, self._continuing, self.verified = None, None, False, False

    def _hit(self, reason: StopReason) -> None:
        if reason not in self.limits_hit:
            self.limits_hit.append(reason)
