"""The first time that the agent repeats itself, it is told to change approach. The second time, it stops.

Repeating means few distinct calls, or the same cycle of calls with the same results. Stopping a good run is
the costly error, so a stop also needs a lack of new results. Weaker signs only ever get a nudge.
"""

from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from itertools import islice

from tenuto.core.fold.call_history import PastCall
from tenuto.core.guard import Decision
from tenuto.core.state import State

WINDOW = 10
DISTINCT_SHARE = 0.4
IN_A_ROW = 5
LONGEST_CYCLE = 12
CYCLES = 3
SEEN_BEFORE = 5
SAME_ERROR = 5
NEAR_EMPTY_CHARS = 60

_ADVICE = "Stop, sum up what you know, and then either answer or change your approach."
_REPEATING = Decision("nudge", f"You are repeating the same tool calls. {_ADVICE}", strike=True)
_STOP = Decision("stop", "The same tool calls were repeated, with nothing new, after a nudge.", "stalled")
_POLLING = "You are making the same few calls many times. If you are waiting for something, check less often."
_REVISITING = f"Many of your recent calls gave results that you already had. {_ADVICE}"
_FAILING = f"You keep getting the same error. {_ADVICE}"


@dataclass(frozen=True, slots=True, kw_only=True)
class StallGuard:
    strict: bool = False
    """Judge by the share of distinct calls alone, whatever they return."""
    exempt: Collection[str] = ()
    """The names of tools whose calls don't count."""

    def check(self, state: State, now: float) -> Decision | None:
        history = state.run.call_history
        exempt = [self.exempt] if isinstance(self.exempt, str) else self.exempt
        newest_first = (
            c for c in reversed(history.since_strike) if c.name != "wait" and c.name not in exempt
        )
        recent = list(islice(newest_first, WINDOW))[::-1]
        few_calls = len(recent) == WINDOW and len({call.key for call in recent}) < WINDOW * DISTINCT_SHARE
        # A cycle ends in a result that was seen before, so older calls seldom need a look.
        cycles = bool(recent) and recent[-1].seen and _cycles([*reversed(list(newest_first)), *recent])
        no_progress = (few_calls and not _has_new_result(recent)) or cycles
        if few_calls if self.strict else no_progress:
            return _STOP if history.strike else _REPEATING
        if self.strict or history.warned or history.strike:
            return None
        sign = _POLLING if few_calls else _weak_sign(recent)
        return Decision("nudge", sign) if sign else None


def _has_new_result(recent: list[PastCall]) -> bool:
    """A call gave a result that it hadn't given before, or one of the latest calls is new."""
    keys = [call.key for call in recent]
    return any(
        not call.seen and (call.key in keys[:index] or index >= WINDOW // 2)
        for index, call in enumerate(recent)
    )


def _cycles(calls: list[PastCall]) -> bool:
    outcomes = [(call.key, call.digest) for call in calls]
    for period in range(1, LONGEST_CYCLE + 1):
        times = IN_A_ROW if period == 1 else CYCLES
        if outcomes[-period * times :] == outcomes[-period:] * times:
            return True
    return False


def _weak_sign(recent: list[PastCall]) -> str | None:
    if len(recent) == WINDOW and sum(c.seen and c.chars >= NEAR_EMPTY_CHARS for c in recent) >= SEEN_BEFORE:
        return _REVISITING
    errors = [call for call in recent if call.is_error]
    for digest, count in Counter(call.digest for call in errors).items() if len(errors) >= SAME_ERROR else ():
        if count >= SAME_ERROR and len({call.key for call in errors if call.digest == digest}) > 1:
            return _FAILING
    return None
