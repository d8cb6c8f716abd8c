"""How a capability attaches to a run."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, field
from typing import Any, Protocol

from tenuto.core.events import Event
from tenuto.core.messages import ToolCall
from tenuto.core.result import Result
from tenuto.core.tool import Runtime, Tool, ToolContext, ToolOutput
from tenuto.core.workspace import Workspace

BeforeCall = Callable[[ToolContext[Any], ToolCall], Awaitable[str | None]]
AfterCall = Callable[[ToolContext[Any], ToolCall, ToolOutput], Awaitable[ToolOutput]]


@dataclass(slots=True)
class Wiring:
    """What one run is made of. Plugins add to it as the run starts. Sub-agents share all but `reviews`."""

    tools: list[Tool]
    instructions: list[str]
    """The parts of the system prompt. They should be the same for each run, or the cache is lost."""
    workspace: Workspace | None = None
    """Where the run works. The first workspace's plugin sets it, unless an earlier plugin has."""
    main_instructions: list[str] = field(default_factory=list)
    """Further parts, which sub-agents don't get."""
    undeclared: dict[str, Tool] = field(default_factory=dict)
    """Tools that no request declares, by name. A model that has learnt of one may still call it."""
    before_call: list[BeforeCall] = field(default_factory=list)
    """Runs once a call is permitted. Text refuses the call, with that reason."""
    after_call: list[AfterCall] = field(default_factory=list)
    before_effects: list[Callable[[Runtime], Awaitable[None]]] = field(default_factory=list)
    """Runs once in a batch, before its first call with effects starts."""
    after_effects: list[Callable[[Runtime], Awaitable[None]]] = field(default_factory=list)
    """Runs when such a batch has ended. It is skipped if the run was stopped during the batch."""
    reviews: list[Callable[[str], Awaitable[str | None]]] = field(default_factory=list)
    """Judges the answer. Text sends it back to the model."""
    closing_notes: list[str] = field(default_factory=list)
    """Added to the instruction for the closing answer."""
    listeners: list[Callable[[Event], None]] = field(default_factory=list)
    """Get every event of the run, from its first. They must not block."""
    at_end: list[Callable[[Result], Awaitable[None]]] = field(default_factory=list)
    """Runs after the last event. Each keeps its own time limit."""


class Plugin(Protocol):
    """A capability with a life cycle. It is shared between runs, so a run's state lives inside `attach`."""

    def attach(self, runtime: Runtime, wiring: Wiring) -> AbstractAsyncContextManager[None]:
        """Entered before the run's first request or call. Left before its result, however it ends."""
