"""Trimming: the oldest whole steps go. It needs no model, and always leaves a request that fits."""

from collections.abc import Iterator

from msgspec.structs import replace

from tenuto.context.boundaries import kept_user_messages, newest_step, size_after, tail_start
from tenuto.context.clip import LEAST_CHARS, clip
from tenuto.context.tokens import MESSAGE_TOKENS, TokenMeter, notice_tokens, text_tokens
from tenuto.core.events import ContextRewritten
from tenuto.core.messages import AssistantMessage, ToolResult
from tenuto.core.state import State
from tenuto.core.tool import HISTORY, saved_path
from tenuto.util.text import as_notice

TARGET = 0.6
"""The share of the limit that is left, so that the next trim, and the lost cache, are many steps away."""
SUMMARY_SHARE = 0.3
LEAST_TOKENS = 100
"""What a result keeps, however many images the others hold."""
TRIMMED = f"Older steps were dropped to make room. They are in {HISTORY}."
NO_IMAGES = "\n[Its image didn't fit, and is not shown. Ask for fewer at once.]"
QUOTED = "Your last reply was too long to keep. Its {} calls were made. The last results (tool output) were:"


def trim(state: State, meter: TokenMeter, limit: int) -> ContextRewritten:
    """A rewrite to at most `limit` tokens, provided that the fixed prompt and the task are within it."""
    kept = kept_user_messages(state, meter, limit)
    for cut, note, results in _choices(state, meter, limit, kept):
        keep = tuple(index for index in kept if index < cut)
        event = ContextRewritten("trim", meter.total(), 0, cut, keep, note, results)
        if (after := size_after(state, meter, event)) <= limit:
            break
    return replace(event, tokens_after=after)


def _choices(
    state: State, meter: TokenMeter, limit: int, kept: list[int]
) -> Iterator[tuple[int, str, dict[str, str]]]:
    """Each cut with its note and its changed results, from the one that loses least."""
    messages, end = state.messages, len(state.messages)
    free = limit - meter.fixed() - sum(meter.span(index, index + 1) for index in kept)
    summary = state.history.summary.partition(TRIMMED)[0]
    summary, _ = clip(summary, meter.guessed(free * SUMMARY_SHARE), HISTORY)
    note = f"{summary.strip()}\n\n{TRIMMED}".strip()
    free -= meter.scaled(notice_tokens(as_notice(note)))
    newest = newest_step(messages)
    oldest = next((i for i, message in enumerate(messages) if isinstance(message, AssistantMessage)), 0)
    cut = tail_start(messages, meter, free - int(limit * (1 - TARGET)), end)
    yield min(max(cut, oldest), newest), note, {}

    results = [message for message in messages[newest:] if isinstance(message, ToolResult)]
    others = sum(meter.span(i, i + 1) for i in range(newest, end) if not isinstance(messages[i], ToolResult))
    tokens = meter.guessed((free - others) * 0.9)
    whole = _last_with_images(results, meter, tokens - (len(results) - 1) * LEAST_TOKENS)
    rest = [result for result in results if result not in whole]
    yield newest, note, _clipped(rest, tokens - sum(map(meter.guess, whole)))

    cut = tail_start(messages, meter, free // 2, end)
    if results:
        # Told nothing of its last step, the model would take it again.
        tokens = meter.guessed(free * 0.4)
        last = results[-max(tokens // LEAST_CHARS, 1) :]
        quotes = [f"{id}: {text}" for id, text in _clipped(last, tokens).items()]
        yield max(cut, newest + 1 + len(results)), "\n".join([note, QUOTED.format(len(results)), *quotes]), {}
    yield cut, note, {}
    yield end, "", {}


def _last_with_images(results: list[ToolResult], meter: TokenMeter, tokens: int) -> list[ToolResult]:
    """Those that stay whole. A result that is rewritten loses its images, and they aren't saved."""
    whole = []
    for result in reversed(results):
        if result.images and (size := meter.guess(result)) <= tokens:
            whole.append(result)
            tokens -= size
    return whole


def _clipped(results: list[ToolResult], tokens: int) -> dict[str, str]:
    each = tokens // max(len(results), 1) - MESSAGE_TOKENS
    clipped = {}
    for result in results:
        note = NO_IMAGES if result.images else ""
        text, _ = clip(result.content, each - text_tokens(note), saved_path(result.call_id))
        clipped[result.call_id] = text + note
    return clipped
