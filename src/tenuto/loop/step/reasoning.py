"""Dropping stored reasoning that the provider would refuse, or has."""

from tenuto.context.tokens import TokenMeter
from tenuto.core.events import ContextRewritten


def reasoning_dropped(meter: TokenMeter) -> ContextRewritten:
    return ContextRewritten("reasoning", meter.total(), meter.total(), drop_reasoning=True)
