"""The window that the server really honours, and what can never fit it."""

from tenuto.core.errors import ModelError
from tenuto.loop.budget.sizing import Plan
from tenuto.loop.route import ModelRoute
from tenuto.util.errors import SettingsError

SMALLEST_GUESS = 2_048
SMALL_STEPS = 3
"""After so many overflows in a row the window is far off, and each further one halves it."""


def learn_window(plan: Plan, error: ModelError, fixed: int, times: int = 1) -> bool:
    """Lower the window after an overflow. True if the window that the provider named explains it.

    `fixed` is the part of a request that can't shrink, and `times` counts the overflows of this request.
    """
    route = plan.route
    if error.window and error.window < min(route.window, plan.tokens + plan.output):
        route.window = error.window
        return True
    # Our estimate was low, or no window was named. Either way, this request is a bound on it.
    bound = max(plan.tokens // (2 if times > SMALL_STEPS else 1), 2 * fixed, SMALLEST_GUESS)
    route.window = min(error.window or bound, bound, int(route.window * 0.9))
    return False


def require_fit(route: ModelRoute, needed: int) -> None:
    if needed > route.input_limit:
        raise SettingsError(
            f"The prompt, instructions and tools take about {needed:,} tokens, but the context window of "
            f"{route.model.name} is {route.window:,}, of which {route.output:,} are kept for the reply. "
            "Shorten them, or use a larger context window."
        )
