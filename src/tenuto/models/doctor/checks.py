"""Checks of a model, from its key to a round trip with a tool."""

from collections.abc import AsyncIterator, Callable
from dataclasses import replace

from tenuto.core.errors import ModelError
from tenuto.core.messages import ToolResult, UserMessage
from tenuto.core.model import Model, ModelInfo, Reply, Request, ToolDefinition
from tenuto.models.base.adapter import Adapter
from tenuto.models.base.faults import Refusal
from tenuto.models.doctor.full import FULL_CHECKS, full_findings
from tenuto.models.doctor.probe import Finding, Probe, with_ids
from tenuto.models.registry import MissingKey
from tenuto.util.errors import SettingsError
from tenuto.util.text import one_line
from tenuto.workspace.sandbox.sandbox import why_unavailable

_CHECKS = ("model", "key", "endpoint", "window", "price", "tools")
_SMALL_WINDOW = 8_000
_WORD = "marigold"
_TOOL = ToolDefinition(
    "look_up",
    "Look up the word that is stored under a name.",
    {"type": "object", "properties": {"name": {"type": "string"}}, "required": ["name"]},
)
_TASK = UserMessage("Call look_up with the name 'check'. Then reply with the word that it returns.")


async def run_checks(
    make: Callable[[], Model],
    progress: Callable[[str], None],
    *,
    reasoning: str | None = None,
    stream: bool = True,
    timeout: float | None = None,
    full: bool = False,
    max_cost: float | None = None,
) -> AsyncIterator[Finding]:
    """One finding for each check. Those that a failure leaves open are `skipped`."""
    left, model = [*_CHECKS, *(FULL_CHECKS if full else ())], None
    try:
        model = make()
        probe = Probe(model, await model.describe(progress), reasoning, stream, timeout)
        passed = True
        async for finding in _findings(probe):
            left.remove(finding.check)
            passed &= finding.status != "failed"
            yield finding
        if full and passed:
            async for finding in full_findings(probe, max_cost):
                left.remove(finding.check)
                yield finding
    except (ModelError, SettingsError) as error:
        check = "key" if isinstance(error, MissingKey) else left[0]
        left.remove(check)
        yield Finding(check, "failed", str(error))
    finally:
        if model:
            await model.aclose()
    for check in left:
        yield Finding(check, "skipped")


async def _findings(probe: Probe) -> AsyncIterator[Finding]:
    model, info = probe.model, probe.info
    request = Request(
        system="",
        messages=[_TASK],
        tools=[_TOOL],
        max_output_tokens=probe.output_cap,
        reasoning=probe.reasoning,
    )
    reply = None
    try:
        reply = await probe.ask(request)
    except ModelError as error:
        yield Finding(_failed_check(error), "failed", str(error))
        if _failed_check(error) != "endpoint":
            yield Finding("endpoint", "skipped", info.endpoint.partition("#")[0])
    if reply:
        yield Finding("model", "warning" if reply.warnings else "ok", " ".join(reply.warnings) or model.name)
        yield Finding("key", "ok", _key_source(model))
        yield Finding("endpoint", "ok", info.endpoint.partition("#")[0])
    yield _window(info)
    yield _price(model, info, reply)
    if reply:
        yield await _round_trip(probe, request, reply)


async def _round_trip(probe: Probe, request: Request, reply: Reply) -> Finding:
    message = with_ids(reply.message, set())
    made = message.tool_calls
    if not any(call.name == _TOOL.name and not call.problem for call in made):
        said = one_line(made[0].problem or made[0].name if made else message.content, 80)
        return Finding(
            "tools",
            "failed",
            f"The model made no valid call. It sent: {said!r}. Choose a model that can call tools. "
            "vLLM needs --enable-auto-tool-choice and a tool parser, and llama.cpp needs --jinja.",
        )
    results = [ToolResult(_WORD, call.id, call.name) for call in made]
    try:
        answer = await probe.ask(replace(request, messages=[_TASK, message, *results]))
    except ModelError as error:
        return Finding("tools", "failed", f"The result of the call was not accepted. {error}")
    if _WORD not in answer.message.content.lower():
        return Finding("tools", "warning", "The model called a tool, but its answer ignored the result.")
    return Finding("tools", "ok", "The model called a tool and used its result.")


def check_sandbox(mode: str) -> Finding:
    if mode == "off":
        return Finding("sandbox", "skipped", "It is switched off.")
    if reason := why_unavailable():
        effect = "No run can start" if mode == "on" else "Commands would run without a sandbox"
        return Finding("sandbox", "failed" if mode == "on" else "warning", f"{effect}: {reason}.")
    return Finding("sandbox", "ok", "Commands run in a sandbox.")


def _failed_check(error: ModelError) -> str:
    """The check that an error's cure points to."""
    if error.kind != "settings":
        return "endpoint"
    return "key" if isinstance(error, Refusal) and error.row.name == "key" else "model"


def _key_source(model: Model) -> str:
    if isinstance(model, Adapter) and model.provider.cloud and not model.config.api_key:
        return f"Signed in to {model.provider.cloud}."
    if not isinstance(model, Adapter) or not model.config.api_key:
        return "None is needed."
    return f"Accepted, from {model.config.key_variable or 'the settings'}."


def _window(info: ModelInfo) -> Finding:
    if warnings := [warning for warning in info.warnings if "prices" not in warning]:
        return Finding("window", "warning", " ".join(warnings))
    size = f"{info.context_window:,} tokens"
    if info.context_window < _SMALL_WINDOW:
        return Finding("window", "warning", f"{size} leave little room for results. Give the server more.")
    return Finding("window", "ok", size)


def _price(model: Model, info: ModelInfo, reply: Reply | None) -> Finding:
    if reply and reply.usage is None:
        return Finding("price", "warning", "The server reports no token counts, so spend is estimated.")
    if warnings := [warning for warning in info.warnings if "prices" in warning]:
        return Finding("price", "warning", " ".join(warnings))
    if info.prices:
        rates = f"${info.prices.input:g} in and ${info.prices.output:g} out, for a million tokens"
        return Finding("price", "ok", rates)
    return Finding(
        "price",
        "warning",
        "Unknown, so --max-cost can't count this model. "
        f'Set input_price and output_price under [models."{model.name}"] in config.toml.',
    )
