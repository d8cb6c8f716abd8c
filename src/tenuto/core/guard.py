"""What the loop asks of a guard."""

from dataclasses import dataclass
from typing import Literal, Protocol

from tenuto.core.result import StopReason
from tenuto.core.state import State


@dataclass(frozen=True, slots=True)
class Decision:
    action: Literal["notice", "nudge", "stop"]
    """A `notice` rides on one request, a `nudge` is stored, and a `stop` leads to the closing answer."""
    text: str
    reason: StopReason = "stalled"
    """The stop reason, for a stop."""
    strike: bool = False
    """For a nudge: the stall guard stops the run at its next groove."""


class Guard(Protocol):
    """A pure rule, checked before each iteration. It touches nothing, so it can be replayed."""

    def check(self, state: State, now: float) -> Decision | None:
        """`now` is the seconds since the run started or resumed. Return `None` to carry on."""
