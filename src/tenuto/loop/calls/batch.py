"""A batch of tool calls. They run together, except that calls which conflict keep the model's order."""

import asyncio
import logging

from tenuto.core.call_history import call_key
from tenuto.core.errors import ToolError
from tenuto.core.events import WarningRaised
from tenuto.core.messages import ToolCall
from tenuto.core.tool import ToolOutput
from tenuto.loop.calls.call import Batch, Job, describe_fault, finish, run_call, share_result
from tenuto.loop.calls.locks import conflict
from tenuto.loop.lifecycle.unfinished import CLEANUP_GRACE, MissingResults
from tenuto.loop.runtime import ActiveRun
from tenuto.util.tasks import cancel


async def run_batch(run: ActiveRun) -> None:
    lines = [line for line in run.state.batch.values() if not line.finished]
    batch = Batch(run, len(lines))
    jobs = [job for line in lines if (job := _prepare(batch, line.call))]
    if len(jobs) == 1:
        await run_call(batch, jobs[0])
    elif jobs:
        await _run_together(batch, jobs)
    if missing := [line.call.id for line in lines if not line.finished]:
        logging.getLogger("tenuto").error("missing results: %s", ", ".join(missing))
        raise MissingResults(missing)
    for hook in run.tree.wiring.after_effects if batch.had_effects else ():
        try:
            await hook(run)
        except OSError as error:
            run.record(WarningRaised(describe_fault(error)))


def _prepare(batch: Batch, call: ToolCall) -> Job | None:
    """A call that can't run gets its error result here."""
    tools = batch.run.tools
    try:
        if call.problem:
            raise ToolError(call.problem)
        if not (tool := tools.get(call.name) or batch.run.tree.wiring.undeclared.get(call.name)):
            choices = f"Use one of: {', '.join(tools)}." if tools else "Answer without tools."
            raise ToolError(f"There is no tool named {call.name}. {choices}")
        arguments = tool.validate(call.arguments)
        return Job(call, tool, arguments, tool.effects(arguments))
    except Exception as error:
        finish(batch, call, "error", ToolOutput(describe_fault(error)))
        return None


async def _run_together(batch: Batch, jobs: list[Job]) -> None:
    tasks: list[asyncio.Task[None]] = []
    keys = [call_key(job.call) if job.effects.read_only and job.tool.collapse else None for job in jobs]

    async def in_turn(index: int) -> None:
        job = jobs[index]
        earlier = [i for i in range(index) if conflict(job.effects, jobs[i].effects)]
        since_write = range(earlier[-1] + 1 if earlier else 0, index)
        twin = next((i for i in since_write if keys[index] and keys[i] == keys[index]), None)
        if twin is not None:
            await asyncio.wait([tasks[twin]])
            return share_result(batch, job, jobs[twin])
        if earlier:
            await asyncio.wait([tasks[i] for i in earlier])
        return await run_call(batch, job)

    tasks += [asyncio.create_task(in_turn(index)) for index in range(len(jobs))]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_EXCEPTION)
    finally:
        await cancel(tasks, CLEANUP_GRACE)
    for task in tasks:
        if task in done and not task.cancelled():
            task.result()
