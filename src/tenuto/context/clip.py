"""Clipping: a long result keeps its head and tail, and says where the rest is."""

from tenuto.core.limits import RESULT_CHARS
from tenuto.context.estimate import text_tokens

LEAST_CHARS = 240


def clip(text: str, tokens: int, saved_at: str) -> tuple[str, int]:
    """The text within `tokens` and RESULT_CHARS, and how many characters that left out."""
    if len(text) <= LEAST_CHARS or (len(text) <= RESULT_CHARS and text_tokens(text) <= tokens):
        return text, 0
    chars = min(len(text) - 1, RESULT_CHARS)
    while True:
        clipped, left_out = _head_and_tail(text, chars, saved_at)
        size = text_tokens(clipped)
        if size <= tokens or chars <= LEAST_CHARS:
            return clipped, left_out
        chars = max(int(chars * min(tokens / size, 0.95)), LEAST_CHARS)


def _head_and_tail(text: str, chars: int, saved_at: str) -> tuple[str, int]:
    marker = "\n[… {:,} characters left out. The whole text is in {} …]\n"
    half = max(chars - len(marker.format(len(text), saved_at)), 2) // 2
    left_out = len(text) - 2 * half
    return text[:half] + marker.format(left_out, saved_at) + text[-half:], left_out
