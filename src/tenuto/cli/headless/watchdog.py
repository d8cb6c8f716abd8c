"""Signals and the last deadline, on a thread, so that they work while the event loop is stuck."""

import contextlib
import math
import os
import select
import signal
import threading
import time
from collections.abc import Callable

from tenuto.core.result import StopReason

STOP_GRACE = 5.0
"""Seconds that an interrupted run has to end by itself."""
_ONE_SIGNAL = 1.0
"""Signals this close count as one: `timeout` and some supervisors send each twice."""


class Watchdog:
    """Calls `give_up`, which ends the process, when the run can't be left to end by itself."""

    def __init__(self, give_up: Callable[[StopReason], None]) -> None:
        self.interrupt: Callable[[], object] | None = None
        """Stops the run, from any thread. While there is none, a signal gives up at once."""
        self._give_up = give_up
        self._deadline = math.inf
        self._signalled = math.inf
        self._signals = [signal.SIGINT, signal.SIGTERM]
        if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:
            self._signals.append(signal.SIGHUP)
        self._wakeup_read, self._wakeup_write = os.pipe()

    def start(self) -> None:
        os.set_blocking(self._wakeup_write, False)
        signal.set_wakeup_fd(self._wakeup_write, warn_on_full_buffer=False)
        for number in self._signals:
            signal.signal(number, lambda *_: None)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, self._signals)
        threading.Thread(target=self._watch, name="tenuto-watchdog", daemon=True).start()

    def set_deadline(self, deadline: float) -> None:
        self._deadline = deadline
        os.write(self._wakeup_write, b"\0")

    def _watch(self) -> None:
        while (left := min(self._deadline, self._signalled + STOP_GRACE) - time.monotonic()) > 0:
            woken = select.select([self._wakeup_read], [], [], min(left, 3600))[0]
            if not woken or not set(os.read(self._wakeup_read, 64)) & set(self._signals):
                continue
            self._signalled = min(self._signalled, time.monotonic())
            if not (interrupt := self.interrupt) or time.monotonic() > self._signalled + _ONE_SIGNAL:
                break
            with contextlib.suppress(RuntimeError):  # The loop has just closed.
                interrupt()
        self._give_up("timed_out" if self._signalled == math.inf else "interrupted")
