"""A virtual clock, for tests that would otherwise wait."""

import asyncio
import selectors
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from tenuto.util.tasks import run_to_end

T = TypeVar("T")


class VirtualClock:
    """Runs a coroutine on an event loop whose time jumps to the next timer whenever nothing else can run.

    Time stands still while a thread works for the loop. It doesn't wait for sockets or processes.
    """

    def __init__(self) -> None:
        self.now = 0.0
        """Seconds since the clock was made."""

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        return run_to_end(work, _VirtualLoop(self))

    def advance(self, seconds: float) -> None:
        """Let time pass at once, as it does in a blocking call."""
        self.now += seconds


class _VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self, clock: VirtualClock) -> None:
        self._clock, self._threads = clock, 0
        loop = self

        class Selector(selectors.DefaultSelector):
            def select(self, timeout: float | None = None) -> Any:
                if timeout is None or timeout <= 0:
                    return super().select(timeout)
                if loop._threads:
                    return super().select(0.01)
                if not (ready := super().select(0)):
                    clock.now += timeout
                return ready

        super().__init__(Selector())
        self._clock_resolution = 1e-7

    def time(self) -> float:
        return self._clock.now

    def wall_time(self) -> float:
        return 1_800_000_000 + self._clock.now

    def run_in_executor(self, executor: Any, func: Callable[..., T], *args: Any) -> asyncio.Future[T]:  # type: ignore[override]
        def on_end(_: object) -> None:
            self._threads -= 1

        future = super().run_in_executor(executor, func, *args)
        self._threads += 1
        future.add_done_callback(on_end)
        return future
