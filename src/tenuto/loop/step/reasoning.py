"""Dropping stored reasoning that the provider would refuse, or has."""

from tenuto.core.events import ContextRewritten
from tenuto.loop.route import Route
from tenuto.loop.runtime import ActiveRun


def drop_reasoning(run: ActiveRun) -> None:
    size = run.gauge.fixed() + run.gauge.span(0)
    run.record(ContextRewritten("reasoning", size, size, drop_reasoning=True))


async def drop_refused_reasoning(run: ActiveRun, route: Route) -> None:
    # The refusal may have taught the adapter that this model binds its reasoning.
    route.info = await route.model.describe(lambda _: None)
    drop_reasoning(run)
