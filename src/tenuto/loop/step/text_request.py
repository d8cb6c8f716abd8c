"""A request that isn't a step: a summary or the closing answer. It is text only, and soon given up."""

from collections.abc import Callable
from functools import partial

from tenuto.core.errors import ModelError
from tenuto.core.events import RetryScheduled
from tenuto.loop.budget.sizing import Plan
from tenuto.loop.compaction.window import learn_window
from tenuto.loop.route import Route
from tenuto.loop.runtime import ActiveRun
from tenuto.loop.step.backoff import Backoff
from tenuto.loop.step.deltas import Echo, Repetition
from tenuto.loop.step.normalize import text_alone
from tenuto.loop.step.reasoning import drop_refused_reasoning
from tenuto.loop.step.request import EmptyReply, send
from tenuto.util.secrets import without_password

ATTEMPTS = 3


async def ask_for_text(run: ActiveRun, route: Route, planner: Callable[[], Plan | None], echo: Echo) -> str:
    """Raises ModelError if there is no text to be had."""
    backoff = Backoff(run, route)
    attempts, dropped = 0, False
    while True:
        await backoff.wait_turn()
        if not (plan := planner()):
            raise ModelError("Too little of the budget or the window is left for it.", "permanent")
        tidy = partial(text_alone, keep_native=not plan.left_out)
        try:
            return (await send(run, plan, echo, tidy, backoff.patience)).content
        except ModelError as error:
            attempts += 1
            if attempts == ATTEMPTS or isinstance(error, EmptyReply | Repetition):
                raise
            if error.kind == "overflow":
                run.record(RetryScheduled(0.0, attempts, without_password(str(error))))
                learn_window(run, plan, error)
            elif error.kind == "reasoning" and not dropped:
                run.record(RetryScheduled(0.0, attempts, without_password(str(error))))
                await drop_refused_reasoning(run, route)
                dropped = True
            elif error.kind != "passing" or not backoff.failed(error):
                raise
