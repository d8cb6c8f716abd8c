"""Blocking work that many runs want at the same moment, done once for them all."""

import asyncio
from collections.abc import Callable
from typing import Generic, TypeVar

from tenuto.util.tasks import in_thread

T = TypeVar("T")


class SharedJob(Generic[T]):
    def __init__(self) -> None:
        self._running: dict[asyncio.AbstractEventLoop, asyncio.Task[T]] = {}

    async def join(self, work: Callable[[], T]) -> T:
        """Wait for the job that this event loop has under way, or start one."""
        loop = asyncio.get_running_loop()
        task = self._running.get(loop)
        if task is None or task.done():
            # A task starts on the loop's next turn, so all who ask in this turn are in time for it.
            task = self._running[loop] = loop.create_task(self._run(loop, work))
        return await asyncio.shield(task)

    async def _run(self, loop: asyncio.AbstractEventLoop, work: Callable[[], T]) -> T:
        try:
            return await in_thread(work)
        finally:
            del self._running[loop]
