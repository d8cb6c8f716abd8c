"""Numbers as people read them."""

import math
import time


def dollars(cost: float | None) -> str:
    return "" if cost is None else f"${cost:.2f}" if cost >= 0.1 else f"${cost:.4f}"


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


def cents(cost: float) -> str:
    """For a status line: whole cents, unless that would read as nothing."""
    return f"${cost:.4f}" if 0 < cost < 0.01 else f"${cost:,.2f}"


def amount(count: int) -> str:
    for size, unit in ((1_000_000, "M"), (1000, "k")):
        if count >= size:
            return f"{count / size:.1f}".removesuffix(".0") + unit
    return str(count)


def clock(seconds: float) -> str:
    """Whole seconds, compact enough for a status line."""
    minutes, rest = divmod(int(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60}h{minutes % 60:02}m"
    return f"{rest}s" if not minutes else f"{minutes}m{rest:02}s" if rest else f"{minutes}m"


def short(number: float) -> str:
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e3, "k")):
        if number >= size * 0.9995:
            return f"{number / size:.3g}{suffix}"
    return f"{number:g}"


def ago(moment: float) -> str:
    seconds = time.time() - moment
    for size, unit in ((86400, "d"), (3600, "h"), (60, "m")):
        if seconds >= size:
            return f"{int(seconds // size)}{unit} ago"
    return "just now"
