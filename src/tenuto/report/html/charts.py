"""Context size, spend and cache hits by step, as SVG, with the guards' actions marked.

Shapes are stretched to the page's width. Text is placed by percentages, so that it keeps its shape.
"""

import math
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from tenuto.core.usage import Spend
from tenuto.report.html.markup import Markup, tag
from tenuto.report.html.notes import CHARTED, Note, note_of
from tenuto.report.steps import AgentLog, Turn
from tenuto.session.figures import money, percent, short
from tenuto.util.text import one_line

MOST_TARGETS = 250
"""Click targets in a chart. Beyond that they would be too thin to hit."""
MOST_DOTS = 40
MOST_LINES = 12
"""With more notes than this, only the guards' get a line through the chart."""


@dataclass(frozen=True, slots=True)
class _Series:
    name: str
    title: str
    remark: str
    values: list[float]
    tick: Callable[[float], str]
    exact: Callable[[float], str]
    top: float | None = None


def charts(log: AgentLog) -> Markup:
    steps = [turn for turn in log.turns if turn.is_step]
    if not steps:
        return tag("p.muted", "The model gave no reply, so there is nothing to draw.")
    notes = _notes(log)
    kinds = {note.kind for found in notes.values() for note in found}
    keys = [tag("span", tag(f"b.{kind}", s), text) for kind, (s, text) in CHARTED.items() if kind in kinds]
    if any(map(_has_notice, steps)):
        keys.append(tag("span", tag("b.swatch"), "requests with a notice"))
    figures = (_chart(series, steps, notes) for series in _series(steps, log.spend))
    return tag("div.card", figures, tag("div.legend", keys, tag("span.muted", "Click a step to read it.")))


def ticks(top: float, most: int, least_step: float = 0.0) -> list[float]:
    """Round values from 0 to `top`, or to just past it."""
    rough = max(top / most, least_step, 1e-9)
    size = 10.0 ** math.floor(math.log10(rough))
    step = next(size * times for times in (1, 2, 5, 10) if size * times >= rough * (1 - 1e-9))
    return [step * index for index in range(max(math.ceil(top / step - 1e-9), 1) + 1)]


def share(part: float, whole: float) -> str:
    return f"{100 * part / whole:.3f}%"


def _series(steps: Sequence[Turn], spend: Spend) -> Iterator[_Series]:
    usages = [step.reply.usage for step in steps]
    sizes: list[float] = [usage.input_tokens for usage in usages]
    request = steps[sizes.index(max(sizes))].request
    window = f" of a window of {request.context_window:,}" if request else ""
    yield _Series("context", "Context size", f"peak {_tokens(max(sizes))}{window}", sizes, short, _tokens)
    spent = [*(step.spent for step in steps[:-1]), spend]
    if spend.cost_usd:
        costs = [each.cost_usd or 0.0 for each in spent]
        remark = f"{money(spend.cost_usd, not spend.unpriced)} in all"
        yield _Series("spend", "Spend", remark, costs, _dollar_tick, money)
    else:
        remark = (
            f"{_tokens(spend.usage.total_tokens)} in all, {'unpriced' if spend.unpriced else 'at no cost'}"
        )
        yield _Series("spend", "Spend", remark, [each.usage.total_tokens for each in spent], short, _tokens)
    hits = [min(usage.cache_read_tokens / max(usage.input_tokens, 1), 1.0) for usage in usages]
    yield _Series("cache", "Cache hits", "share of each request's input", hits, percent, percent, 1.0)


def _dollar_tick(cost: float) -> str:
    return "$" + re.sub(r"(\.\d)$", r"\g<1>0", f"{cost:,.9f}".rstrip("0").rstrip("."))


def _tokens(number: float) -> str:
    return f"{number:,.0f} tokens"


def _notes(log: AgentLog) -> dict[int, list[Note]]:
    """By the number of the step that they came after."""
    number, notes = 0, dict[int, list[Note]]()
    for entry in log.entries:
        if isinstance(entry, Turn):
            number += entry.is_step
        elif (note := note_of(entry)) and note.kind in CHARTED and (number or note.kind != "person"):
            notes.setdefault(number, []).append(note)
    return notes


def _has_notice(step: Turn) -> bool:
    return bool(step.request and step.request.notice)


def _chart(series: _Series, steps: Sequence[Turn], notes: dict[int, list[Note]]) -> Markup:
    values, count = series.values, len(series.values)
    levels = ticks(series.top or max(values) or 1.0, 2 if series.top else 4, 1 if series.tick is short else 0)
    top = levels[-1]
    points = " ".join(f"{index + 0.5},{100 - 100 * value / top:.2f}" for index, value in enumerate(values))
    shapes = tag(
        "svg",
        tag("polygon.area", points=f"0.5,100 {points} {count - 0.5},100"),
        tag("polyline.curve", points=points),
        viewBox=f"0 0 {count} 100",
        preserveAspectRatio="none",
    )
    dots = [
        tag("circle.dot", cx=share(index + 0.5, count), cy=share(top - value, top), r=2.5)
        for index, value in enumerate(values if count <= MOST_DOTS else ())
    ]
    drawing = tag(
        f"svg.chart.{series.name}",
        _bands(steps),
        _axes(series, levels),
        shapes,
        dots,
        _targets(series),
        (_notes_after(number, found, count, len(notes) > MOST_LINES) for number, found in notes.items()),
        role="img",
        aria_label=f"{series.title} by step: {series.remark}",
    )
    return tag("figure", tag("figcaption", tag("b", series.title), tag("span.muted", series.remark)), drawing)


def _bands(steps: Sequence[Turn]) -> Iterator[Markup]:
    start = 0
    for noticed, group in groupby(steps, _has_notice):
        length = len(list(group))
        if noticed:
            x, width = share(start, len(steps)), share(length, len(steps))
            yield tag("rect.band", x=x, y="100%", width=width, height=3)
        start += length


def _axes(series: _Series, levels: list[float]) -> Iterator[Markup]:
    for level in levels:
        y = share(levels[-1] - level, levels[-1])
        yield tag("line.grid", x2="100%", y1=y, y2=y)
        yield tag("text.left", series.tick(level), x=-8, y=y)
    count = len(series.values)
    for number in sorted({max(int(tick), 1) for tick in ticks(count, 8, 1) if tick <= count}):
        yield tag("text.below", f"{number:,}", x=share(number - 0.5, count), y="100%", dy=16)
    yield tag("text.left", "step", x=-8, y="100%", dy=13)


def _targets(series: _Series) -> Iterator[Markup]:
    count = len(series.values)
    stride = math.ceil(count / MOST_TARGETS)
    for index in range(0, count, stride):
        title = tag("title", f"Step {index + 1:,}: {series.exact(series.values[index])}")
        x, width = share(index, count), share(min(stride, count - index), count)
        yield tag("rect.target", title, x=x, width=width, height="100%", data_step=index + 1)


def _notes_after(number: int, notes: list[Note], count: int, crowded: bool) -> Iterator[Markup]:
    """One of each kind, side by side."""
    x, kinds = share(number, count), {note.kind: note for note in notes}
    for place, note in enumerate(kinds.values()):
        lined = note.kind in ("nudge", "stop") or not (crowded or place)
        yield tag(
            f"g.mark.{note.kind}",
            tag("title", f"After step {number:,}. {note.label}: {one_line(note.text)}"),
            tag("line", x1=x, x2=x, y2="100%") if lined else None,
            tag(
                "text",
                CHARTED[note.kind][0],
                x=x,
                y=-4,
                dx=place * (-12 if number > count * 0.9 else 12),
            ),
            data_step=max(number, 1),
        )
