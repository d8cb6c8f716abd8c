"""What a live run holds. The functions that do the work are in the folders beside this file."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager
from functools import cached_property
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from msgspec import Struct, field

from tenuto.context.mask import Masker
from tenuto.context.tokens import TokenMeter
from tenuto.core import limits
from tenuto.core.budget import Budget
from tenuto.core.calls.subagent import Subagent, report_of
from tenuto.core.events import Event, Progress, RunResumed, WarningRaised
from tenuto.core.messages import ToolCall
from tenuto.core.model import Model, ModelInfo
from tenuto.core.plugin import Wiring
from tenuto.core.state import State
from tenuto.core.tool import Arguments, Permission, Tool, ToolContext, ToolOutput
from tenuto.loop.budget.clock import Clock, PersonWaits
from tenuto.loop.budget.reservations import Reservations
from tenuto.loop.budget.sizing import Plan, RequestSizer
from tenuto.loop.calls.approval import Approvals
from tenuto.loop.calls.locks import CallLocks
from tenuto.loop.compaction.saved_output import SavedFolder
from tenuto.loop.lifecycle.unfinished import STOPPED, charge_open_requests, close_open_calls, pause_open_calls
from tenuto.loop.options import AgentOptions, RunRequest
from tenuto.loop.recent import Finished, Memo, Recent
from tenuto.loop.recorder import Listener, Recorder
from tenuto.loop.route import ModelRoute

Spawn = Callable[["AgentRuntime", str, str, Subagent, bool], Awaitable[State]]
STARTED = "The sub-agent has started. Its report will reach you as a notice; you needn't ask for it."
UNPRICED = (
    "{} has no known price, so the cost cap can't count it. Set its prices in the config, or a token cap."
)


class CompactionState(Struct):
    masker: Masker
    warned_of_truncation: bool = False
    summary_failures: int = 0
    next_summary: int = 0
    """The iteration from which a summary may be tried again."""


class BackgroundAgents(Struct):
    tasks: dict[str, asyncio.Task[Any]] = field(default_factory=dict)
    changed: asyncio.Event = field(default_factory=asyncio.Event)
    """Wakes an agent that waits for them: one has finished, or steering has come."""

    async def wait(self, unless: Callable[[], bool] = lambda: False) -> None:
        while self.tasks and not unless():
            self.changed.clear()
            await self.changed.wait()


class SharedRuntime:
    """What the main agent shares with its sub-agents."""

    def __init__(
        self, options: AgentOptions, request: RunRequest, listeners: list[Listener], spawn: Spawn
    ) -> None:
        self.options, self.request, self.spawn = options, request, spawn
        self.root = State()
        self.recorder = Recorder(self.root, listeners)
        self.wiring = Wiring(list(options.tools), [options.instructions])
        self.wiring.private = getattr(request.journal, "files", ())
        self.reservations = Reservations(self.root, request.funds)
        self.waits = PersonWaits()
        self.call_locks = CallLocks()
        self.saved = SavedFolder(request.journal, request.conversation)
        self.approval_lock = asyncio.Lock()
        """So that a person gets one question at a time."""
        self.slots: dict[int, asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(limits.SUBAGENTS_AT_ONCE)
        )
        self.routes: dict[int, ModelRoute] = {}
        self.locals: dict[object, Any] = {}
        self.waiting: dict[str, AgentRuntime] = {}
        """By path, the sub-agents that wait for an answer. Each keeps its reserve for a closing answer."""

    def close_open_work(self, state: State) -> None:
        """A guard's stop closes everything, as a closing answer follows. Any other end keeps what it can."""
        charge_open_requests(self.recorder, state, self.routes.values(), STOPPED)
        if state.run.stop:
            spared = [child.state for child in self.to_close(state) if child.state.in_background]
            close_open_calls(self.recorder, state, spared)
        else:
            pause_open_calls(self.recorder, state)
        if self.waiting:
            unended = {each.path for each in self.root.walk() if each.run.paused or not each.run.finished}
            for path in self.waiting.keys() - unended:
                self.release(path)

    def to_close(self, state: State) -> list["AgentRuntime"]:
        """The waiting sub-agents that owe `state` a closing answer, now that a spend cap has stopped it."""
        if not (state.run.stop and state.run.stop.guard == "spend"):
            return []
        paths = (child.path for child in state.children.values() if child.run.paused)
        return [self.waiting[path] for path in paths if path in self.waiting]

    def release(self, path: str) -> None:
        """The sub-agent will give no more closing answers, so the others may use its reserve."""
        self.waiting.pop(path, None)
        self.reservations.reserves.pop(path, None)


class AgentRuntime:
    """One agent at work: the main one, or a sub-agent. Tools and plugins know it as `Runtime`."""

    def __init__(self, shared: SharedRuntime, state: State, path: str, budget: Budget, model: Model) -> None:
        self.shared, self.state, self.path = shared, state, path
        self.options, self.root, self.locals = shared.options, shared.root, shared.locals
        self.wiring = shared.wiring
        """A sub-agent is given its own wiring and options before it works."""
        self.conversation, self.context = shared.request.conversation, shared.request.context
        self.clock = Clock(budget, shared.waits, 0.0 if path else shared.request.elapsed)
        self.route = ModelRoute(model, ModelInfo(), limits.DEFAULT_WINDOW)
        self.tools: dict[str, Tool] = {}
        self.meter = TokenMeter(state, lambda: self.route.model.name, lambda: self.route.info)
        self.sizer = RequestSizer(state, path, self.meter, shared.reservations)
        self.compaction = CompactionState(Masker(state, self.meter))
        self.children = BackgroundAgents()
        self.result_chars = limits.RESULT_CHARS
        self._memo = Memo()

    def take_over(self, finished: Finished, recent: Recent) -> None:
        """Go on from the conversation's last run, as if its events had just been folded."""
        vars(self.state).update(vars(finished.state))
        finished.meter.reuse(self.meter.model, self.meter.info)
        self.meter, self.compaction.masker = finished.meter, finished.masker
        self._memo = finished.memo.get(recent, self._memo)
        self.sizer = RequestSizer(self.state, self.path, self.meter, self.shared.reservations)

    def hand_over(self, recent: Recent) -> Finished:
        """What the next run can go on from. It refers to nothing else of this run."""
        self.meter.reuse(str, ModelInfo)
        return Finished(
            self.state, self.meter, self.compaction.masker, WeakKeyDictionary({recent: self._memo})
        )

    @property
    def info(self) -> ModelInfo:
        return self.route.info

    @property
    def tool_timeout(self) -> float:
        return self.options.tool_timeout

    @cached_property
    def approvals(self) -> Approvals:
        return Approvals(self.options.approver, self.shared.approval_lock, self.wiring.before_call)

    @property
    def depth(self) -> int:
        return self.path.count("/") + 1 if self.path else 0

    @property
    def abandoned(self) -> bool:
        """An agent above this one has stopped, and is about to cancel it."""
        if not self.path or self.path in self.shared.waiting:
            return False
        above = (each for each in self.root.walk() if not each.path or self.path.startswith(f"{each.path}/"))
        return any(each.run.stop for each in above)

    def record(self, event: Event, *, sync: bool = False) -> None:
        # Work that ignored its cancellation may outlive its agent.
        if not (self.path and self.state.run.finished):
            self.shared.recorder.record(event, self.path, sync)

    def record_resume(self) -> None:
        """For a sub-agent that had paused."""
        started, model = self.state.run.started, self.route.model.name
        assert started
        resumed = RunResumed(self.conversation, started.run_id, model, self.clock.budget, name=started.name)
        self.shared.recorder.record(resumed, self.path)

    async def flush(self) -> None:
        await self.shared.recorder.flush()

    def waiting_for_person(self) -> AbstractContextManager[None]:
        return self.shared.waits.waiting()

    async def approve(
        self, ctx: ToolContext[Any], name: str, arguments: Arguments, permission: Permission
    ) -> bool:
        return await self.approvals.approve_step(ctx, ToolCall(ctx.call_id, name, arguments), permission)

    async def can_go_on(self) -> bool:
        in_time = self.clock.now() < self.clock.work_time()
        return in_time and isinstance(await self.sizer.fit_step(self.route, None), Plan)

    async def saved(self, path: str) -> Path | None:
        await self.flush()
        return await self.shared.saved.find(path)

    async def spawn(self, call_id: str, task: str, background: bool) -> ToolOutput:
        child = await self.shared.spawn(self, call_id, task, Subagent(), background)
        return ToolOutput(STARTED) if background else report_of(child)

    async def run_subagent(self, key: str, task: str, subagent: Subagent) -> State:
        return await self.shared.spawn(self, key, task, subagent, False)

    def tool_context(self, call_id: str) -> ToolContext[Any]:
        return ToolContext(self.context, call_id, self.conversation, self)

    def memo(self) -> dict[Any, Any]:
        epoch, model = self.state.history.epoch, self.route.model
        if self._memo.epoch != epoch or self._memo.model is not model:
            self._memo = Memo(epoch, model)
        return self._memo.entries

    async def route_to(self, model: Model) -> ModelRoute:
        if id(model) not in self.shared.routes:
            info = await model.describe(lambda text: self.record(Progress(text)))
            self.shared.routes.setdefault(id(model), ModelRoute(model, info, info.context_window))
            for warning in info.warnings:
                self.record(WarningRaised(warning))
            if (self.root.budget.cost_usd is not None or self.shared.request.funds) and info.prices is None:
                self.record(WarningRaised(UNPRICED.format(model.name)))
        return self.shared.routes[id(model)]
