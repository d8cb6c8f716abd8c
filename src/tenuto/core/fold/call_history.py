"""The recent calls and their results, which is all that the stall guard remembers."""

from collections import deque
from hashlib import blake2b

import msgspec

from tenuto.core.fold.batch import FinishedCalls
from tenuto.core.messages import ToolCall
from tenuto.util.patterns import lazy_pattern

REMEMBERED_CALLS = 64
STRIKE_EXPIRES_AFTER = 20

REPETITION_GUARDS = ("stall", "repetition")
"""A strike is a nudge that one of these gave for repetition. The next repetition stops the run."""
_ENDS = 50_000
_canonical = msgspec.json.Encoder(order="sorted").encode
_TIMES = lazy_pattern(
    r"[0-9](?=[\d.]{0,24}+(?:[-:]| ?[hmnsuµ])|\d{9})"  # A quick test, which most numbers fail.
    r"(?:\d{3}-\d\d-\d\d[T ]\d\d:\d\d(?::\d\d(?:[.,]\d+)?)?"  # 2026-01-31 12:00:00.123
    r"|\d?:\d\d:\d\d(?:[.,]\d+)?"  # 12:00:00
    r"|(?<=\b1)[6-9]\d{8}(?:\d{3}){0,3}(?:\.\d+)?\b"  # Unix time
    r"|(?<![\w.]\d)\d{0,8}(?:\.\d+)?(?:[hm]\d{1,2}(?:\.\d+)?){0,2} ?"  # 1m3.5s, 12 ms
    r"(?:[nuµm]?s|(?:milli|micro)?sec(?:ond)?s?|min(?:ute)?s?)\b)"
)


class PastCall(msgspec.Struct, frozen=True):
    key: bytes
    """The call's name and canonical arguments."""
    digest: str
    name: str
    is_error: bool
    chars: int
    seen: bool
    """The same call gave the same result among the remembered calls."""


def call_key(call: ToolCall) -> bytes:
    return blake2b(_canonical((call.name, call.arguments)), digest_size=12).digest()


def result_digest(text: str, *attachments: bytes) -> str:
    """Equal for results that differ only in timestamps and durations."""
    # Times are looked for near the ends only, so that a huge result can't hold the run up.
    ends, middle = text[:_ENDS] + text[_ENDS:][-_ENDS:], text[_ENDS:-_ENDS]
    digest = blake2b((_TIMES.sub("0", ends) + middle).encode(errors="replace"), digest_size=8)
    for attachment in attachments:
        digest.update(attachment)
    return digest.hexdigest()


class CallHistory:
    def __init__(self) -> None:
        self.since_strike: deque[PastCall] = deque(maxlen=REMEMBERED_CALLS)
        self.strike = False
        self.warned = False
        """A nudge without a strike was given since the last strike or the user's last message."""
        self._new_in_a_row = 0
        self._outcomes: deque[tuple[bytes, str]] = deque(maxlen=REMEMBERED_CALLS)

    def add(self, finished: FinishedCalls) -> None:
        for call, end in finished:
            if end.digest is not None:
                key = call_key(call)
                seen = (key, end.digest) in self._outcomes
                self._outcomes.append((key, end.digest))
                past = PastCall(key, end.digest, call.name, end.state != "ok", len(end.content), seen)
                self.since_strike.append(past)
                self._new_in_a_row = 0 if seen else self._new_in_a_row + 1
                self.strike &= self._new_in_a_row < STRIKE_EXPIRES_AFTER

    def nudged(self, guard: str, strike: bool) -> None:
        if guard in REPETITION_GUARDS:
            self.warned = not strike
            if strike:
                self.strike, self._new_in_a_row = True, 0
                self.since_strike.clear()
