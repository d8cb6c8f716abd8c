"""Masking: old results become pointers to their saved text, many at a time.

An old result is paid for again, at the cache's price, in every request. Masking ends that, but all that
follows it must be cached anew. So we mask once the old results have cost as much as that would.
"""

from collections import deque

from tenuto.context.tokens import TokenMeter
from tenuto.core.events import ContextRewritten
from tenuto.core.messages import AssistantMessage, ToolResult
from tenuto.core.state import State
from tenuto.core.tool import saved_path

WHOLE_RESULTS = 10
NEVER_MASKED = ("read_skill",)
"""These tools give instructions, which the model must go on following."""
CACHE_READ = 0.1
CACHE_WRITE = 1.25
POINTER_TOKENS = 40
LEAST_SAVING = 2_000
"""Below this many tokens, the model's view of its work is worth more than the saving."""


class Masker:
    """Adds up what the old results of one history have cost, and says when to mask them."""

    def __init__(self, state: State, meter: TokenMeter) -> None:
        self._state, self._meter = state, meter
        self._restart()

    def _restart(self) -> None:
        self._epoch = self._state.history.epoch
        self._seen = 0
        self._newest: deque[int] = deque()
        self._old: list[int] = []
        self._saving = 0
        self._paid = 0.0

    def due(self, needed: int = 0) -> ContextRewritten | None:
        """A mask that pays for itself, or one that frees the `needed` tokens."""
        self._update()
        if not self._old:
            return None
        recached = self._meter.span(self._old[0]) - self._saving
        pays = self._saving >= LEAST_SAVING and self._paid >= recached * (CACHE_WRITE - CACHE_READ)
        if not pays and not 0 < needed <= self._saving:
            return None
        results = [self._state.messages[index] for index in self._old]
        pointers = {r.call_id: _pointer(r) for r in results if isinstance(r, ToolResult)}
        before = self._meter.fixed() + self._meter.span(0)
        return ContextRewritten("mask", before, before - self._saving, results=pointers)

    def _update(self) -> None:
        messages = self._state.messages
        if self._state.history.epoch != self._epoch:
            self._restart()
        for index in range(self._seen, len(messages)):
            if isinstance(message := messages[index], ToolResult) and message.name not in NEVER_MASKED:
                self._newest.append(index)
            elif isinstance(message, AssistantMessage):
                # Only now has the model seen every result before this reply.
                self._age_results()
                self._paid += self._saving * CACHE_READ
        self._seen = len(messages)

    def _age_results(self) -> None:
        while len(self._newest) > WHOLE_RESULTS:
            index = self._newest.popleft()
            saving = self._meter.span(index, index + 1) - self._meter.scaled(POINTER_TOKENS)
            if saving > POINTER_TOKENS:
                self._old.append(index)
                self._saving += saving


def _pointer(result: ToolResult) -> str:
    images = ", without its images" if result.images else ""
    return f"[Old result, moved to {saved_path(result.call_id)}{images}]"
