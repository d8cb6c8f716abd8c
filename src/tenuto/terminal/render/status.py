"""The status line: the model, the permissions, and how much of each budget is gone."""

from tenuto.session.figures import amount, cents, clock
from tenuto.session.meter import Meter
from tenuto.terminal.render.lines import Line, Piece, width_of
from tenuto.terminal.render.theme import ACCENT, BAD, BUSY, CAUTION, DIM, GOOD

_MODE_STYLES = {"read": GOOD, "edit": CAUTION, "all": BAD, "plan": BUSY}
_SEPARATOR = (DIM, " · ")


def status_lines(meter: Meter, mode: str, jobs: int, width: int) -> list[Line]:
    """One line where it fits. A budget is never left out to make it fit."""
    lines: list[Line] = []
    for piece in [
        (ACCENT, meter.model or "no model"),
        (_MODE_STYLES[mode], "plan mode" if mode == "plan" else f"{mode} access"),
        *_gauges(meter),
        *[(ACCENT, f"{jobs} job{'s' * (jobs > 1)}")] * bool(jobs),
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
        cost = "$?" if unknown else cents(spend.cost_usd or 0.0) + "+" * spend.unpriced
        cap = f"/{cents(budget.cost_usd)}" if budget.cost_usd else ""
        gauges.append((_style(spend.cost_usd or 0.0, budget.cost_usd), cost + cap))
    if budget.tokens or (spend.unpriced and spend.cost_usd is None):
        used, cap = spend.usage.total_tokens, f"/{amount(budget.tokens)}" if budget.tokens else ""
        gauges.append((_style(used, budget.tokens), f"{amount(used)}{cap} tokens"))
    elapsed = meter.elapsed()
    return [*gauges, (_style(elapsed, seconds), clock(elapsed) + (f"/{clock(seconds)}" if seconds else ""))]


def _style(used: float, limit: float | None) -> str:
    share = used / limit if limit else 0.0
    return BAD if share >= 0.9 else CAUTION if share >= 0.7 else DIM
