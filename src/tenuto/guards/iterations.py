"""The iteration limit. Notices come from half-way, so that the model can finish in time."""

from tenuto.core.guard import Decision
from tenuto.core.state import State
from tenuto.guards.notices import budget_notice

LONGEST_COUNTDOWN = 100
"""A longer run gets its notices as far from the end as a run of this length does."""


class IterationGuard:
    def check(self, state: State, now: float) -> Decision | None:
        limit = state.budget.iterations
        if limit is None:
            return None
        left = limit - state.iterations
        if left <= 0:
            return Decision("stop", f"The iteration limit of {limit} was reached.", "iteration_limited")
        countdown = min(limit, LONGEST_COUNTDOWN)
        return budget_notice(f"{left} iterations left, this one included.", countdown - left + 1, countdown)
