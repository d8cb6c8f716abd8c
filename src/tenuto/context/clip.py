"""Clipping: a long result keeps its head and tail, and says where the rest is."""

from tenuto.context.tokens import text_tokens
from tenuto.core.limits import RESULT_CHARS

LEAST_CHARS = 160


def clip(text: str, tokens: int, saved_at: str, unseen: int = 0) -> tuple[str, int]:
    """The text within `tokens` and RESULT_CHARS, and how many characters that leaves out.

    `unseen` characters are already missing from its middle.
    """
    fits = len(text) <= max(tokens // 3, LEAST_CHARS) or text_tokens(text[: RESULT_CHARS + 1]) <= tokens
    if fits and len(text) <= RESULT_CHARS and not unseen:
        return text, 0
    chars = min(len(text) + 100 if unseen else len(text), RESULT_CHARS)
    while True:
        clipped, left_out = _head_and_tail(text, chars, saved_at, unseen)
        size = text_tokens(clipped)
        if size <= tokens or chars <= LEAST_CHARS:
            return clipped, left_out
        chars = max(int(chars * min(tokens / size, 0.95)), LEAST_CHARS)


def _head_and_tail(text: str, chars: int, saved_at: str, unseen: int) -> tuple[str, int]:
    marker = "\n[… {:,} characters left out. The whole text is in {} …]\n"
    half = min(max(chars - len(marker.format(len(text) + unseen, saved_at)), 2), len(text)) // 2
    left_out = len(text) + unseen - 2 * half
    return text[:half] + marker.format(left_out, saved_at) + text[len(text) - half :], left_out
