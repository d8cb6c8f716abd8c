"""The status line: the model, the permissions, and how much of each budget is gone."""

import time
from dataclasses import dataclass, field

from tenuto.core.budget import Budget
from tenuto.core.usage import Spend
from tenuto.terminal.render.lines import Line, Piece, width_of
from tenuto.terminal.render.theme import ACCENT, BAD, CAUTION, DIM, GOOD

_LEVEL_STYLES = {"read": GOOD, "edit": CAUTION, "all": BAD}
_SEPARATOR = (DIM, " · ")


@dataclass(slots=True)
class Meter:
    """Budgets belong to a run, so all but `total` and the context start again with each message."""

    budget: Budget
    model: str = ""
    context: int = 0
    window: int = 0
    iterations: int = 0
    run: Spend = field(default_factory=Spend)
    total: Spend = field(default_factory=Spend)
    began: float | None = None
    """On the monotonic clock, while a run is live."""
    seconds: float = 0.0

    def elapsed(self) -> float:
        return self.seconds if self.began is None else time.monotonic() - self.began


def status_lines(meter: Meter, permissions: str, width: int) -> list[Line]:
    """One line where it fits. A budget is never left out to make it fit."""
    lines: list[Line] = []
    for piece in [
        (ACCENT, meter.model or "no model"),
        (_LEVEL_STYLES[permissions], f"{permissions} access"),
        *_gauges(meter),
    ]:
        if lines and width_of([*lines[-1], _SEPARATOR, piece]) <= width:
            lines[-1] += [_SEPARATOR, piece]
        else:
            lines.append([("", "  "), piece])
    return lines


def _gauges(meter: Meter) -> list[Piece]:
    budget, spend = meter.budget, meter.run
    seconds = min(filter(None, (budget.duration, budget.timeout)), default=None)
    fill = meter.context / meter.window if meter.window else 0.0
    steps = f"step {meter.iterations}" + (f"/{budget.iterations}" if budget.iterations else "")
    gauges = [(_style(fill, 1), f"context {fill:.0%}"), (_style(meter.iterations, budget.iterations), steps)]
    if spend.cost_usd is not None or budget.cost_usd:
        unknown = spend.unpriced and spend.cost_usd is None
        cost = "$?" if unknown else money(spend.cost_usd or 0.0) + "+" * spend.unpriced
        cap = f"/{money(budget.cost_usd)}" if budget.cost_usd else ""
        gauges.append((_style(spend.cost_usd or 0.0, budget.cost_usd), cost + cap))
    if budget.tokens or (spend.unpriced and spend.cost_usd is None):
        used, cap = spend.usage.total_tokens, f"/{amount(budget.tokens)}" if budget.tokens else ""
        gauges.append((_style(used, budget.tokens), f"{amount(used)}{cap} tokens"))
    elapsed = meter.elapsed()
    return [*gauges, (_style(elapsed, seconds), clock(elapsed) + (f"/{clock(seconds)}" if seconds else ""))]


def _style(used: float, limit: float | None) -> str:
    share = used / limit if limit else 0.0
    return BAD if share >= 0.9 else CAUTION if share >= 0.7 else DIM


def money(dollars: float) -> str:
    return f"${dollars:.4f}" if 0 < dollars < 0.01 else f"${dollars:,.2f}"


def amount(tokens: int) -> str:
    for size, unit in ((1_000_000, "M"), (1000, "k")):
        if tokens >= size:
            return f"{tokens / size:.1f}".removesuffix(".0") + unit
    return str(tokens)


def clock(seconds: float) -> str:
    minutes, rest = divmod(int(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60}h{minutes % 60:02}m"
    return f"{rest}s" if not minutes else f"{minutes}m{rest:02}s" if rest else f"{minutes}m"
