"""How the last run's work was judged, in the words that the reports share."""

from collections.abc import Sequence
from dataclasses import dataclass

from tenuto.core import events as ev
from tenuto.core.fold.run_state import RunState
from tenuto.workspace.checkpoints.diff import Diff, diff_of
from tenuto.workspace.checkpoints.git import CheckpointError


@dataclass(frozen=True, slots=True)
class Judgement:
    """One check or review."""

    attempt: int
    kind: str
    passed: bool
    outcome: str
    subject: str
    """The check's command, or the reviewer's model."""
    text: str


def judgement_of(event: ev.CheckFinished | ev.ReviewFinished, attempt: int = 1) -> Judgement:
    if isinstance(event, ev.ReviewFinished):
        outcome = "passed" if event.passed else "failed" if event.has_verdict else "gave no verdict"
        return Judgement(attempt, "Review", event.passed, outcome, event.model, event.findings)
    failure = (
        "timed out" if event.timed_out else f"failed with status {event.status}" if event.status else "failed"
    )
    outcome = ("passed" if event.passed else failure) + " in the sandbox" * event.sandboxed
    return Judgement(attempt, "Check", event.passed, outcome, event.command or "", event.output)


def judgements(run: RunState) -> list[Judgement]:
    found, attempt = [], 1
    for event in run.milestones:
        if isinstance(event, ev.AttemptStarted):
            attempt = event.number
        elif isinstance(event, ev.CheckFinished | ev.ReviewFinished):
            found.append(judgement_of(event, attempt))
    return found


def is_verified(run: RunState) -> bool:
    return run.verified and run.finished is not None and run.finished.stop_reason == "completed"


def headline(run: RunState) -> str:
    judged = judgements(run)
    if is_verified(run):
        kinds = dict.fromkeys(each.kind.lower() for each in judged if each.passed)
        attempt = f", in attempt {run.attempt}" if run.attempt > 1 else ""
        return f"Verified: the {' and the '.join(kinds)} passed{attempt}."
    if not judged:
        return "Not verified: no check or review ran."
    if judged[-1].passed and not (run.finished and run.finished.stop_reason == "completed"):
        return f"Not verified: the last {judged[-1].kind.lower()} passed, but the run has not completed."
    if judged[-1].passed:
        return "Not verified: the last pass was not on the final state."
    return f"Not verified: the last {judged[-1].kind.lower()} {judged[-1].outcome}."


def protected_files_put_back(run: RunState) -> list[str]:
    events = (e for e in run.milestones if isinstance(e, ev.FilesRestored) and e.cause == "protect")
    return sorted({path for event in events for path in event.paths})


def diff_if_stored(conversation: str, events: Sequence[ev.Event]) -> Diff:
    """A report is still worth having on a machine that lacks the checkpoints."""
    try:
        return diff_of(conversation, events)
    except CheckpointError as error:
        return Diff(missing=[f"There is no diff. {error}"])
