"""A run's end, as an event, as a Result, and as a sub-agent's report."""

import logging
from dataclasses import dataclass

from tenuto.core.errors import ConversationBusy, JournalError, ModelError
from tenuto.core.events import RunFinished
from tenuto.core.result import ErrorKind, Result, StopReason
from tenuto.core.state import State
from tenuto.core.tool import ToolOutput
from tenuto.util.errors import SettingsError, TenutoError
from tenuto.util.secrets import without_password
from tenuto.util.text import one_line


@dataclass(frozen=True, slots=True)
class Ending:
    reason: StopReason
    error: str | None = None
    kind: ErrorKind | None = None


def natural_ending(state: State) -> Ending:
    return Ending(state.run.stop.reason if state.run.stop else "completed")


def failure(error: BaseException) -> Ending:
    kind: ErrorKind = "internal"
    if isinstance(error, ModelError):
        kind = "settings" if error.kind == "settings" else "outage" if error.kind == "passing" else "provider"
    elif isinstance(error, JournalError):
        kind = "busy" if isinstance(error, ConversationBusy) else "journal"
    elif isinstance(error, SettingsError):
        kind = "settings"
    else:
        logging.getLogger("tenuto").debug("The run failed.", exc_info=error)
    text = str(error) if isinstance(error, TenutoError) else f"An unexpected {type(error).__name__}: {error}"
    return Ending("failed", one_line(without_password(text), 2_000), kind)


def finished_event(state: State, ending: Ending, seconds: float) -> RunFinished:
    answer = state.run.text
    if not answer and ending.reason not in ("completed", "failed"):
        answer = _work_done(state, ending)
    usage, cost = state.usage, state.cost_usd
    return RunFinished(
        ending.reason, answer, state.iterations, usage, cost, round(seconds, 3), ending.error, ending.kind
    )


def _work_done(state: State, ending: Ending) -> str:
    """The answer of a stopped run that has no text of its own."""
    why = f" {state.run.stop.text}" if state.run.stop and state.run.stop.reason == ending.reason else ""
    lines = [f"The run stopped before it had an answer ({ending.reason.replace('_', ' ')}).{why}"]
    if calls := [f"{name} ({count})" for name, count in state.run.call_counts.most_common()]:
        lines.append(f"- Tool calls made: {', '.join(calls)}")
    if state.run.files_changed:
        lines.append(f"- Files changed: {', '.join(sorted(state.run.files_changed))}")
    lines += [f"- {todo.text} ({todo.status.replace('_', ' ')})" for todo in state.todos]
    return "\n".join(lines)


def result_of(state: State, end: RunFinished, conversation: str, output: object = None) -> Result:
    timed_out: list[StopReason] = ["timed_out"] if end.stop_reason == "timed_out" else []
    return Result(
        answer=end.answer,
        stop_reason=end.stop_reason,
        limits_hit=state.run.limits_hit + timed_out,
        error=end.error,
        error_kind=end.error_kind,
        conversation=conversation,
        run_id=state.run.started.run_id if state.run.started else None,
        iterations=end.iterations,
        cost_usd=end.cost_usd,
        cost_complete=end.cost_usd is not None and not state.run.spend.unpriced,
        usage=end.usage,
        stopped_tool_calls=[call for call in state.run.unfinished if call.state != "declined"],
        declined_tool_calls=[call for call in state.run.unfinished if call.state == "declined"],
        files_changed=sorted(state.run.files_changed),
        output=output,
        messages=list(state.messages),
        artifacts=list(state.run.artifacts),
    )


def report_of(child: State) -> ToolOutput:
    end = child.run.finished
    assert end
    if end.stop_reason == "completed":
        return ToolOutput(end.answer)
    heading = f"[The sub-agent didn't finish: {end.error or end.stop_reason}]"
    return ToolOutput(f"{heading}\n{end.answer}", is_error=end.stop_reason == "failed")
