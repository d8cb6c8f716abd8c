"""What a stopped run offers next."""

from dataclasses import replace

from tenuto.core.budget import Budget
from tenuto.core.result import Result
from tenuto.session.figures import amount, cents, clock
from tenuto.session.meter import Meter

_CAPS = {"iteration_limited": "iterations", "cost_capped": "cost_usd", "token_capped": "tokens"}


def continuation(result: Result, first: Budget, meter: Meter) -> tuple[str, Budget | None] | None:
    """A label, and the budget to resume with. Each cap that was hit is raised by its amount in `first`."""
    if meter.daily_cap:  # Only the user's settings can raise it.
        return None
    budget, more = meter.budget, []
    for field in (_CAPS[reason] for reason in result.limits_hit if reason in _CAPS):
        step = getattr(first, field) or getattr(budget, field)
        budget = replace(budget, **{field: getattr(budget, field) + step})
        unit = field.removesuffix("s") if step == 1 else field
        more.append(cents(step) if field == "cost_usd" else f"{amount(step)} {unit}")
    if result.stop_reason == "duration_capped" and (seconds := budget.duration or budget.timeout):
        more.append(clock(seconds))
    if more and result.stop_reason != "interrupted":
        return f"Go on, with {' and '.join(more)} more", budget
    outage = result.error_kind == "outage" and result.iterations
    if outage or result.stop_reason in ("stalled", "timed_out"):
        return "Try again from here", None
    return None
