"""Helpers for asyncio that still return when the work that they wait for hangs."""

import asyncio
import contextvars
import os
import signal
import threading
from collections.abc import Callable, Collection, Coroutine, Iterator
from concurrent.futures import Executor, Future
from contextlib import contextmanager, suppress
from queue import Empty, SimpleQueue
from typing import Any, Generic, ParamSpec, TypeVar

T = TypeVar("T")
P = ParamSpec("P")
_HURRIED_GRACE = 0.2
_IDLE_SECONDS = 0.1
"""How long a thread waits for another job. Jobs come in bursts, and no thread should outstay a run."""
_Inbox = SimpleQueue[Callable[[], None]]


class _DaemonThreads(Executor):
    """Each job gets an idle thread or a new one. One that hangs holds up neither other jobs nor the exit."""

    def __init__(self) -> None:
        self._idle: list[_Inbox] = []
        """Whoever takes an inbox off this list decides whether its thread works or ends."""
        os.register_at_fork(after_in_child=self._idle.clear)

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        future: Future[T] = Future()
        future.set_running_or_notify_cancel()

        def work() -> None:
            try:
                future.set_result(fn(*args, **kwargs))
            except (StopIteration, SystemExit) as error:
                future.set_exception(RuntimeError(repr(error)))
            except BaseException as error:
                future.set_exception(error)

        self._free_inbox().put(work)
        return future

    def _free_inbox(self) -> _Inbox:
        with suppress(IndexError):
            return self._idle.pop()
        inbox = _Inbox()
        threading.Thread(target=self._serve, args=[inbox], name="tenuto-worker", daemon=True).start()
        return inbox

    def _serve(self, inbox: _Inbox) -> None:
        while True:
            try:
                inbox.get(timeout=_IDLE_SECONDS)()
                self._idle.append(inbox)
            except Empty:
                with suppress(ValueError):  # It has just been taken, so a job is on its way.
                    return self._idle.remove(inbox)


_THREADS = _DaemonThreads()


def in_thread(function: Callable[..., T], *args: Any) -> asyncio.Future[T]:
    """Run blocking work off the event loop. Cancelling stops the wait, not the work."""
    return asyncio.get_running_loop().run_in_executor(
        _THREADS, contextvars.copy_context().run, function, *args
    )


async def finish_in_thread(function: Callable[..., T], *args: Any) -> T:
    """As `in_thread`, but a first cancellation takes effect only once the work has ended."""
    future = in_thread(function, *args)
    future.add_done_callback(_ignore_outcome)
    try:
        return await asyncio.shield(future)
    except asyncio.CancelledError:
        await asyncio.wait([future])
        raise


async def cancel(tasks: Collection[asyncio.Task[Any]], grace: float) -> None:
    """Cancel tasks, and give them `grace` seconds to clean up. Any that take longer are left behind."""
    for task in tasks:
        task.cancel()
        task.add_done_callback(_ignore_outcome)
    if pending := [task for task in tasks if not task.done()]:
        try:
            await asyncio.wait(pending, timeout=grace)
        except asyncio.CancelledError:
            # Cancelled again, as by an interrupt after a cap. The tasks must still end before their owner.
            await asyncio.wait(pending, timeout=min(grace, _HURRIED_GRACE))
            raise


async def race(*work: Coroutine[Any, Any, T], grace: float) -> T:
    """The outcome of whichever ends first, earlier arguments winning a tie. The others are cancelled."""
    tasks = [asyncio.create_task(coroutine) for coroutine in work]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        await cancel(tasks, grace)
    return next(task for task in tasks if task in done).result()


def stay_cancelled() -> None:
    """Call this after other people's code, which may have swallowed a cancellation."""
    if (task := asyncio.current_task()) and task.cancelling():
        raise asyncio.CancelledError


def run_to_end(work: Coroutine[Any, Any, T], loop: asyncio.AbstractEventLoop | None = None) -> T:
    """As `asyncio.run`, except that a task which ignores cancellation can't hold up the return."""
    loop = loop or asyncio.new_event_loop()
    main = loop.create_task(work)
    try:
        with _ctrl_c_between_tasks(loop):
            return loop.run_until_complete(main)
    finally:
        try:
            loop.run_until_complete(cancel([main], grace=5.0))
            loop.run_until_complete(cancel(asyncio.all_tasks(loop), grace=0.1))
            loop.run_until_complete(loop.shutdown_asyncgens())
        finally:
            loop.set_exception_handler(lambda *_: None)
            loop.close()


@contextmanager
def _ctrl_c_between_tasks(loop: asyncio.AbstractEventLoop) -> Iterator[None]:
    """Raised inside a task, KeyboardInterrupt would end it with no chance to clean up."""
    usual = signal.default_int_handler
    if (
        threading.current_thread() is not threading.main_thread()
        or signal.getsignal(signal.SIGINT) is not usual
    ):
        yield
        return
    # Unlike a plain handler, the loop's also wakes it for a signal that comes just as it goes to sleep.
    loop.add_signal_handler(signal.SIGINT, usual, signal.SIGINT, None)
    try:
        yield
    finally:
        loop.remove_signal_handler(signal.SIGINT)


def _ignore_outcome(future: asyncio.Future[Any]) -> None:
    if not future.cancelled():
        future.exception()


class PerLoop(Generic[T]):
    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        # Weak keys would not help: locks and connections refer to their loop.
        self._values: dict[asyncio.AbstractEventLoop, T] = {}

    def get(self) -> T:
        loop = asyncio.get_running_loop()
        if loop not in self._values:
            for closed in [other for other in list(self._values) if other.is_closed()]:
                self._values.pop(closed, None)
            self._values[loop] = self._make()
        return self._values[loop]
