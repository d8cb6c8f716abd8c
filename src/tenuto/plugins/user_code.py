"""Calling the functions and commands that a user gives as checks and hooks."""

import asyncio
import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from tenuto.core.tool import ToolContext
from tenuto.util.tasks import in_thread
from tenuto.util.text import one_line
from tenuto.workspace.process import Completed


class Overdue(Exception):
    """Unlike TimeoutError, a user's function never raises this itself."""


async def call_back(function: Callable[..., Any], ctx: ToolContext[Any], *values: Any, limit: float) -> Any:
    """Call a plain or async function with as many of `values` as it takes, and `ctx` if it asks for that."""
    bound = _bound(function, ctx, list(values))
    try:
        async with asyncio.timeout(limit) as timer:
            outcome = bound() if inspect.iscoroutinefunction(function) else await in_thread(bound)
            return await outcome if inspect.isawaitable(outcome) else outcome
    except TimeoutError:
        if timer.expired():
            raise Overdue(f"It timed out after {limit:g} seconds.") from None
        raise


def objection(verdict: object) -> str | None:
    """Only `True`, `None` and empty text agree, so that a mistaken return value never lets anything pass."""
    if verdict is True or verdict is None:
        return None
    if isinstance(verdict, str):
        return verdict or None
    return f"It returned {one_line(repr(verdict), 2_000)}."


def fault(error: BaseException) -> str:
    return str(error) if isinstance(error, Overdue) else f"{type(error).__name__}: {error}".removesuffix(": ")


def command_fault(done: Completed, limit: float) -> str | None:
    if done.timed_out:
        how = f"It timed out after {limit:g} seconds."
    elif done.status:
        how = (
            f"It exited with status {done.status}." if done.status > 0 else f"Signal {-done.status} ended it."
        )
    else:
        return None
    return f"{how}\n{done.output.rstrip()}".rstrip()


def _bound(function: Callable[..., Any], ctx: ToolContext[Any], values: list[Any]) -> Callable[[], Any]:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return partial(function, *values)
    positional, named = [], {}
    for each in parameters:
        wants_context = each.name == "ctx" or "ToolContext" in str(each.annotation)
        if each.kind is each.VAR_POSITIONAL:
            positional += values
        elif each.kind is each.KEYWORD_ONLY and wants_context:
            named[each.name] = ctx
        elif each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD):
            if not (wants_context or values or each.default is not each.empty):
                break
            positional.append(ctx if wants_context else values.pop(0) if values else each.default)
    return partial(function, *positional, **named)
