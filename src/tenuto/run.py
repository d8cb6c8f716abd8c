"""`Run`: a handle on a run that is under way."""

import asyncio
import threading
from collections import deque
from collections.abc import AsyncIterator
from typing import Self

from tenuto.core.events import Event
from tenuto.core.limits import check_text
from tenuto.core.result import Result
from tenuto.log import log_event
from tenuto.loop.lifecycle.supervisor import Supervisor
from tenuto.loop.options import AgentOptions, RunRequest
from tenuto.loop.recorder import Listener
from tenuto.util.errors import TenutoError


class Run:
    """Made by `Agent.start`. It begins when `async with` enters it, and is interrupted if that ends first."""

    def __init__(self, options: AgentOptions, request: RunRequest, *, keep_events: bool = True) -> None:
        self.conversation = request.conversation
        self._options, self._request = options, request
        self._events: deque[Event] | None = deque() if keep_events else None
        self._task: asyncio.Task[Result] | None = None
        self._changed = asyncio.Event()

    async def __aenter__(self) -> Self:
        if self._task:
            raise TenutoError("This run has already been started. Call Agent.start again.")
        listeners: list[Listener] = [log_event] if self._events is None else [log_event, self._keep]
        self._thread = threading.get_ident()
        self._supervisor = Supervisor(self._options, self._request, listeners)
        self._task = asyncio.create_task(self._supervisor.run())
        self._task.add_done_callback(lambda _: self._changed.set())
        return self

    async def __aexit__(self, *_: object) -> None:
        self.interrupt()
        await asyncio.wait([self._started()])

    async def __aiter__(self) -> AsyncIterator[Event]:
        """Each event once, from the first. The run never waits for its reader."""
        task = self._started()
        while self._events or not task.done():
            if self._events:
                yield self._events.popleft()
            else:
                self._changed.clear()
                await self._changed.wait()

    def steer(self, text: str) -> None:
        """Queue a message from the user, for the model's next request. Any thread may call this."""
        check_text(text, "steering message")
        if self._started().done() or self._supervisor.ended:
            raise TenutoError(f"The run of {self.conversation} isn't live, so it can't be steered.")
        if threading.get_ident() == self._thread:
            self._supervisor.steer(text)
        else:
            self._started().get_loop().call_soon_threadsafe(self._supervisor.steer, text)

    def interrupt(self) -> None:
        """Stop at once, with no closing answer. Any thread may call this, also after the end."""
        if not (task := self._started()).done():
            task.get_loop().call_soon_threadsafe(self._supervisor.interrupted.set)

    async def result(self) -> Result:
        return await asyncio.shield(self._started())

    def _keep(self, event: Event) -> None:
        assert self._events is not None
        self._events.append(event)
        self._changed.set()

    def _started(self) -> asyncio.Task[Result]:
        if not self._task:
            raise TenutoError("The run hasn't started. Use: async with agent.start(...) as run")
        return self._task
