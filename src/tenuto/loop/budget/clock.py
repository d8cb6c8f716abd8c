"""A run's time. It is the event loop's clock, which stands still while the machine sleeps."""

import asyncio
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from tenuto.core.budget import Budget
from tenuto.guards.duration import WORK_SHARE

CLOSING_MARGIN = 0.03
LONGEST_MARGIN = 2.0
"""The closing answer ends this share of the limit early, or this many seconds if that is less."""
_INSTANT = 1e-6


class PersonWaits:
    """The time during which someone in a run was waiting for a person."""

    def __init__(self) -> None:
        self._now = asyncio.get_running_loop().time
        self._waiting, self._since, self._past = 0, 0.0, 0.0
        self.none = asyncio.Event()
        self.none.set()

    def seconds(self) -> float:
        return self._past + (self._now() - self._since if self._waiting else 0.0)

    @contextmanager
    def waiting(self) -> Iterator[None]:
        self._count(+1)
        try:
            yield
        finally:
            self._count(-1)

    def _count(self, change: int) -> None:
        self._past, self._since = self.seconds(), self._now()
        self._waiting += change
        (self.none.clear if self._waiting else self.none.set)()


class Clock:
    def __init__(self, budget: Budget, waits: PersonWaits, elapsed: float = 0.0) -> None:
        self.budget, self._waits = budget, waits
        self._time = asyncio.get_running_loop().time
        self._start, self._waited_before = self._time() - elapsed, waits.seconds()

    def now(self) -> float:
        return self._time() - self._start

    def work_time(self) -> float:
        return min(self._deadlines(_work_end)) if self.budget.duration or self.budget.timeout else math.inf

    def for_child(self, iterations: int) -> Budget:
        """A sub-agent's budget: the work time that is left."""
        left = [max(end - self.now(), _INSTANT) for end in self._deadlines(_work_end)]
        duration, timeout = (None if seconds == math.inf else seconds for seconds in left)
        return Budget(iterations=iterations, duration=duration, timeout=timeout)

    def start_up_time(self) -> float | None:
        """The seconds that the duration leaves for getting ready. The time-out has its own watcher."""
        return self._deadlines(_closing_end)[0] - self.now() if self.budget.duration else None

    def can_close(self) -> bool:
        return self.now() < min(self._deadlines(_closing_end))

    async def work_ends(self) -> None:
        await self._until(lambda: self._deadlines(_work_end))

    async def closing_ends(self) -> None:
        await self._until(lambda: self._deadlines(_closing_end))

    async def times_out(self) -> None:
        await self._until(lambda: (math.inf, self._deadlines(float)[1]))

    def _deadlines(self, point: Callable[[float], float]) -> tuple[float, float]:
        """A point in the duration, and the same point in the time-out, which a wait for a person moves."""
        duration, timeout = self.budget.duration, self.budget.timeout
        waited = self._waits.seconds() - self._waited_before
        return (point(duration) if duration else math.inf, point(timeout) + waited if timeout else math.inf)

    async def _until(self, deadlines: Callable[[], tuple[float, float]]) -> None:
        while (left := min(deadlines()) - self.now()) > _INSTANT:
            if left == math.inf:
                await asyncio.get_running_loop().create_future()
            elif self._waits.none.is_set():
                await asyncio.sleep(left)
            else:
                await _wait(self._waits.none, deadlines()[0] - self.now())


async def _wait(event: asyncio.Event, seconds: float) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(None if seconds == math.inf else seconds):
            await event.wait()


def _work_end(limit: float) -> float:
    return limit * WORK_SHARE


def _closing_end(limit: float) -> float:
    return limit - min(limit * CLOSING_MARGIN, LONGEST_MARGIN)
