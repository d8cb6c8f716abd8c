"""A conversation as one ATIF document, with its sub-agents embedded."""

from collections.abc import Iterable
from dataclasses import asdict
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from tenuto.core import events as ev
from tenuto.core.messages import Image
from tenuto.report.steps import Attempt, Call, Story, Turn, tell

SCHEMA_VERSION = "ATIF-v1.8"
Json = dict[str, Any]


def to_atif(conversation: str, events: Iterable[ev.Event]) -> Json:
    return _document(conversation, tell(events), version("tenuto"))


def _document(conversation: str, story: Story, release: str) -> Json:
    found = [step for entry in story.entries if (step := _step(entry))]
    steps = [{"step_id": number, **step} for number, step in enumerate(found, 1)]
    setups = [entry for entry in story.entries if isinstance(entry, ev.SetupChanged)]
    tools = {tool.name: tool for setup in setups for tool in setup.tools}
    children = [call.child for call in story.calls if call.child]
    usage, end = story.spend.usage, story.end
    return _present(
        schema_version=SCHEMA_VERSION,
        session_id=conversation,
        trajectory_id=story.path or None,
        agent=_present(
            name="tenuto",
            version=release,
            model_name=story.start and story.start.model,
            tool_definitions=[_definition(t.name, t.description, t.parameters) for t in tools.values()]
            or None,
        ),
        steps=steps,
        final_metrics=_present(
            total_prompt_tokens=usage.input_tokens,
            total_completion_tokens=usage.output_tokens,
            total_cached_tokens=usage.cache_read_tokens,
            total_cost_usd=story.spend.cost_usd,
            total_steps=len(steps),
        ),
        subagent_trajectories=[_document(conversation, child, release) for child in children] or None,
        extra=end and _present(stop_reason=end.stop_reason, answer=end.answer, error=end.error),
    )


def _definition(name: str, description: str, parameters: object) -> Json:
    return {
        "type": "function",
        "function": {"name": name, "description": description, "parameters": parameters},
    }


def _step(entry: Turn | Attempt | ev.Event) -> Json | None:
    match entry:
        case Turn(reply=reply) if reply.purpose == "summary":
            return _said("system", reply, reply.message.content, purpose="summary", usage=asdict(reply.usage))
        case Turn():
            return _agent_step(entry)
        case ev.RunStarted():
            prompt = _with_images(entry.prompt.content, entry.prompt.images)
            return _said("user", entry, prompt, run_id=entry.run_id)
        case ev.SteeringDelivered():
            return _said("user", entry, entry.text, steering=True)
        case ev.SetupChanged() if entry.system:
            return _said("system", entry, entry.system)
        case ev.GuardNudged() | ev.GuardStopped():
            return _said("system", entry, entry.text, event=entry.type, guard=entry.guard)
        case ev.NoticeAdded():
            return _said("system", entry, entry.text, event=entry.type, cause=entry.cause)
        case Attempt(failed=failed) if failed.kept_text:
            return _said("agent", failed, failed.kept_text, purpose="interrupted")
        case ev.ContextRewritten():
            text = f"Context {entry.kind}: {entry.tokens_before} to {entry.tokens_after} tokens."
            return _said("system", entry, text, event=entry.type, kind=entry.kind)
    return None


def _said(source: str, event: ev.Event, text: str, /, **extra: object) -> Json:
    when = datetime.fromtimestamp(event.time, UTC).isoformat(timespec="milliseconds")
    return _present(timestamp=when, source=source, message=text, extra=extra or None)


def _agent_step(turn: Turn) -> Json:
    reply, usage = turn.reply, turn.reply.usage
    calls = [made.call for made in turn.calls]
    results = [_result(made, made.finished) for made in turn.calls]
    return _said("agent", reply, reply.message.content, purpose=reply.purpose) | _present(
        model_name=turn.request and turn.request.model,
        reasoning_content=reply.message.reasoning or None,
        tool_calls=[{"tool_call_id": c.id, "function_name": c.name, "arguments": c.arguments} for c in calls]
        or None,
        observation={"results": results} if results else None,
        metrics=_present(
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
    return _present(
        source_call_id=made.call.id,
        content=end and _with_images(end.content, end.images),
        subagent_trajectory_ref=made.child and [{"trajectory_id": made.child.path}],
        extra=extra,
    )


def _with_images(text: str, images: tuple[Image, ...]) -> str:
    """ATIF keeps a picture in a file beside the document, and an export is one stream."""
    return "\n".join([text, *(f"[{image.media_type}, {len(image.data):,} bytes]" for image in images)])


def _present(**fields: object) -> Json:
    return {name: value for name, value in fields.items() if value is not None}
