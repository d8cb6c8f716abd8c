"""What the runtime did besides asking the model, in the words and colours of the report."""

from dataclasses import dataclass

from tenuto.core import events as ev
from tenuto.report.steps import Attempt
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
class Mark:
    kind: str
    label: str
    text: str = ""


def mark_of(entry: object) -> Mark | None:
    match entry:
        case ev.RunStarted():
            return Mark("person", "Task" if entry.agent else "Prompt", entry.prompt.content)
        case ev.SteeringDelivered():
            return Mark("person", "Steering", entry.text)
        case ev.RunResumed():
            return Mark("person", "Resumed", entry.model)
        case ev.GuardNudged():
            return Mark("nudge", f"Nudged by the {entry.guard} guard", entry.text)
        case ev.GuardStopped():
            return Mark("stop", f"Stopped by the {entry.guard} guard", entry.text)
        case ev.NoticeAdded():
            return Mark("nudge" if entry.cause == "check" else "note", _NOTICES[entry.cause], entry.text)
        case ev.ContextRewritten():
            sizes = f"{entry.tokens_before:,} to {entry.tokens_after:,} tokens"
            return Mark("rewrite", _REWRITES[entry.kind], f"{sizes}\n\n{entry.note}".strip())
        case ev.RetryScheduled():
            return Mark("retry", f"Retry {entry.attempt} after {duration(entry.seconds)}", entry.error)
        case ev.ModelSwitched():
            return Mark("retry", "Model switched", f"{entry.model}: {entry.error}")
        case Attempt(failed=failed):
            return Mark("note", "No reply", f"{failed.error}\n\n{failed.kept_text}".strip())
        case ev.WarningRaised():
            return Mark("note", "Warning", entry.text)
        case ev.ApprovalRequested():
            return Mark("note", "Approval asked", f"{entry.name}: {entry.reason}")
        case ev.ApprovalAnswered():
            return Mark("note", "Approved" if entry.approved else "Not approved", entry.call_id)
        case ev.SetupChanged():
            names = ", ".join(tool.name for tool in entry.tools) or "none"
            return Mark("note", "Instructions", f"{entry.system}\n\nTools: {names}".strip())
        case ev.RunFinished():
            return Mark("note", f"Ended: {entry.stop_reason}", entry.error or "")
    return None
