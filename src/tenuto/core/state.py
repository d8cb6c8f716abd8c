"""A conversation's state: the fold of its events. A live run and a resume use the same `apply`."""

from tenuto.core import events as ev
from tenuto.core.batch import Batch
from tenuto.core.budget import Budget
from tenuto.core.history import History
from tenuto.core.messages import Message
from tenuto.core.run_state import RunState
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
        return bool(self.steering or self.reports())

    def child_path(self, call_id: str) -> str:
        return f"{self.path}/{call_id}" if self.path else call_id

    def walk(self) -> list["State"]:
        """This agent and all below it, each after its own sub-agents."""
        return [*(each for child in self.children.values() for each in child.walk()), self]

    def reports(self) -> list[str]:
        """The background sub-agents that have finished and are still to be reported."""
        return [key for key, child in self.children.items() if child.run.finished and child.in_background]

    def apply(self, event: ev.Event) -> None:
        self.seq = event.seq
        state = self
        for call_id in event.agent.split("/") if event.agent else ():
            state.run.add_to_totals(event)
            if call_id not in state.children:
                state.children[call_id] = State(state.child_path(call_id))
                state.children[call_id].history.call_ids = self.history.call_ids
                self.run.spawned += 1
            state = state.children[call_id]
        state._fold(event)
        if isinstance(event, ev.ProcessStarted):
            self.processes[event.pid] = event.identity
        elif isinstance(event, ev.ProcessEnded):
            self.processes.pop(event.pid, None)

    def _fold(self, event: ev.Event) -> None:
        match event:
            case ev.ToolFinished():
                if started := self.batch.calls[event.call_id].started:
                    self.run.count_call(started, event)
                if (child := self.children.get(event.call_id)) and not child.in_background:
                    del self.children[event.call_id]
            case ev.RunStarted():
                self.run, self.children = RunState(event), {}
            case ev.SteeringQueued():
                self.steering.append(event.text)
                self.mail_id = max(self.mail_id, event.mail_id)
            case ev.SteeringDelivered():
                del self.steering[:1]
            case ev.NoticeAdded(cause="subagent"):
                del self.children[self.reports()[0]]
            case ev.TodosUpdated():
                self.todos = event.items
        self.run.apply(event, self.history.request)
        self.run.add_to_totals(event)
        self.history.apply(event, in_batch=bool(self.batch))
        if finished := self.batch.apply(event):
            self.history.add_results(finished)
            self.run.call_history.add(finished)
