"""The checks of `tenuto doctor --full`: what only the live service can settle."""

import io
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import replace
from itertools import pairwise

from tenuto.core.errors import ModelError
from tenuto.core.messages import Image, Message, ToolResult, UserMessage
from tenuto.core.model import DeltaKind, Reply, Request, ToolDefinition
from tenuto.core.usage import Usage
from tenuto.models.doctor.probe import Finding, Probe, with_ids
from tenuto.util.text import as_notice, one_line

FULL_CHECKS = ("long call", "reasoning", "cache", "closing", "image", "changes", "cost")
_SAVE = ToolDefinition(
    "save",
    "Save a text.",
    {"type": "object", "properties": {"text": {"type": "string"}}, "required": ["text"]},
)
_OPEN = ToolDefinition(
    "open_box",
    "Open the box with this number.",
    {"type": "object", "properties": {"number": {"type": "integer"}}, "required": ["number"]},
)
_LONG_TASK = "Call save once, with a text of 150 lines that runs from 'Line 1 of 150' to 'Line 150 of 150'."
_LONG_ENOUGH = 1_000
_BOX_TASK = "Open box 1. Each box says how to work out the next. Open one at a time, and think before each."
_BOXES = (
    "Next: 17 times 23, less 300.",
    "Next: the largest prime below 400.",
    "The last box holds a walnut.",
)
_PADDING_TOKENS = 5_000
"""Providers cache no prefix below a minimum, which is up to 4,096 tokens."""


async def full_findings(probe: Probe, max_cost: float | None) -> AsyncIterator[Finding]:
    boxes = _Boxes(probe)
    checks: list[tuple[str, int, Callable[[], Awaitable[Finding]]]] = [
        ("long call", 1, lambda: _long_call(probe)),
        ("reasoning", len(_BOXES), boxes.reasoning),
        ("cache", 0, boxes.cache),
        ("closing", 1, boxes.closing),
        ("image", 1, lambda: _image(probe)),
    ]
    largest = Usage(2 * _PADDING_TOKENS, output_tokens=probe.output_cap)
    worst = probe.info.prices.cost(largest) if probe.info.prices else 0.0
    for name, requests, check in checks:
        if max_cost is not None and (probe.spend.cost_usd or 0) + requests * worst > max_cost:
            yield Finding(name, "skipped", "It could pass the cost cap.")
            continue
        try:
            yield await check()
        except ModelError as error:
            yield Finding(name, "failed", str(error))
    yield Finding(
        "changes", "warning" if probe.changes else "ok", "\n".join(probe.changes) or "None was needed."
    )
    usage, cost = probe.spend.usage, probe.spend.cost_usd
    tokens = f"{usage.input_tokens:,} tokens in and {usage.output_tokens:,} out"
    yield Finding("cost", "ok", tokens if cost is None else f"${cost:.4f}, for {tokens}")


async def _long_call(probe: Probe) -> Finding:
    heard, pieces = [time.monotonic()], 0

    def on_delta(kind: DeltaKind, piece: str) -> None:
        nonlocal pieces
        pieces += kind == "call"
        if kind != "ping":
            heard.append(time.monotonic())

    reply = await probe.ask(_request(probe, UserMessage(_LONG_TASK), _SAVE), on_delta)
    call = next(iter(reply.message.tool_calls), None)
    if call is None or call.problem:
        said = one_line((call and call.problem) or reply.message.content, 120)
        return Finding(
            "long call", "failed", f"The model made no valid call, and ended by {reply.finish}: {said}"
        )
    size = len(str(call.arguments.get("text", "")))
    if not probe.stream:
        return Finding("long call", "ok", f"Characters: {size:,}. Streaming is off.")
    silence = max(later - earlier for earlier, later in pairwise([*heard, time.monotonic()]))
    detail = f"Characters: {size:,}. Pieces: {pieces:,}. Longest silence: {silence:.1f} s."
    is_sound = size >= _LONG_ENOUGH and silence < probe.info.gap_timeout / 2
    return Finding("long call", "ok" if is_sound else "warning", detail)


class _Boxes:
    """One conversation of several steps, with a changing notice at the end of each request as in a run."""

    def __init__(self, probe: Probe) -> None:
        self._probe = probe
        self._history: list[Message] = [UserMessage(_BOX_TASK)]
        self._notices: dict[int, str] = {}
        self._replies: list[Reply] = []
        lines = min(_PADDING_TOKENS, probe.info.context_window // 3) // 10
        padding = "".join(f"Shelf {n} of the store room is empty today.\n" for n in range(lines))
        self._request = replace(
            _request(probe, self._history[0], _OPEN),
            system=f"You work in a store room.\n{padding}",
            reasoning=probe.reasoning or "medium",
            clear_results=probe.info.binds_reasoning,
        )

    async def reasoning(self) -> Finding:
        used: set[str] = set()
        for step, box in enumerate(_BOXES):
            reply = await self._ask(f"{len(_BOXES) - step} boxes are left.")
            message = with_ids(reply.message, used)
            self._history += [message, *(ToolResult(box, call.id, call.name) for call in message.tool_calls)]
            self._replies.append(reply)
            if not message.tool_calls:
                return Finding("reasoning", "warning", f"The model stopped calling tools at step {step + 1}.")
        thought = sum(
            bool(one.message.reasoning or (one.usage and one.usage.reasoning_tokens)) for one in self._replies
        )
        detail = (
            f"The model reasoned in {thought} of {len(_BOXES)} steps, and each was accepted when sent back."
        )
        return Finding("reasoning", "ok" if thought else "warning", detail)

    async def cache(self) -> Finding:
        counts = [reply.usage for reply in self._replies[1:] if reply.usage]
        if not counts:
            return Finding("cache", "skipped", "It needs two steps with token counts.")
        best = max(counts, key=lambda usage: usage.cache_read_tokens)
        detail = (
            f"{best.cache_read_tokens:,} of a later step's {best.input_tokens:,} tokens came from the cache."
        )
        return Finding("cache", "ok" if best.cache_read_tokens else "warning", detail)

    async def closing(self) -> Finding:
        if not self._replies:
            return Finding("closing", "skipped", "It needs a step to close.")
        message = (await self._ask("Call no more tools. Say what you have found.", text_only=True)).message
        if not message.content.strip():
            return Finding("closing", "failed", "With calls forbidden, the model sent no text.")
        if message.tool_calls:
            return Finding("closing", "warning", "The server let a call through, which a run would drop.")
        return Finding("closing", "ok", "With calls forbidden, the model answered in text.")

    async def _ask(self, notice: str, text_only: bool = False) -> Reply:
        past, self._notices[len(self._history)] = dict(self._notices), as_notice(notice)
        fields = replace(self._request, messages=list(self._history), past_notices=past, text_only=text_only)
        return await self._probe.ask(replace(fields, notice=as_notice(notice)))


async def _image(probe: Probe) -> Finding:
    import PIL.Image

    PIL.Image.new("RGB", (128, 128), (0, 160, 0)).save(png := io.BytesIO(), "PNG")
    question = UserMessage("What colour is this image? Answer in one word.", (Image(png.getvalue()),))
    try:
        answer = (await probe.ask(_request(probe, question))).message.content
    except ModelError as error:
        if error.kind == "passing":
            raise
        return Finding("image", "warning", f"This model may take no images. {error}")
    if "green" not in answer.lower():
        return Finding("image", "warning", f"The model called a green image {one_line(answer, 60)!r}.")
    return Finding("image", "ok", "The model saw the image.")


def _request(probe: Probe, task: Message, *tools: ToolDefinition) -> Request:
    return Request(
        system="",
        messages=[task],
        tools=tools,
        max_output_tokens=probe.output_cap,
        reasoning=probe.reasoning,
        conversation="doctor",
    )
