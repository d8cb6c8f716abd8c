"""The window that the server really honours, and what can never fit it."""

from tenuto.context.boundaries import task_index
from tenuto.core.errors import ModelError
from tenuto.core.events import WarningRaised
from tenuto.loop.budget.sizing import Plan
from tenuto.loop.runtime import ActiveRun
from tenuto.util.errors import SettingsError

SMALLEST_GUESS = 2_048
SMALL_STEPS = 3
"""After so many overflows in a row the window is far off, and each further one halves it."""


def learn_window(run: ActiveRun, plan: Plan, error: ModelError, times: int = 1) -> bool:
    """Lower the window after an overflow. True if the window that the provider named explains it.

    `times` counts the overflows of this request.
    """
    route = plan.route
    if error.window and error.window < min(route.window, plan.tokens + plan.output):
        route.window = error.window
        return True
    # Our estimate was low, or no window was named. Either way, this request is a bound on it.
    bound = max(plan.tokens // (2 if times > SMALL_STEPS else 1), 2 * fixed_tokens(run), SMALLEST_GUESS)
    route.window = min(error.window or bound, bound, int(route.window * 0.9))
    return False


def fixed_tokens(run: ActiveRun) -> int:
    task = task_index(run.state)
    return run.gauge.fixed() + run.gauge.span(task, task + 1)


def require_fit(run: ActiveRun, notice: int = 0) -> None:
    route, needed = run.route, fixed_tokens(run) + notice
    if needed > route.room:
        raise SettingsError(
            f"The prompt, instructions and tools take about {needed:,} tokens, but the context window of "
            f"{route.model.name} is {route.window:,}, of which {route.output:,} are kept for the reply. "
            "Shorten them, or use a larger context window."
        )


def warn_of_truncation(run: ActiveRun) -> None:
    if run.gauge.stuck_at and not run.warned_of_truncation:
        run.warned_of_truncation = True
        text = (
            f"The server's count stays near {run.gauge.stuck_at:,} tokens while the history grows, so it may "
            "be dropping the rest. Raise its window, or name the real one with --context-window."
        )
        run.record(WarningRaised(text))
