"""What the loop asks of a guard."""

from dataclasses import dataclass
from typing import Literal, Protocol, get_args

from tenuto.core.result import StopReason
from tenuto.core.state import State
from tenuto.util.errors import SettingsError
from tenuto.util.validate import require_choice

Action = Literal["notice", "nudge", "stop"]
_REASONS = tuple(reason for reason in get_args(StopReason) if reason != "waiting")


@dataclass(frozen=True, slots=True)
class Decision:
    action: Action
    """A `notice` goes with one request, a `nudge` is stored, and a `stop` leads to the closing answer."""
    text: str
    reason: StopReason = "stalled"
    """The stop reason, for a stop."""
    strike: bool = False
    """For the stall guard's nudge: if the agent repeats itself again, the run stops."""

    def __post_init__(self) -> None:
        # A journal that held any other value couldn't be read back.
        require_choice("action of a Decision", self.action, get_args(Action))
        require_choice("reason of a Decision", self.reason, _REASONS)
        text: object = self.text
        if not isinstance(text, str):
            raise SettingsError(f"The text of a Decision must be a str, not {text!r:.80}.")


class Guard(Protocol):
    """A pure rule, checked before each iteration. It touches nothing, so it can be replayed."""

    def check(self, state: State, now: float) -> Decision | None:
        """`now` is the seconds since the run started or resumed. Return `None` to carry on."""
