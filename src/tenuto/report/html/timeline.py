"""When each request and each call ran: a lane for the model, and one for each tool."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace

from tenuto.core.events import CheckFinished, RetryScheduled
from tenuto.report.html.charts import share, ticks
from tenuto.report.html.markup import Markup, tag
from tenuto.report.steps import AgentLog, FailedRequest, Turn
from tenuto.session.describe import call_line
from tenuto.session.figures import duration
from tenuto.util.text import one_line

LONGEST_PAUSE = 2.0
"""Seconds with nothing running, as between runs. A longer pause is cut out."""
MOST_LANES = 14
_MODEL_LANES = ("the model", "sub-agents' model")
"""Each has a space in it, so that it can't be the name of a tool."""


@dataclass(frozen=True, slots=True)
class Span:
    lane: str
    kind: str
    start: float
    seconds: float
    label: str
    step: int


def spans_of(log: AgentLog) -> list[Span]:
    """In order of their start, on a clock that starts at 0 and skips the pauses."""
    found = sorted(_spans(log), key=lambda span: span.start)
    skipped = busy_until = found[0].start if found else 0.0
    spans = []
    for span in found:
        if span.start - busy_until > LONGEST_PAUSE:
            skipped += span.start - busy_until
        busy_until = max(busy_until, span.start + span.seconds)
        spans.append(replace(span, start=span.start - skipped))
    return spans


def working_time(spans: list[Span]) -> float:
    return max((span.start + span.seconds for span in spans), default=0.0)


def _spans(log: AgentLog, step: int = 0) -> Iterator[Span]:
    """The spans of a sub-agent lead to the step that started it."""
    lane = _MODEL_LANES[bool(log.path)]
    for entry in log.entries:
        if isinstance(entry, RetryScheduled) and entry.seconds:
            yield Span("waits to retry", "retry", entry.time, entry.seconds, entry.error, max(step, 1))
        if isinstance(entry, FailedRequest):
            yield Span(lane, "failed", entry.request.time, entry.seconds, entry.failed.error, max(step, 1))
        if isinstance(entry, AgentLog):
            yield from _spans(entry, step)
        if isinstance(entry, CheckFinished):
            kind, label = "tool" if entry.passed else "failed", entry.command or "check"
            yield Span("the check", kind, entry.time - entry.seconds, entry.seconds, label, step)
        if not isinstance(entry, Turn):
            continue
        step += entry.is_step and not log.path
        if request := entry.request:
            seconds = max(entry.reply.time - request.time, 0.0)
            yield Span(lane, "model", request.time, seconds, request.model, step)
        for made in entry.calls:
            if event := made.started or made.finished:
                kind = "tool" if made.finished and made.finished.state == "ok" else "failed"
                label = call_line(made.call.name, made.call.arguments)
                yield Span(made.call.name, kind, event.time, made.seconds, label, step)
            if made.child:
                yield from _spans(made.child, step)


def timeline(spans: list[Span]) -> Markup:
    if not spans:
        return tag("p.muted", "Nothing ran.")
    whole = working_time(spans) or 0.001
    unit = next((unit for unit in (3_600, 60) if whole >= 3 * unit), 1)
    times = [tick * unit for tick in ticks(whole / unit, 6, 0.001) if tick * unit <= whole]
    grid = [tag("line.grid", x1=share(time, whole), x2=share(time, whole), y2="100%") for time in times]
    rows = [
        (
            tag("div.lane", one_line(name, 64), title=name),
            tag("svg.bars", grid, (_bar(span, whole) for span in lane)),
            tag("div.total", f"{duration(sum(span.seconds for span in lane))} ({len(lane):,})"),
        )
        for name, lane in _lanes(spans)
    ]
    labels = (tag("text.below", duration(t) if t else "0", x=share(t, whole), y=15) for t in times)
    keys = {"model": "request", "tool": "call", "failed": "failed or cut"}
    legend = [tag("span", tag(f"b.{kind}", "■"), text) for kind, text in keys.items()]
    return tag(
        "div.card",
        tag("div.timeline", rows, tag("div"), tag("svg.bars", labels)),
        tag("div.legend", legend, tag("span.muted", "Pauses are cut out.")),
    )


def _lanes(spans: list[Span]) -> list[tuple[str, list[Span]]]:
    grouped = defaultdict[str, list[Span]](list)
    for span in spans:
        grouped[span.lane].append(span)
    lanes = sorted(
        grouped.items(), key=lambda at: (at[0] not in _MODEL_LANES, -sum(s.seconds for s in at[1]))
    )
    rest = [span for _, lane in lanes[MOST_LANES:] for span in lane]
    return lanes[:MOST_LANES] + ([("other tools", rest)] if rest else [])


def _bar(span: Span, whole: float) -> Markup:
    title = tag("title", f"Step {span.step:,}: {one_line(span.label)} ({duration(span.seconds)})")
    x, width = share(span.start, whole), share(max(span.seconds, whole / 600), whole)
    return tag(f"rect.bar.{span.kind}", title, x=x, y=4, width=width, height=14, rx=1.5, data_step=span.step)
