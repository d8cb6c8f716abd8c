"""Trimming: the oldest whole steps go. It needs no model, and always leaves a request that fits."""

from msgspec.structs import replace

from tenuto.context.clip import clip
from tenuto.context.cuts import newest_step, size_after, tail_start, users_words
from tenuto.context.estimate import MESSAGE_TOKENS, Gauge, notice_tokens
from tenuto.core.events import ContextRewritten
from tenuto.core.messages import AssistantMessage, ToolResult
from tenuto.core.state import State
from tenuto.core.text import as_notice
from tenuto.core.tool import HISTORY, saved_path

TARGET = 0.6
"""The share of the limit that is left, so that the next trim, and the lost cache, are many steps away."""
SUMMARY_SHARE = 0.3
TRIMMED = f"Older steps were dropped to make room. They are in {HISTORY}."


def trim(state: State, gauge: Gauge, limit: int) -> ContextRewritten:
    """A rewrite to at most `limit` tokens, provided that the fixed prompt and the task are within it."""
    messages, end = state.messages, len(state.messages)
    words = users_words(state, gauge, limit)
    taken = gauge.fixed() + sum(gauge.span(index, index + 1) for index in words)
    summary = state.summary.removesuffix(TRIMMED).strip()
    summary, _ = clip(summary, int((limit - taken) * SUMMARY_SHARE / gauge.scaled(100) * 100), HISTORY)
    note = f"{summary}\n\n{TRIMMED}".strip()
    taken += gauge.scaled(notice_tokens(as_notice(note)))
    before = gauge.fixed() + gauge.span(0)

    def cut_at(cut: int, note: str = note, results: dict[str, str] | None = None) -> ContextRewritten:
        keep = tuple(index for index in words if index < cut)
        event = ContextRewritten("trim", before, 0, cut, keep, note, results or {})
        return replace(event, tokens_after=size_after(state, gauge, event))

    newest = newest_step(messages)
    oldest = next((i for i, message in enumerate(messages) if isinstance(message, AssistantMessage)), 0)
    cut = min(max(tail_start(messages, gauge, int(limit * TARGET) - taken, end), oldest), newest)
    for attempt in (
        lambda: cut_at(cut),
        lambda: cut_at(newest, results=_clipped_further(state, gauge, newest, limit - taken)),
        lambda: cut_at(tail_start(messages, gauge, limit - taken, end)),
    ):
        if (event := attempt()).tokens_after <= limit:  # type: ignore[no-untyped-call]
            return event
    return cut_at(end, note="")


def _clipped_further(state: State, gauge: Gauge, start: int, tokens: int) -> dict[str, str]:
    """The results from `start` on, cut down so that the whole step takes `tokens`."""
    results = []
    for index, message in enumerate(state.messages[start:], start):
        if isinstance(message, ToolResult):
            results.append(message)
        else:
            tokens -= gauge.span(index, index + 1)
    each = int(tokens * 90 / gauge.scaled(100) / max(len(results), 1)) - MESSAGE_TOKENS
    return {r.call_id: clip(r.content, each, saved_path(r.call_id))[0] for r in results}
