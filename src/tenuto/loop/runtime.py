"""The parts of a live run. These classes only hold them; the functions beside this file do the work."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from tenuto.context.mask import Masker
from tenuto.context.tokens import Gauge
from tenuto.core import limits
from tenuto.core.budget import Budget
from tenuto.core.events import Event, Progress, WarningRaised
from tenuto.core.model import Model, ModelInfo
from tenuto.core.plugin import Wiring
from tenuto.core.state import State
from tenuto.core.tool import Tool, ToolContext, ToolOutput
from tenuto.loop.budget.clock import Clock, Waits
from tenuto.loop.budget.reservations import Purse
from tenuto.loop.calls.locks import Traffic
from tenuto.loop.compaction.saved_output import SavedFolder
from tenuto.loop.options import Options, Order
from tenuto.loop.recorder import Listener, Recorder
from tenuto.loop.route import Route

Spawn = Callable[["ActiveRun", str, str, bool], Awaitable[ToolOutput]]
UNPRICED = (
    "{} has no known price, so the cost cap can't count it. Set its prices in the config, or a token cap."
)


class Tree:
    """What the main agent shares with its sub-agents."""

    def __init__(self, options: Options, order: Order, listeners: list[Listener], spawn: Spawn) -> None:
        self.options, self.order, self.spawn = options, order, spawn
        self.root = State()
        self.recorder = Recorder(self.root, listeners)
        self.wiring = Wiring(list(options.tools), [options.instructions])
        self.purse = Purse(self.root, order.funds)
        self.waits = Waits()
        self.traffic = Traffic()
        self.saved = SavedFolder(order.journal, order.conversation)
        self.approval = asyncio.Lock()
        self.places: dict[int, asyncio.Semaphore] = defaultdict(
            lambda: asyncio.Semaphore(limits.SUBAGENTS_AT_ONCE)
        )
        self.routes: dict[int, Route] = {}
        self.locals: dict[object, Any] = {}


class ActiveRun:
    """One agent at work: the main one, or a sub-agent. Tools and plugins know it as `Runtime`."""

    def __init__(self, tree: Tree, state: State, path: str, budget: Budget, model: Model) -> None:
        self.tree, self.state, self.path = tree, state, path
        self.options, self.root, self.locals = tree.options, tree.root, tree.locals
        self.conversation, self.context = tree.order.conversation, tree.order.context
        self.tool_timeout = tree.options.tool_timeout
        self.clock = Clock(budget, tree.waits, 0.0 if path else tree.order.elapsed)
        self.route = Route(model, ModelInfo(), limits.DEFAULT_WINDOW)
        self.tools: dict[str, Tool] = {}
        self.gauge = Gauge(state, lambda: self.route.model.name)
        self.masker = Masker(state, self.gauge)
        self.result_chars = limits.RESULT_CHARS
        self.background: dict[str, asyncio.Task[Any]] = {}
        self.news = asyncio.Event()
        """Set by steering, and by a background sub-agent that has finished."""
        self.warned_of_truncation = False
        self.summary_failures = 0
        self.next_summary = 0
        """The iteration from which a summary may be tried again."""
        self._memo: tuple[tuple[int, int], dict[Any, Any]] = ((-1, 0), {})

    @property
    def info(self) -> ModelInfo:
        return self.route.info

    @property
    def depth(self) -> int:
        return self.path.count("/") + 1 if self.path else 0

    @property
    def abandoned(self) -> bool:
        """An agent above this one has stopped, and is about to cancel it."""
        state: State | None = self.root
        for call_id in self.path.split("/") if self.path else ():
            if state and state.stop:
                return True
            state = state.children.get(call_id) if state else None
        return False

    def record(self, event: Event, *, sync: bool = False) -> None:
        # Work that ignored its cancellation may outlive its agent.
        if not (self.path and self.state.finished):
            self.tree.recorder.record(event, self.path, sync)

    async def flush(self) -> None:
        await self.tree.recorder.flush()

    def waiting_for_person(self) -> AbstractContextManager[None]:
        return self.tree.waits.waiting()

    async def saved(self, path: str) -> Path | None:
        await self.flush()
        return await self.tree.saved.find(path)

    async def spawn(self, call_id: str, task: str, background: bool) -> ToolOutput:
        return await self.tree.spawn(self, call_id, task, background)

    def tool_context(self, call_id: str) -> ToolContext[Any]:
        return ToolContext(self.context, call_id, self.conversation, self)

    def memo(self) -> dict[Any, Any]:
        """Where the adapter keeps its encoded messages, while the history only grows."""
        key = (self.state.epoch, id(self.route.model))
        if key != self._memo[0]:
            self._memo = (key, {})
        return self._memo[1]

    async def route_to(self, model: Model) -> Route:
        if id(model) not in self.tree.routes:
            info = await model.describe(lambda text: self.record(Progress(text)))
            self.tree.routes.setdefault(id(model), Route(model, info, info.context_window))
            for warning in info.warnings:
                self.record(WarningRaised(warning))
            if self.root.budget.cost_usd is not None and info.prices is None:
                self.record(WarningRaised(UNPRICED.format(model.name)))
        return self.tree.routes[id(model)]
