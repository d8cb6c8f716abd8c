"""Text that repeats within one reply. The reply is aborted: first with a nudge, then with a stop.

A run of one word or mark is left alone, since rules, padding and test data look like that.
"""

from tenuto.core.guard import Decision
from tenuto.core.state import State

SPANS = (2_000, 8_000)
"""The end of the text repeats if one of these lengths of it is a single passage, over and over."""
TIMES = 4
NUDGE = "Your last reply repeated the same text over and over, and was dropped. Say it once, or call a tool."


def repeats(text: str) -> bool:
    for span in SPANS:
        if len(text) < span:
            break
        tail = text[-span:]
        period = tail.find(tail[: span // 2], 1)
        if 0 < period <= span // TIMES and tail[period:] == tail[:-period] and _is_prose(tail[: period * 3]):
            return True
    return False


def _is_prose(text: str) -> bool:
    words = {word for word in text.split()[1:-1] if any(map(str.isalpha, word))}
    return len(words) > 1 or len({char for char in text if char.isalpha() and char > "\u2e7f"}) > 3


def on_repetition(state: State) -> Decision:
    if state.run.call_history.strike:
        return Decision("stop", "The model kept repeating itself.", "stalled")
    return Decision("nudge", NUDGE, strike=True)
