"""One tool call: permitted, recorded as started, run against its time limit, and given its one result."""

import asyncio
import math
from contextlib import nullcontext
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from tenuto.core.call_history import result_digest
from tenuto.core.events import ToolFinished, ToolStarted
from tenuto.core.limits import PARALLEL_CALLS, TOOL_TIMEOUT
from tenuto.core.messages import ToolCall
from tenuto.core.plugin import AfterCall
from tenuto.core.result import CallState
from tenuto.core.tool import Arguments, Effects, Tool, ToolContext, ToolOutput
from tenuto.loop.calls.locks import CallLock
from tenuto.loop.calls.output import OutputBudget
from tenuto.loop.runtime import AgentRuntime
from tenuto.util.errors import TenutoError
from tenuto.util.secrets import redact
from tenuto.util.tasks import cancel, stay_cancelled
from tenuto.util.text import clean

STOP_GRACE = 0.1
"""Seconds that a cancelled tool gets to clean up before the run goes on without it."""
SHARED_CHARS = 400
DIFF_CHARS = 100_000
_BLOCKED = "Not run: an earlier call that timed out is still running, and this one conflicts with it."


@dataclass(frozen=True, slots=True)
class PreparedCall:
    call: ToolCall
    tool: Tool
    arguments: Arguments
    effects: Effects


class RunningBatch:
    """What the calls of one reply share."""

    def __init__(self, agent: AgentRuntime, calls: int) -> None:
        self.agent, self.open_calls = agent, agent.state.batch.calls
        self.output_budget = OutputBudget(agent.sizer, agent.route, calls, agent.shared.recorder)
        agent.result_chars = self.output_budget.result_chars
        self.slots = asyncio.Semaphore(PARALLEL_CALLS)
        self.preparing = asyncio.Lock()
        self.had_effects = False


async def run_call(batch: RunningBatch, prepared: PreparedCall) -> None:
    agent, tool = batch.agent, prepared.tool
    ctx, permit = agent.tool_context(prepared.call.id), partial(tool.permit, prepared.arguments)
    if reason := await agent.shared.approvals.refusal(ctx, prepared.call, permit):
        return finish(batch, prepared.call, "declined", ToolOutput(reason), counts=not tool.stall_exempt)
    if tool.delegates:
        return await _execute(batch, prepared, None)
    async with batch.slots:
        lock = await agent.shared.call_locks.acquire(prepared.effects, max(agent.tool_timeout, TOOL_TIMEOUT))
        if not lock:
            return finish(batch, prepared.call, "never_started", ToolOutput(_BLOCKED))
        return await _execute(batch, prepared, lock)


async def _execute(batch: RunningBatch, prepared: PreparedCall, lock: CallLock | None) -> None:
    agent, call, tool = batch.agent, prepared.call, prepared.tool
    ctx, hooks = agent.tool_context(call.id), agent.shared.wiring.after_call
    try:
        await _record_start(batch, prepared)
    except BaseException:
        if lock:
            agent.shared.call_locks.release(lock)
        raise
    began, limit = agent.clock.now(), agent.tool_timeout if tool.timeout is None else tool.timeout
    task = asyncio.create_task(_output(ctx, prepared))
    if lock:
        task.add_done_callback(lambda _: agent.shared.call_locks.release(lock))
    output = None
    try:
        await asyncio.wait([task], timeout=None if limit == math.inf else limit)
        output = await _after_hooks(hooks, ctx, call, task.result()) if task.done() else _timed_out(limit)
    finally:
        if not task.done():
            if lock:
                lock.overdue = True
            await cancel([task], 1.0 if tool.delegates else STOP_GRACE)
        # A call that got to its end as the run was stopped keeps its result.
        if output is None and task.done() and not task.cancelled():
            output = task.result()
        if output:
            state: CallState = "timed_out" if output.timed_out else "error" if output.is_error else "ok"
            finish(batch, call, state, output, agent.clock.now() - began, counts=not tool.stall_exempt)


async def _record_start(batch: RunningBatch, prepared: PreparedCall) -> None:
    """A call with effects runs only after its start is on disk, so that a resume never repeats it."""
    agent, call, read_only = batch.agent, prepared.call, prepared.effects.read_only
    has_effects = not read_only and not prepared.tool.delegates
    async with batch.preparing if has_effects else nullcontext():
        if has_effects and not batch.had_effects:
            for hook in agent.shared.wiring.before_effects:
                await hook(agent)
            batch.had_effects = True
    agent.record(ToolStarted(call.id, call.name, call.arguments, read_only), sync=has_effects)
    if has_effects:
        await agent.flush()


async def _output(ctx: ToolContext[Any], prepared: PreparedCall) -> ToolOutput:
    try:
        return await prepared.tool.run(ctx, prepared.arguments)
    except (Exception, SystemExit) as error:
        return ToolOutput(describe_fault(error), is_error=True)
    except asyncio.CancelledError:
        stay_cancelled()
        return ToolOutput("The tool cancelled itself. Try again, or try another way.", is_error=True)


async def _after_hooks(
    hooks: list[AfterCall], ctx: ToolContext[Any], call: ToolCall, output: ToolOutput
) -> ToolOutput:
    for hook in hooks:
        try:
            output = await hook(ctx, call, output)
        except Exception as error:
            output = replace(output, text=f"{output.text}\n[A hook failed afterwards: {error!r}]")
    return output


def _timed_out(limit: float) -> ToolOutput:
    advice = "It may have done part of its work. Check that, then try something smaller or different."
    return ToolOutput(f"The call timed out after {limit:g} seconds. {advice}", is_error=True, timed_out=True)


def describe_fault(error: BaseException) -> str:
    if isinstance(error, TenutoError):
        return str(error)
    return f"{type(error).__name__}: {error}\nFix the cause, or try another way."


def finish(
    batch: RunningBatch,
    call: ToolCall,
    state: CallState,
    output: ToolOutput,
    seconds: float = 0.0,
    counts: bool = True,
) -> None:
    open_call = batch.open_calls[call.id]
    if open_call.finished:
        return
    text, left_out = batch.output_budget.admit(call.id, output)
    event = ToolFinished(
        call.id,
        call.name,
        state,
        text if text.strip() else "(no output)",
        output.images,
        round(seconds, 6),
        digest=result_digest(output.text, *(image.data for image in output.images)) if counts else None,
        clipped_chars=left_out,
        diff=redact(clean(output.diff[:DIFF_CHARS])) if output.diff else None,
    )
    batch.agent.record(event, sync=bool(open_call.started and not open_call.started.read_only))


def share_result(batch: RunningBatch, prepared: PreparedCall, original: PreparedCall) -> None:
    """Give a duplicate call the original's result, or a pointer to it."""
    first, call = batch.open_calls[original.call.id].finished, prepared.call
    if first and not batch.open_calls[call.id].finished:
        short = len(first.content) <= SHARED_CHARS and not first.images
        text = first.content if short else f"The same as the result of call {first.call_id}, above."
        batch.agent.record(ToolFinished(call.id, call.name, first.state, text, collapsed_into=first.call_id))
