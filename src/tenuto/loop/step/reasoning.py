"""Dropping stored reasoning that the provider would refuse, or has."""

from tenuto.context.tokens import TokenMeter
from tenuto.core.events import ContextRewritten
from tenuto.loop.route import ModelRoute


def reasoning_dropped(meter: TokenMeter) -> ContextRewritten:
    return ContextRewritten("reasoning", meter.total(), meter.total(), drop_reasoning=True)


async def refused_reasoning_dropped(meter: TokenMeter, route: ModelRoute) -> ContextRewritten:
    # The refusal may have taught the adapter that this model binds its reasoning.
    route.info = await route.model.describe(lambda _: None)
    return reasoning_dropped(meter)
