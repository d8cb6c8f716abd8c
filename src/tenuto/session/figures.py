"""Numbers as people read them."""

import math

from tenuto.session.describe import dollars


def money(cost_usd: float | None, complete: bool = True) -> str:
    if cost_usd is None:
        return "unpriced"
    return ("" if complete else "at least ") + (dollars(cost_usd) if cost_usd else "$0")


def percent(share: float | None) -> str:
    """Rounded down, so that 100% means all."""
    return "none" if share is None else f"{math.floor(share * 100 + 1e-9)}%"


def duration(seconds: float) -> str:
    if seconds < 0.9995:
        return f"{seconds * 1_000:.0f} ms"
    if seconds < 59.95:
        return f"{seconds:.1f} s".replace(".0 ", " ")
    minutes, rest = divmod(round(seconds), 60)
    text = f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"
    return text.removesuffix(" 0 s").removesuffix(" 0 min")


def short(number: float) -> str:
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if number >= size * 0.9995:
            return f"{number / size:.3g}{suffix}"
    return f"{number:g}"
