"""One tool call: permitted, entered in the ledger, run against its time limit, and given its one result."""

import asyncio
import math
from contextlib import nullcontext
from dataclasses import dataclass, replace

from tenuto.core.call_history import result_digest
from tenuto.core.events import ToolFinished, ToolStarted
from tenuto.core.limits import PARALLEL_CALLS, TOOL_TIMEOUT
from tenuto.core.messages import ToolCall
from tenuto.core.result import CallState
from tenuto.core.tool import Arguments, Effects, Tool, ToolOutput
from tenuto.loop.calls.approval import refusal
from tenuto.loop.calls.locks import Pass
from tenuto.loop.calls.output import Allowance
from tenuto.loop.runtime import ActiveRun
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
class Job:
    call: ToolCall
    tool: Tool
    arguments: Arguments
    effects: Effects


class Batch:
    """What the calls of one reply share."""

    def __init__(self, run: ActiveRun, calls: int) -> None:
        self.run, self.lines = run, run.state.batch
        self.allowance = Allowance(run, calls)
        self.places = asyncio.Semaphore(PARALLEL_CALLS)
        self.preparing = asyncio.Lock()
        self.had_effects = False


async def run_call(batch: Batch, job: Job) -> None:
    run, tool = batch.run, job.tool
    if reason := await refusal(run, job.call, tool, job.arguments):
        return finish(batch, job.call, "declined", ToolOutput(reason), counts=not tool.stall_exempt)
    if tool.delegates:
        return await _execute(batch, job, None)
    async with batch.places:
        taken = await run.tree.traffic.enter(job.effects, max(run.tool_timeout, TOOL_TIMEOUT))
        if not taken:
            return finish(batch, job.call, "never_started", ToolOutput(_BLOCKED))
        return await _execute(batch, job, taken)


async def _execute(batch: Batch, job: Job, taken: Pass | None) -> None:
    run, tool = batch.run, job.tool
    try:
        await _enter_in_ledger(batch, job)
    except BaseException:
        if taken:
            run.tree.traffic.leave(taken)
        raise
    began, limit = run.clock.now(), run.tool_timeout if tool.timeout is None else tool.timeout
    task = asyncio.create_task(_output(run, job))
    if taken:
        task.add_done_callback(lambda _: run.tree.traffic.leave(taken))
    output = None
    try:
        await asyncio.wait([task], timeout=None if limit == math.inf else limit)
        output = await _after_hooks(run, job, task.result()) if task.done() else _timed_out(limit)
    finally:
        if not task.done():
            if taken:
                taken.overdue = True
            await cancel([task], 1.0 if tool.delegates else STOP_GRACE)
        # A call that got to its end as the run was stopped keeps its result.
        if output is None and task.done() and not task.cancelled():
            output = task.result()
        if output:
            state: CallState = "timed_out" if output.timed_out else "error" if output.is_error else "ok"
            finish(batch, job.call, state, output, run.clock.now() - began, counts=not tool.stall_exempt)


async def _enter_in_ledger(batch: Batch, job: Job) -> None:
    """A call with effects starts only once a power cut could no longer hide that it had."""
    run, call = batch.run, job.call
    has_effects = not job.effects.read_only and not job.tool.delegates
    async with batch.preparing if has_effects else nullcontext():
        if has_effects and not batch.had_effects:
            for hook in run.tree.wiring.before_effects:
                await hook(run)
            batch.had_effects = True
    run.record(ToolStarted(call.id, call.name, call.arguments, job.effects.read_only), sync=has_effects)
    if has_effects:
        await run.flush()


async def _output(run: ActiveRun, job: Job) -> ToolOutput:
    try:
        return await job.tool.run(run.tool_context(job.call.id), job.arguments)
    except (Exception, SystemExit) as error:
        return ToolOutput(describe_fault(error), is_error=True)
    except asyncio.CancelledError:
        stay_cancelled()
        return ToolOutput("The tool cancelled itself. Try again, or try another way.", is_error=True)


async def _after_hooks(run: ActiveRun, job: Job, output: ToolOutput) -> ToolOutput:
    for hook in run.tree.wiring.after_call:
        try:
            output = await hook(run.tool_context(job.call.id), job.call, output)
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
    batch: Batch,
    call: ToolCall,
    state: CallState,
    output: ToolOutput,
    seconds: float = 0.0,
    counts: bool = True,
) -> None:
    line = batch.lines[call.id]
    if line.finished:
        return
    text, left_out = batch.allowance.admit(call.id, output)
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
    batch.run.record(event, sync=bool(line.started and not line.started.read_only))


def share_result(batch: Batch, job: Job, twin: Job) -> None:
    """Give an identical call its twin's result, or a pointer to it."""
    first, call = batch.lines[twin.call.id].finished, job.call
    if first and not batch.lines[call.id].finished:
        short = len(first.content) <= SHARED_CHARS and not first.images
        text = first.content if short else f"The same as the result of call {first.call_id}, above."
        batch.run.record(ToolFinished(call.id, call.name, first.state, text, collapsed_into=first.call_id))
