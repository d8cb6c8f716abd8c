"""A request that isn't a step: a summary or the closing answer. It allows no calls, and gets few retries."""

from collections.abc import Callable
from functools import partial

from tenuto.context.boundaries import fixed_tokens
from tenuto.core.errors import ModelError
from tenuto.core.events import RetryScheduled
from tenuto.loop.budget.sizing import Plan
from tenuto.loop.compaction.window import learn_window
from tenuto.loop.route import ModelRoute
from tenuto.loop.runtime import AgentRuntime
from tenuto.loop.step.backoff import Backoff
from tenuto.loop.step.deltas import DeltaPublisher, Repetition
from tenuto.loop.step.normalize import drop_calls
from tenuto.loop.step.reasoning import refused_reasoning_dropped
from tenuto.loop.step.request import EmptyReply, send
from tenuto.util.secrets import without_password

ATTEMPTS = 3


async def ask_for_text(
    agent: AgentRuntime, route: ModelRoute, planner: Callable[[], Plan | None], deltas: DeltaPublisher
) -> str:
    """Raises ModelError if there is no text to be had."""
    backoff = Backoff(route, agent)
    attempts, dropped = 0, False
    while True:
        await backoff.wait_turn()
        if not (plan := planner()):
            raise ModelError("Too little of the budget or the window is left for it.", "permanent")
        normalize = partial(drop_calls, keep_native=not plan.left_out)
        try:
            return (await send(agent, plan, deltas, normalize, backoff.patience)).content
        except ModelError as error:
            attempts += 1
            if attempts == ATTEMPTS or isinstance(error, EmptyReply | Repetition):
                raise
            if error.kind == "overflow":
                agent.record(RetryScheduled(0.0, attempts, without_password(str(error))))
                learn_window(plan, error, fixed_tokens(agent.state, agent.meter))
            elif error.kind == "reasoning" and not dropped:
                agent.record(RetryScheduled(0.0, attempts, without_password(str(error))))
                agent.record(await refused_reasoning_dropped(agent.meter, route))
                dropped = True
            elif error.kind != "passing" or not backoff.failed(error):
                raise
