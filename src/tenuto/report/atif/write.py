"""A conversation as one ATIF document, with its sub-agents embedded."""

from collections.abc import Iterable
from dataclasses import asdict
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from tenuto.core import events as ev
from tenuto.core.messages import Image
from tenuto.core.model import ToolDefinition
from tenuto.report.steps import AgentLog, Call, FailedRequest, Turn, agent_log

SCHEMA_VERSION = "ATIF-v1.8"
Json = dict[str, Any]


def to_atif(conversation: str, events: Iterable[ev.Event]) -> Json:
    return _document(conversation, agent_log(events), version("tenuto"))


def _document(conversation: str, log: AgentLog, release: str) -> Json:
    found = [step for entry in log.entries if (step := _step(entry))]
    steps = [{"step_id": number, **step} for number, step in enumerate(found, 1)]
    setups = [entry for entry in log.entries if isinstance(entry, ev.SetupChanged)]
    tools = {tool.name: _definition(tool) for setup in setups for tool in setup.tools}
    usage, end = log.spend.usage, log.end
    return _without_none(
        schema_version=SCHEMA_VERSION,
        session_id=conversation,
        trajectory_id=log.path or None,
        agent=_without_none(
            name="tenuto",
            version=release,
            model_name=log.start and log.start.model,
            tool_definitions=list(tools.values()) or None,
        ),
        steps=steps,
        final_metrics=_without_none(
            total_prompt_tokens=usage.input_tokens,
            total_completion_tokens=usage.output_tokens,
            total_cached_tokens=usage.cache_read_tokens,
            total_cost_usd=log.spend.cost_usd,
            total_steps=len(steps),
        ),
        subagent_trajectories=[_document(conversation, child, release) for child in log.children] or None,
        extra=end and _without_none(stop_reason=end.stop_reason, answer=end.answer, error=end.error),
    )


def _definition(tool: ToolDefinition) -> Json:
    function = {"name": tool.name, "description": tool.description, "parameters": tool.parameters}
    return {"type": "function", "function": function}


def _step(entry: Turn | FailedRequest | AgentLog | ev.Event) -> Json | None:
    match entry:
        case Turn(reply=reply) if reply.purpose == "summary":
            usage = asdict(reply.usage)
            return _message("system", reply, reply.message.content, purpose="summary", usage=usage)
        case Turn():
            return _agent_step(entry)
        case ev.RunStarted():
            prompt = _with_images(entry.prompt.content, entry.prompt.images)
            return _message("user", entry, prompt, run_id=entry.run_id)
        case ev.SteeringDelivered():
            return _message("user", entry, entry.text, steering=True)
        case ev.SetupChanged() if entry.system:
            return _message("system", entry, entry.system)
        case ev.GuardNudged() | ev.GuardStopped():
            return _message("system", entry, entry.text, event=entry.type, guard=entry.guard)
        case ev.NoticeAdded():
            return _message("system", entry, entry.text, event=entry.type, cause=entry.cause)
        case ev.AttemptStarted():
            # To a replay, as to the guards, an attempt is a fresh start.
            return _message("user", entry, entry.note, event=entry.type, attempt=entry.number)
        case ev.CheckFinished():
            return _message("system", entry, entry.output, event=entry.type, passed=entry.passed)
        case ev.ReviewFinished():
            return _message("system", entry, entry.findings, event=entry.type, passed=entry.passed)
        case FailedRequest(failed=failed) if failed.kept_text:
            return _message("agent", failed, failed.kept_text, purpose="interrupted")
        case ev.ContextRewritten():
            text = f"Context {entry.kind}: {entry.tokens_before} to {entry.tokens_after} tokens."
            return _message("system", entry, text, event=entry.type, kind=entry.kind)
    return None


def _message(source: str, event: ev.Event, text: str, /, **extra: object) -> Json:
    when = datetime.fromtimestamp(event.time, UTC).isoformat(timespec="milliseconds")
    return _without_none(timestamp=when, source=source, message=text, extra=extra or None)


def _agent_step(turn: Turn) -> Json:
    reply, usage = turn.reply, turn.reply.usage
    calls = [made.call for made in turn.calls]
    results = [_result(made, made.finished) for made in turn.calls]
    return _message("agent", reply, reply.message.content, purpose=reply.purpose) | _without_none(
        model_name=turn.request and turn.request.model,
        reasoning_content=reply.message.reasoning or None,
        tool_calls=[{"tool_call_id": c.id, "function_name": c.name, "arguments": c.arguments} for c in calls]
        or None,
        observation={"results": results} if results else None,
        metrics=_without_none(
            prompt_tokens=usage.input_tokens,
            completion_tokens=usage.output_tokens,
            cached_tokens=usage.cache_read_tokens,
            cost_usd=reply.cost_usd,
            extra={
                "cache_write_tokens": usage.cache_write_tokens,
                "reasoning_tokens": usage.reasoning_tokens,
            },
        ),
    )


def _result(made: Call, end: ev.ToolFinished | None) -> Json:
    """`stall_digest` lets a replay judge a clipped result by all of its text, as the live run did."""
    extra: Json = {"stall_digest": end and end.digest}
    if end:
        chars = len(end.content) + end.clipped_chars
        extra |= {"is_error": end.state != "ok", "state": end.state, "chars": chars, "seconds": made.seconds}
    return _without_none(
        source_call_id=made.call.id,
        content=end and _with_images(end.content, end.images),
        subagent_trajectory_ref=made.child and [{"trajectory_id": made.child.path}],
        extra=extra,
    )


def _with_images(text: str, images: tuple[Image, ...]) -> str:
    """ATIF keeps a picture in a file beside the document, and an export is one stream."""
    return "\n".join([text, *(f"[{image.media_type}, {len(image.data):,} bytes]" for image in images)])


def _without_none(**fields: object) -> Json:
    return {name: value for name, value in fields.items() if value is not None}
