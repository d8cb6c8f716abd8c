"""A conversation's state: the fold of its events. A live run and a resume use the same `apply`."""

from msgspec.structs import replace

from tenuto.core import events as ev
from tenuto.core.budget import Budget
from tenuto.core.fold.batch import WAITING, Batch, result_message
from tenuto.core.fold.history import History
from tenuto.core.fold.run_state import RunState
from tenuto.core.messages import Message
from tenuto.core.result import Pending
from tenuto.core.usage import Usage


class State:
    """One agent's state, with its sub-agents' in `children`.

    A guard may read `messages`, `iterations`, `usage`, `cost_usd` and `budget`. The rest is private.
    """

    def __init__(self, path: str = "") -> None:
        self.path = path
        """The `agent` of this agent's events."""
        self.seq = 0
        self.history, self.run, self.batch = History(), RunState(), Batch()
        self.children: dict[str, State] = {}
        self.steering: list[str] = []
        self.mail_id = 0
        self.todos: tuple[ev.Todo, ...] = ()
        self.files_seen: dict[str, str] = {}
        self.worktree: ev.WorktreeOpened | None = None
        self.protection: ev.ProtectionChanged | None = None
        self.processes: dict[int, str] = {}

    @property
    def messages(self) -> list[Message]:
        return self.history.messages

    @property
    def iterations(self) -> int:
        return self.run.iterations

    @property
    def usage(self) -> Usage:
        return self.run.spend.usage

    @property
    def cost_usd(self) -> float | None:
        return self.run.spend.cost_usd

    @property
    def budget(self) -> Budget:
        return self.run.budget

    @property
    def in_background(self) -> bool:
        return self.run.started is not None and self.run.started.background

    @property
    def has_unread(self) -> bool:
        """Steering or a sub-agent's report is waiting to be given to the model."""
        return bool(self.steering or (self.children and self.reports()))

    def child_path(self, call_id: str) -> str:
        return f"{self.path}/{call_id}" if self.path else call_id

    def walk(self) -> list["State"]:
        """This agent and all below it, each after its own sub-agents."""
        return [*(each for child in self.children.values() for each in child.walk()), self]

    def reports(self) -> list[str]:
        """The background sub-agents that have finished and are still to be reported."""
        done = {key: child for key, child in self.children.items() if child.run.finished}
        return [key for key, child in done.items() if child.in_background and not child.run.paused]

    def pending(self) -> list[Pending]:
        """What this agent and its sub-agents wait for."""
        own = self.batch.pending()
        if wait := self.run.wait:
            own.append(Pending(wait.id, "time", "", {}, wait.preview, wait.until))
        return own + [each for child in self.children.values() for each in child.pending()]

    def transcript(self) -> list[Message]:
        """The messages, valid for a request: a call that is still open gets a result that says why."""
        messages, is_waiting = list(self.messages), bool(self.pending())
        for each in self.batch.calls.values():
            end = each.finished or (
                replace(each.stopped(), content=WAITING) if is_waiting else each.stopped()
            )
            messages.append(result_message(each.call, end))
        return messages

    def apply(self, event: ev.Event) -> None:
        self.seq = event.seq
        state = self._pass_down(event) if event.agent else self
        state._fold(event)

    def _pass_down(self, event: ev.Event) -> "State":
        """Add a sub-agent's event to the totals of each agent above it, and return its own state."""
        state, above = self, []
        for call_id in event.agent.split("/"):
            if call_id not in state.children:
                child = state.children[call_id] = State(state.child_path(call_id))
                # Ids must be unique, and processes be found, over the whole conversation.
                child.history.call_ids, child.processes = self.history.call_ids, self.processes
                self.run.spawned += call_id in state.batch.calls
            above.append(state)
            state = state.children[call_id]
        for each in above:
            each.run.add_to_totals(event, state.batch)
        return state

    def _fold(self, event: ev.Event) -> None:
        """The commonest kinds of event go only to the parts that they concern."""
        match event:
            case ev.RequestStarted():
                self.history.request = event
            case ev.ToolStarted():
                self.batch.apply(event)
            case ev.ToolFinished():
                self._finish_call(event)
            case ev.RunStarted():
                self.run, self.children = RunState(event), {}
                self.history.start_run(event)
            case ev.RunFinished():
                self.run.finish(event)
            case _:
                self._fold_own_fields(event)
                self.run.apply(event, self.history.request)
                self.run.add_to_totals(event, self.batch)
                self.history.apply(event, in_batch=bool(self.batch))
                self.batch.apply(event)

    def _finish_call(self, event: ev.ToolFinished) -> None:
        self.files_seen.update(event.files_seen)
        if started := self.batch.calls[event.call_id].started:
            self.run.count_call(started, event)
        if (child := self.children.get(event.call_id)) and not child.in_background:
            del self.children[event.call_id]
        self.run.add_to_totals(event, self.batch)
        if finished := self.batch.apply(event):
            self.history.add_results(finished)
            self.run.end_batch(finished)

    def _fold_own_fields(self, event: ev.Event) -> None:
        match event:
            case ev.ReplyReceived():
                if self.children and event.purpose == "step":
                    # Any that no call started, such as a reviewer, judged an earlier answer.
                    self.children = {
                        key: child for key, child in self.children.items() if child.in_background
                    }
            case ev.AttemptStarted():
                self.children, self.todos, self.files_seen = {}, (), {}
            case ev.WorktreeOpened():
                self.worktree = event
            case ev.ProtectionChanged():
                self.protection = event
            case ev.SteeringQueued():
                self.steering.append(event.text)
                self.mail_id = max(self.mail_id, event.mail_id)
            case ev.SteeringDelivered():
                del self.steering[:1]
            case ev.NoticeAdded(cause="subagent"):
                del self.children[self.reports()[0]]
            case ev.ProcessStarted():
                self.processes[event.pid] = event.identity
            case ev.ProcessEnded():
                self.processes.pop(event.pid, None)
            case ev.TodosUpdated():
                self.todos = event.items
