"""What the runtime did besides asking the model, in the words and colours of the report."""

from dataclasses import dataclass

from tenuto.core import events as ev
from tenuto.report.steps import FailedRequest
from tenuto.report.verification import judgement_of
from tenuto.session.figures import duration

_REWRITES = {
    "mask": "Old results masked",
    "summary": "Context summarised",
    "trim": "Context trimmed",
    "reasoning": "Reasoning dropped",
}
_NOTICES = {
    "continue": "Told to go on",
    "subagent": "Sub-agent's report",
    "check": "Answer sent back",
    "undo": "Changes undone",
    "info": "Told",
    "reminder": "Reminded",
}
_RESTORED = {
    "undo": "Undo",
    "redo": "Redo",
    "attempt": "Attempt rolled back",
    "protect": "Protected files put back",
    "review": "Reviewer's changes put back",
}
CHARTED = {
    "nudge": ("▲", "nudge"),
    "stop": ("■", "stop"),
    "rewrite": ("◆", "context rewritten"),
    "retry": ("●", "retry"),
    "person": ("▼", "user's message or resume"),
}
"""The kinds that the charts show, each with its sign and its legend."""


@dataclass(frozen=True, slots=True)
class Note:
    kind: str
    label: str
    text: str = ""


def note_of(entry: object) -> Note | None:
    match entry:
        case ev.RunStarted():
            return Note("person", "Task" if entry.agent else "Prompt", entry.prompt.content)
        case ev.SteeringDelivered():
            return Note("person", "Steering", entry.text)
        case ev.RunResumed():
            return Note("person", "Resumed", entry.model)
        case ev.GuardNudged():
            return Note("nudge", f"Nudged by the {entry.guard} guard", entry.text)
        case ev.GuardStopped():
            return Note("stop", f"Stopped by the {entry.guard} guard", entry.text)
        case ev.NoticeAdded():
            return Note("nudge" if entry.cause == "check" else "note", _NOTICES[entry.cause], entry.text)
        case ev.ContextRewritten():
            sizes = f"{entry.tokens_before:,} to {entry.tokens_after:,} tokens"
            return Note("rewrite", _REWRITES[entry.kind], f"{sizes}\n\n{entry.note}".strip())
        case ev.RetryScheduled():
            return Note("retry", f"Retry {entry.attempt} after {duration(entry.seconds)}", entry.error)
        case ev.ModelSwitched():
            return Note("retry", "Model switched", f"{entry.model}: {entry.error}")
        case FailedRequest(failed=failed):
            return Note("note", "No reply", f"{failed.error}\n\n{failed.kept_text}".strip())
        case ev.WarningRaised():
            return Note("note", "Warning", entry.text)
        case ev.ApprovalRequested():
            return Note("note", "Approval asked", f"{entry.name}: {entry.reason}")
        case ev.ApprovalAnswered():
            return Note("note", "Approved" if entry.approved else "Not approved", entry.call_id)
        case ev.SetupChanged():
            names = ", ".join(tool.name for tool in entry.tools) or "none"
            return Note("note", "Instructions", f"{entry.system}\n\nTools: {names}".strip())
        case ev.CheckFinished() | ev.ReviewFinished():
            judged = judgement_of(entry)
            return Note(
                "note", f"{judged.kind} {judged.outcome}", f"{judged.subject}\n\n{judged.text}".strip()
            )
        case ev.AttemptStarted():
            return Note("rewrite", f"Attempt {entry.number}", entry.note)
        case ev.FilesRestored():
            return Note("note", _RESTORED[entry.cause], "\n".join(entry.paths))
        case ev.WorktreeOpened(ready=True):
            return Note("note", "Worktree", f"{entry.branch}, in {entry.path}")
        case ev.WaitStarted():
            return Note("note", f"Waiting: {entry.kind}", entry.preview)
        case ev.ResultSupplied():
            return Note("person", "Result supplied", entry.call_id)
        case ev.PromptRefused():
            return Note("stop", "Prompt refused", entry.text)
        case ev.RunFinished():
            return Note("note", f"Ended: {entry.stop_reason}", entry.error or "")
    return None
