"""Running a tool's own code and the hooks after it. The outcome is always a ToolOutput or a Wait."""

import asyncio
import inspect
import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from tenuto.core.messages import ToolCall
from tenuto.core.plugin import AfterCall, AroundCall
from tenuto.core.tool import Arguments, Tool, ToolContext, ToolOutput, Wait, as_output
from tenuto.loop.tracebacks import log_traceback
from tenuto.util.errors import TenutoError
from tenuto.util.tasks import race, stay_cancelled

HOOK_GRACE = 0.25
"""Seconds that hooks get for a result that came as the run was stopped."""
WITHHELD = "[The output is withheld: the run was stopped before the hooks had finished with it.]"


async def run_tool(
    tool: Tool, ctx: ToolContext[Any], arguments: Arguments, around: Sequence[AroundCall]
) -> ToolOutput | Wait:
    try:
        value = await _inside(around, tool, ctx, arguments)
        return as_output(value)
    except Wait as wait:
        return wait
    except (Exception, SystemExit) as error:
        if not isinstance(error, TenutoError):
            log_traceback(logging.WARNING, f"The tool {tool.name} raised, in call {ctx.call_id}.", error)
        return ToolOutput(describe_fault(error), is_error=True)
    except asyncio.CancelledError:
        stay_cancelled()
        return ToolOutput("The tool cancelled itself. Try again, or try another way.", is_error=True)


async def _inside(
    around: Sequence[AroundCall], tool: Tool, ctx: ToolContext[Any], arguments: Arguments
) -> object:
    if around:
        with around[0](ctx):
            return await _inside(around[1:], tool, ctx, arguments)
    value: Any = tool.run(ctx, arguments)
    return await value if inspect.isawaitable(value) else value


async def after_hooks(
    hooks: Sequence[AfterCall], ctx: ToolContext[Any], call: ToolCall, output: ToolOutput
) -> ToolOutput:
    for hook in hooks:
        try:
            output = await hook(ctx, call, output)
        except Exception as error:
            output = replace(output, text=f"{output.text}\n[A hook failed afterwards: {error!r}]")
        stay_cancelled()
    return output


async def after_hooks_in_grace(
    hooks: Sequence[AfterCall], ctx: ToolContext[Any], call: ToolCall, output: ToolOutput
) -> ToolOutput | None:
    """`None` if the hooks need longer than a stopping run can give."""
    if not hooks:
        return output
    return await race(after_hooks(hooks, ctx, call, output), asyncio.sleep(HOOK_GRACE), grace=0)


def withheld(output: ToolOutput) -> ToolOutput:
    """A hook may exist to take something out, so an output that it hasn't passed is never stored."""
    if output.spill:
        with suppress(OSError):
            output.spill.unlink()
    return replace(output, text=WITHHELD, images=(), diff=None, spill=None, files_seen={})


def describe_fault(error: BaseException) -> str:
    if isinstance(error, TenutoError):
        return str(error)
    return f"{type(error).__name__}: {error}\nFix the cause, or try another way."
