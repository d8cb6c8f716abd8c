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
    loop = asyncio.get_running_loop()
    last_event = loop.time()
    deadline = last_event + first
    timer: asyncio.TimerHandle

    def on_event(kind: DeltaKind, text: str) -> None:
        nonlocal last_event, deadline
        if kind == "ping":
            deadline = max(deadline, min(loop.time() + gap, last_event + gap * GAPS_ON_PINGS))
        else:
            last_event = loop.time()
            deadline = last_event + gap
            on_delta(kind, text)

    def check_deadline() -> None:
        # One timer that looks at the deadline, since moving a timer for each delta is slow.
        nonlocal timer
        if loop.time() >= deadline - 1e-6:
            limit.reschedule(0)
        else:
            timer = loop.call_at(min(deadline, loop.time() + gap), check_deadline)

    timer = loop.call_at(min(deadline, last_event + gap), check_deadline)
    try:
        async with asyncio.timeout(None) as limit:
            return await model.stream(request, on_event)
    except TimeoutError:
        raise Silence(model, loop.time() - last_event) from None
    finally:
        timer.cancel()
