"""Reading ATIF, the trajectory format of the `harbor` package. Bytes go in, and no input raises.

Only what a guard can use is checked, so any version of the format is read, with any further fields.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import msgspec
from msgspec import Struct

from tenuto.core.calls.arguments import parse_call, storable
from tenuto.core.fold.call_history import result_digest
from tenuto.core.limits import ARGUMENT_NESTING
from tenuto.report.atif.documents import Malformed, read_documents
from tenuto.util.text import encodable, one_line

__all__ = ["Call", "Malformed", "Step", "Trajectory", "read_trajectories", "trajectory_of"]

MOST_FAULTS = 20
MOST_STEPS = 200_000
CALLS_IN_A_STEP = 1_000
_CHUNK_ID = re.compile(r"^Chunk ID:.*\n?", re.MULTILINE)
"""Codex starts each result with a random one."""
_SOURCES = {"user": "user", "agent": "agent", "assistant": "agent", "system": "system"}


@dataclass(frozen=True, slots=True)
class Call:
    name: str
    arguments: dict[str, Any]
    result: str
    is_error: bool
    digest: str | None
    """As in `ToolFinished`."""


@dataclass(frozen=True, slots=True)
class Step:
    id: int
    source: str
    """`user`, `agent` or `system`."""
    text: str
    calls: tuple[Call, ...] = ()
    steering: bool = False
    """A user's message that joined a run, and started none."""


@dataclass(frozen=True, slots=True)
class Trajectory:
    id: str | None
    steps: tuple[Step, ...]
    extra: dict[str, Any] = field(default_factory=dict)


class _Call(Struct):
    function_name: str
    tool_call_id: str | int | None = None
    arguments: Any = None


class _Result(Struct):
    source_call_id: str | int | None = None
    content: Any = None
    extra: dict[str, Any] | None = None


class _Observation(Struct):
    results: list[_Result] | None = None


class _Step(Struct):
    source: str
    step_id: int | None = None
    message: str | list[Any] | None = None
    tool_calls: list[_Call] | None = None
    observation: _Observation | None = None
    is_copied_context: bool | None = None
    extra: dict[str, Any] | None = None


class _Document(Struct):
    steps: list[_Step]
    session_id: str | int | None = None
    trajectory_id: str | None = None
    extra: dict[str, Any] | None = None


def read_trajectories(data: bytes, name: str = "") -> Iterator[Trajectory | Malformed]:
    """Each document of a file, or what is wrong with it. `name` only tells whether it is JSON Lines."""
    count = faults = 0
    for count, item in enumerate(_items(data, name), 1):  # noqa: B007
        faults += isinstance(item, Malformed)
        if isinstance(item, Malformed) and faults > MOST_FAULTS:
            yield Malformed(item.line, "There are too many faults. The rest was not read.")
            return
        yield item
    if not count:
        yield Malformed(1, "It is empty. Give an ATIF document, or one on each line.")


def _items(data: bytes, name: str) -> Iterator[Trajectory | Malformed]:
    for found in read_documents(data, name):
        if isinstance(found, Malformed):
            yield found
            continue
        line, value = found
        for document in value if isinstance(value, list) and value else [value]:
            try:
                yield trajectory_of(document)
            except RecursionError:
                yield Malformed(line, "The document nests too deeply.")
            except ValueError as error:
                yield Malformed(line, f"It can't be read as ATIF. {one_line(str(error)).rstrip('.')}.")


def trajectory_of(document: object) -> Trajectory:
    """From decoded JSON. Raises ValueError."""
    found = msgspec.convert(document, _Document, strict=False)
    if not found.steps:
        raise ValueError("It has no steps")
    if len(found.steps) > MOST_STEPS:
        raise ValueError(f"It has more than {MOST_STEPS:,} steps")
    _move_results_to_their_calls(found.steps)
    steps = (_step(step, place) for place, step in enumerate(found.steps, 1) if not step.is_copied_context)
    name = found.trajectory_id if found.session_id is None else encodable(str(found.session_id))
    return Trajectory(name, tuple(steps), found.extra or {})


def _move_results_to_their_calls(steps: list[_Step]) -> None:
    """Some writers put a result in a later step, and name its call in `extra.tool_call_id`."""
    callers: dict[str | int | None, _Step] = {}
    for step in steps:
        callers |= {
            call.tool_call_id: step for call in step.tool_calls or () if call.tool_call_id is not None
        }
        results = (step.observation and step.observation.results) or []
        is_result = not (results or step.tool_calls) and _linked_call(step.extra) in callers
        staying = []
        for result in [_Result(None, step.message, step.extra)] if is_result else results:
            links = (result.source_call_id, _linked_call(result.extra), _linked_call(step.extra))
            result.source_call_id = next((link for link in links if link is not None), None)
            if (caller := callers.get(result.source_call_id, step)) is step:
                staying.append(result)
            else:
                caller.observation = caller.observation or _Observation()
                caller.observation.results = caller.observation.results or []
                caller.observation.results.append(result)
        step.observation = _Observation(staying)
        # A step that only carried results is neither a reply nor a message from the user.
        if (is_result or len(staying) < len(results)) and not step.tool_calls:
            step.source = "system" if is_result or step.source != "agent" or not step.message else "agent"


def _linked_call(extra: dict[str, Any] | None) -> str | int | None:
    link = (extra or {}).get("tool_call_id")
    return link if isinstance(link, str | int) else None


def _step(step: _Step, place: int) -> Step:
    number, extra = place if step.step_id is None else step.step_id, step.extra or {}
    if not (source := _SOURCES.get(step.source.strip().lower())):
        raise ValueError(f"The source of step {number} must be user, agent or system, not {step.source!r}")
    calls, results = step.tool_calls or [], (step.observation and step.observation.results) or []
    if calls and source != "agent":
        raise ValueError(f"Step {number} has tool calls, but its source is not agent")
    if len(calls) > CALLS_IN_A_STEP:
        raise ValueError(f"Step {number} has more than {CALLS_IN_A_STEP:,} tool calls")
    if extra.get("purpose") in ("closing", "interrupted"):  # In our own exports, these are no iterations.
        source = "system"
    try:
        made = tuple(map(_call, calls, _results_by_call(calls, results)))
    except ValueError as error:
        raise ValueError(f"Step {number}: {error}") from error
    return Step(number, source, _text(step.message), made, extra.get("steering") is True)


def _results_by_call(calls: list[_Call], results: list[_Result]) -> list[list[_Result]]:
    """Results that name no call go to the calls that have none: in order if the counts agree, else to all.

    A terminal agent, for one, types several commands and then records one screen.
    """
    ids = [call.tool_call_id for call in calls]
    if ids == [result.source_call_id for result in results]:
        return [[result] for result in results]
    named: dict[object, list[_Result]] = {id: [] for id in ids if id is not None}
    loose: list[_Result] = []
    for result in results:
        named.get(result.source_call_id, loose).append(result)
    shares = [named.pop(id, []) for id in ids]
    waiting = [share for share in shares if not share]
    if len(loose) != len(waiting) and loose:
        # One digest serves them all, or many calls and a long result would take their product in time.
        whole = _call(_Call(""), loose)
        extra = {"is_error": whole.is_error, "stall_digest": whole.digest}
        loose = [_Result(None, whole.result, extra)] * len(waiting)
    for share, result in zip(waiting, loose, strict=False):
        share.append(result)
    return shares


def _call(call: _Call, results: list[_Result]) -> Call:
    texts = [_text(result.content) for result in results]
    text, extra = "\n".join(texts), (results[0].extra if len(results) == 1 else None) or {}
    failed = any((result.extra or {}).get("is_error") in (True, "true", "True") for result in results)
    digest = extra.get("stall_digest", False)
    return Call(
        encodable(call.function_name),
        _arguments(call.arguments),
        text,
        failed,
        digest if isinstance(digest, str | None) else result_digest(_CHUNK_ID.sub("", text)),
    )


def _arguments(value: object) -> dict[str, Any]:
    """Arguments that aren't a JSON object are wrapped in one, so that calls can still be compared."""
    parsed = parse_call("", "", value)
    if parsed.problem is None:
        return parsed.arguments
    try:
        return {"input": storable(value)}
    except ValueError as error:
        limits = f"must nest at most {ARGUMENT_NESTING} deep, and hold only finite numbers"
        raise ValueError(f"A call's arguments {limits}") from error


def _text(content: object) -> str:
    """A picture or any other value stands as its JSON, so that another one reads as another result."""
    if content is None or isinstance(content, str):
        return content or ""
    parts = content if isinstance(content, list) else [content]
    texts = (
        part.get("text") if isinstance(part, dict) and part.get("type") == "text" else part for part in parts
    )
    return "\n".join(t if isinstance(t, str) else msgspec.json.encode(storable(t)).decode() for t in texts)
