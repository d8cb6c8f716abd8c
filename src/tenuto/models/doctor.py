"""The checks behind `tenuto doctor`. Nothing is retried, so that each fault shows as it is."""

import asyncio
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, replace
from typing import Literal

from msgspec import structs

from tenuto.core.errors import ModelError
from tenuto.core.messages import ToolResult, UserMessage
from tenuto.core.model import Model, ModelInfo, Reply, Request, ToolDefinition
from tenuto.models.base.adapter import Adapter
from tenuto.models.base.faults import Refusal
from tenuto.models.registry import MissingKey
from tenuto.util.errors import SettingsError
from tenuto.util.text import one_line

_CHECKS = ("model", "key", "endpoint", "window", "price", "tools")
_SMALL_WINDOW = 8_000
_WORD = "marigold"
_TOOL = ToolDefinition(
    "look_up",
    "Look up the word that is stored under a name.",
    {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]},
)
_TASK = UserMessage("Call look_up with the name 'check'. Then reply with the word that it returns.")


@dataclass(frozen=True, slots=True)
class Finding:
    check: str
    status: Literal["ok", "warning", "failed", "skipped"]
    detail: str = ""


async def run_checks(
    make: Callable[[], Model],
    progress: Callable[[str], None],
    *,
    reasoning: str | None = None,
    stream: bool = True,
    timeout: float | None = None,
) -> AsyncIterator[Finding]:
    """One finding for each check. Those that a failure leaves open are `skipped`."""
    left = list(_CHECKS)
    try:
        model = make()
    except SettingsError as error:
        check = "key" if isinstance(error, MissingKey) else "model"
        left.remove(check)
        yield Finding(check, "failed", str(error))
    else:
        async for finding in _Checks(model, reasoning, stream, timeout).findings(progress):
            left.remove(finding.check)
            yield finding
    for check in left:
        yield Finding(check, "skipped")


@dataclass(frozen=True, slots=True)
class _Checks:
    model: Model
    reasoning: str | None
    stream: bool
    timeout: float | None

    async def findings(self, progress: Callable[[str], None]) -> AsyncIterator[Finding]:
        try:
            try:
                info = await self.model.describe(progress)
            except (ModelError, SettingsError) as error:
                yield Finding("model", "failed", str(error))
                return
            request = Request(
                system="",
                messages=[_TASK],
                tools=[_TOOL],
                max_output_tokens=min(info.max_output_tokens, info.context_window // 4, 4_000),
                reasoning=self.reasoning,
            )
            try:
                reply = await self._ask(request, info)
            except ModelError as error:
                yield Finding(_failed_check(error), "failed", str(error))
                reply = None
            else:
                yield Finding("model", "ok", self.model.name)
                yield Finding("key", "ok", _key_source(self.model))
                yield Finding("endpoint", "ok", info.endpoint.partition("#")[0])
            yield _window(info)
            yield _price(self.model, info, reply)
            if reply:
                yield await self._round_trip(request, reply, info)
        finally:
            await self.model.aclose()

    async def _ask(self, request: Request, info: ModelInfo) -> Reply:
        seconds = self.timeout or info.first_event_timeout
        try:
            async with asyncio.timeout(seconds):
                if self.stream:
                    return await self.model.stream(request, lambda kind, piece: None)
                return await self.model.complete(request)
        except TimeoutError:
            raise ModelError(
                f"{self.model.name} gave no reply in {seconds:g} s. Check its server's log."
            ) from None

    async def _round_trip(self, request: Request, reply: Reply, info: ModelInfo) -> Finding:
        made = [
            structs.replace(call, id=call.id or f"call{n}") for n, call in enumerate(reply.message.tool_calls)
        ]
        if not any(call.name == _TOOL.name and not call.problem for call in made):
            said = one_line(made[0].problem or made[0].name if made else reply.message.content, 80)
            return Finding(
                "tools",
                "failed",
                f"The model made no valid call. It sent: {said!r}. Choose a model that can call tools. "
                "vLLM needs --enable-auto-tool-choice and a tool parser, and llama.cpp needs --jinja.",
            )
        message = structs.replace(reply.message, tool_calls=tuple(made))
        results = [ToolResult(_WORD, call.id, call.name) for call in made]
        try:
            answer = await self._ask(replace(request, messages=[_TASK, message, *results]), info)
        except ModelError as error:
            return Finding("tools", "failed", f"The result of the call was not accepted. {error}")
        if _WORD not in answer.message.content.lower():
            return Finding("tools", "warning", "The model called a tool, but its answer ignored the result.")
        return Finding("tools", "ok", "The model called a tool and used its result.")


def _failed_check(error: ModelError) -> str:
    """The check that an error's cure points to."""
    if error.kind != "settings":
        return "endpoint"
    return "key" if isinstance(error, Refusal) and error.row.name == "key" else "model"


def _key_source(model: Model) -> str:
    if not isinstance(model, Adapter) or not model.config.api_key:
        return "None is needed."
    return f"Accepted, from {model.config.key_variable or 'the settings'}."


def _window(info: ModelInfo) -> Finding:
    if info.warnings:
        return Finding("window", "warning", " ".join(info.warnings))
    size = f"{info.context_window:,} tokens"
    if info.context_window < _SMALL_WINDOW:
        return Finding("window", "warning", f"{size} leave little room for results. Give the server more.")
    return Finding("window", "ok", size)


def _price(model: Model, info: ModelInfo, reply: Reply | None) -> Finding:
    if reply and reply.usage is None:
        return Finding("price", "warning", "The server reports no token counts, so spend is estimated.")
    if info.prices:
        rates = f"${info.prices.input:g} in and ${info.prices.output:g} out, for a million tokens"
        return Finding("price", "ok", rates)
    return Finding(
        "price",
        "warning",
        "Unknown, so --max-cost can't count this model. "
        f'Set input_price and output_price under [models."{model.name}"] in config.toml.',
    )
