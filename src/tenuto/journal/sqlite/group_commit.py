"""Blocking work that many runs want at the same moment, done once for them all."""

import asyncio
from collections.abc import Callable

from tenuto.util.tasks import in_thread


class SharedCall:
    def __init__(self) -> None:
        self._running: dict[asyncio.AbstractEventLoop, asyncio.Task[None]] = {}

    async def join(self, work: Callable[[], None]) -> None:
        """Wait for the call that this event loop has under way, or start one."""
        loop = asyncio.get_running_loop()
        task = self._running.get(loop)
        if task is None or task.done():
            # A task starts on the loop's next turn, so all who ask in this turn are in time for it.
            task = self._running[loop] = loop.create_task(self._run(loop, work))
        await asyncio.shield(task)

    async def _run(self, loop: asyncio.AbstractEventLoop, work: Callable[[], None]) -> None:
        try:
            await in_thread(work)
        finally:
            del self._running[loop]
