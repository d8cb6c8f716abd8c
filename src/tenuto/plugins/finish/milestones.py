"""Counting how often the current attempt has been refused."""

from tenuto.core import events as ev
from tenuto.core.fold.run_state import RunState

REFUSALS = 3


def since_fresh_start(run: RunState) -> list[ev.Event]:
    """The attempt's milestones. A user who resumes a run that had failed its checks gives it new tries."""
    for at in reversed(range(len(run.milestones))):
        match run.milestones[at]:
            case ev.AttemptStarted() | ev.RunFinished(stop_reason="check_failed"):
                return run.milestones[at + 1 :]
    return list(run.milestones)
