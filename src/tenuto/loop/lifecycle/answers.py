"""The answers that a resume brings to a waiting run. All are checked before any is recorded."""

from collections.abc import Collection, Mapping

from tenuto.core.errors import ToolError
from tenuto.core.events import ApprovalAnswered, Event, ResultSupplied
from tenuto.core.limits import PROMPT_BYTES
from tenuto.core.result import Pending
from tenuto.core.state import State
from tenuto.core.tool import NO_ANSWER, ToolOutput, as_output, is_wait
from tenuto.util.errors import SettingsError
from tenuto.util.secrets import redact
from tenuto.util.text import MB, encodable

APPROVED_TWICE = (
    "{} is already approved, and now waits for its result, so no answer was recorded. "
    "If the result really is True or False, pass it as text or in a dict."
)
NO_TOOL = "The waiting call {} needs the tool {}, which this agent lacks. Resume with the agent that has it."


def answer_events(root: State, answers: Mapping[str, object]) -> list[tuple[Event, str]]:
    """Each event with the path of its agent. Raises SettingsError for an answer that doesn't fit."""
    pending = {each.id: each for each in root.pending()}
    calls = {key: (state.path, call) for state in root.walk() for key, call in state.batch.calls.items()}
    events = []
    for key, value in answers.items():
        if key not in pending:
            raise SettingsError(_not_pending(root, key))
        # Any resume tries a provider again, so a wait for a time needs no event.
        if pending[key].kind != "time" and not is_wait(value):
            path, call = calls[key]
            if pending[key].kind != "approval" and call.approved and isinstance(value, bool):
                raise SettingsError(APPROVED_TWICE.format(key))
            events.append((_event(pending[key], value), path))
    return events


def require_waiting_tools(state: State, names: Collection[str]) -> None:
    """An agent that lacks a waiting call's tool would use the answer up, and tell the model of an error."""
    for each in state.batch.unfinished():
        child = state.children.get(each.call.id)
        if (each.wait or (child and child.pending())) and each.name not in names:
            raise SettingsError(NO_TOOL.format(each.call.id, each.name))
    for key, child in state.children.items():
        # Only these sub-agents have their parent's tools.
        call = state.batch.calls.get(key)
        if child.in_background or (call and call.name == "spawn_subagent"):
            require_waiting_tools(child, names)


def _not_pending(root: State, key: object) -> str:
    if pending := root.pending():
        known = ", ".join(f"{each.id} ({each.name or each.kind})" for each in pending)
        return f"The run isn't waiting for {key!r:.80}, so no answer was recorded. It waits for: {known}."
    if end := root.run.finished:
        return f"The run isn't waiting, so no answer was recorded. It ended as {end.stop_reason}."
    return "The run isn't waiting, so no answer was recorded. It crashed: resume it with no answers."


def _event(pending: Pending, value: object) -> Event:
    if pending.kind == "approval":
        if not isinstance(value, bool | str):
            raise SettingsError(
                f"{pending.id} waits for an approval. Answer True, False or a reason, not {value!r:.80}."
            )
        return ApprovalAnswered(pending.id, value is True, _stored(value if isinstance(value, str) else ""))
    output = ToolOutput(str(value), is_error=True) if isinstance(value, ToolError) else as_output(value)
    text = (output.text.strip() or NO_ANSWER) if pending.kind == "question" else output.text
    return ResultSupplied(pending.id, _stored(text), output.is_error, output.images)


def _stored(text: str) -> str:
    if len(text) > PROMPT_BYTES:
        raise SettingsError(
            f"An answer is larger than {PROMPT_BYTES // MB} MB. Put it in a file, for a tool."
        )
    return redact(encodable(text))
