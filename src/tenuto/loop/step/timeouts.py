"""The two ways to get a reply. Both give the same result, and both raise ModelError on silence."""

import asyncio
from collections.abc import Awaitable, Callable

from tenuto.core.errors import ModelError
from tenuto.core.model import DeltaKind, Model, OnDelta, Reply, Request

Delivery = Callable[[Model, Request, OnDelta, float, float], Awaitable[Reply]]
"""Its numbers are the seconds to wait for the first event, and between events."""

WHOLE_REPLY_WAIT = 5
"""In one piece, a reply sends nothing until it is complete, so it gets this many first waits."""
GAPS_ON_PINGS = 10
"""Pings alone keep a stream alive for this many gaps."""


class Silence(ModelError):
    def __init__(self, model: Model, seconds: float) -> None:
        super().__init__(f"{model.name} sent nothing for {seconds:.0f} seconds.", billed=True)


async def in_one_piece(model: Model, request: Request, on_delta: OnDelta, first: float, gap: float) -> Reply:
    try:
        async with asyncio.timeout(first * WHOLE_REPLY_WAIT):
            reply = await model.complete(request)
    except TimeoutError:
        raise Silence(model, first * WHOLE_REPLY_WAIT) from None
    on_delta("reasoning", reply.message.reasoning)
    on_delta("text", reply.message.content)
    return reply


async def streamed(model: Model, request: Request, on_delta: OnDelta, first: float, gap: float) -> Reply:
    limit = asyncio.timeout(None)
    watchdog = _Watchdog(limit, on_delta, first, gap)
    try:
        async with limit:
            return await model.stream(request, watchdog.on_event)
    except TimeoutError:
        raise Silence(model, watchdog.silent_for()) from None
    finally:
        watchdog.timer.cancel()


class _Watchdog:
    """Ends `limit` when a stream falls silent. It has one timer, since moving one for each delta is slow."""

    def __init__(self, limit: asyncio.Timeout, on_delta: OnDelta, first: float, gap: float) -> None:
        self._limit, self._on_delta, self._gap = limit, on_delta, gap
        self._loop = asyncio.get_running_loop()
        self._last_event = self._loop.time()
        self._deadline = self._last_event + first
        self.timer = self._loop.call_at(self._last_event + min(first, gap), self._check_deadline)

    def on_event(self, kind: DeltaKind, text: str) -> None:
        now = self._loop.time()
        if kind == "ping":
            latest = self._last_event + self._gap * GAPS_ON_PINGS
            self._deadline = max(self._deadline, min(now + self._gap, latest))
        else:
            self._last_event, self._deadline = now, now + self._gap
            self._on_delta(kind, text)

    def silent_for(self) -> float:
        return self._loop.time() - self._last_event

    def _check_deadline(self) -> None:
        if (now := self._loop.time()) >= self._deadline - 1e-6:
            self._limit.reschedule(0)
        else:
            self.timer = self._loop.call_at(min(self._deadline, now + self._gap), self._check_deadline)
