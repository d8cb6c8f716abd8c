"""A batch of tool calls. They run together, except that calls which conflict keep the model's order."""

import asyncio
import logging

from msgspec import to_builtins

from tenuto.core.calls.near_misses import fit_arguments
from tenuto.core.errors import ToolError
from tenuto.core.events import WarningRaised
from tenuto.core.fold.call_history import call_key
from tenuto.core.messages import ToolCall
from tenuto.core.tool import ToolOutput, Wait
from tenuto.loop.calls.call import PreparedCall, RunningBatch, finish, run_call, share_result
from tenuto.loop.calls.execute import describe_fault
from tenuto.loop.calls.locks import conflict
from tenuto.loop.calls.names import find_tool
from tenuto.loop.lifecycle.unfinished import CLEANUP_GRACE
from tenuto.loop.runtime import AgentRuntime
from tenuto.util.errors import TenutoError
from tenuto.util.tasks import cancel


async def run_batch(agent: AgentRuntime) -> None:
    """Raises Wait, once all else has run, if a call has to wait."""
    open_calls = agent.state.batch.unfinished()
    batch = RunningBatch(agent, len(open_calls))
    calls = [prepared for open_call in open_calls if (prepared := _prepare(batch, open_call.call))]
    batch.effects = [prepared.effects for prepared in calls if prepared.has_effects]
    if len(calls) == 1:
        await run_call(batch, calls[0])
    elif calls:
        await _run_together(batch, calls)
    unfinished = [each.call.id for each in open_calls if not each.finished]
    if unfinished and (missing := ", ".join(each for each in unfinished if each not in batch.waiting)):
        logging.getLogger("tenuto").error("missing results: %s", missing)
        raise TenutoError(f"These tool calls got no result, which is a bug in Tenuto: {missing}")
    for hook in agent.wiring.after_effects if batch.had_effects else ():
        try:
            await hook(agent)
        except OSError as error:
            agent.record(WarningRaised(describe_fault(error)))
    if unfinished:
        raise Wait


def _prepare(batch: RunningBatch, call: ToolCall) -> PreparedCall | None:
    """A call that can't run gets its error result here. The history keeps the call as the model made it."""
    try:
        if call.problem:
            raise ToolError(call.problem)
        tool = find_tool(call.name, batch.agent.tools, batch.agent.wiring.undeclared)
        call = ToolCall(call.id, tool.name, fit_arguments(tool.definition.parameters, call.arguments))
        arguments = tool.validate(to_builtins(call.arguments))  # A copy, which the tool may change.
        return PreparedCall(call, tool, arguments, tool.effects(arguments))
    except Exception as error:
        finish(batch, call, "error", ToolOutput(describe_fault(error)))
        return None


async def _run_together(batch: RunningBatch, calls: list[PreparedCall]) -> None:
    tasks: list[asyncio.Task[None]] = []
    keys = [
        call_key(prepared.call) if prepared.effects.read_only and prepared.tool.collapse else None
        for prepared in calls
    ]

    async def in_turn(index: int) -> None:
        prepared = calls[index]
        earlier = [i for i in range(index) if conflict(prepared.effects, calls[i].effects)]
        since_write = range(earlier[-1] + 1 if earlier else 0, index)
        original = next((i for i in since_write if keys[index] and keys[i] == keys[index]), None)
        if ahead := earlier if original is None else [original]:
            await asyncio.wait([tasks[i] for i in ahead])
        if any(calls[i].call.id in batch.waiting for i in ahead):
            batch.waiting.add(prepared.call.id)
        elif original is None:
            await run_call(batch, prepared)
        else:
            share_result(batch, prepared, calls[original])

    tasks += [asyncio.create_task(in_turn(index)) for index in range(len(calls))]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_EXCEPTION)
    finally:
        await cancel(tasks, CLEANUP_GRACE)
    for task in tasks:
        if task in done and not task.cancelled():
            task.result()
