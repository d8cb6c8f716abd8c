"""A request that isn't a step: a summary or the closing answer. It allows no calls, and gets few retries."""

from collections.abc import Callable
from functools import partial

from tenuto.core.errors import ModelError
from tenuto.loop.budget.sizing import Plan
from tenuto.loop.route import ModelRoute
from tenuto.loop.runtime import AgentRuntime
from tenuto.loop.step.deltas import DeltaPublisher, Repetition
from tenuto.loop.step.normalize import drop_calls
from tenuto.loop.step.request import EmptyReply, send
from tenuto.loop.step.retries import Retries

ATTEMPTS = 3


async def ask_for_text(
    agent: AgentRuntime, route: ModelRoute, planner: Callable[[], Plan | None], deltas: DeltaPublisher
) -> str:
    """Raises ModelError if there is no text to be had."""
    retries, attempts = Retries(agent, route), 0
    while True:
        await retries.backoff.wait_turn()
        if not (plan := planner()):
            raise ModelError("Too little of the budget or the window is left for it.", "permanent")
        normalize = partial(drop_calls, keep_native=not plan.left_out)
        try:
            return (await send(agent, plan, deltas, normalize, retries.backoff.timeout_factor)).content
        except ModelError as error:
            attempts += 1
            is_final = attempts == ATTEMPTS or isinstance(error, EmptyReply | Repetition)
            if is_final or not await retries.prepare(plan, error):
                raise
