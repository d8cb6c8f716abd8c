"""`wait`: block on a background job, or for a time, so that a model needn't poll."""

import asyncio
import math
from typing import Any

from tenuto.core.errors import ToolError
from tenuto.core.tool import Arguments, Effects, Tool, ToolContext, ToolOutput, runtime_of
from tenuto.tools.builtin.declare import Param, builtin
from tenuto.workspace.local import LocalWorkspace

LONGEST_WAIT = 24 * 3600


def wait(workspace: LocalWorkspace) -> Tool:
    async def run(ctx: ToolContext[Any], arguments: Arguments) -> ToolOutput:
        runtime = runtime_of(ctx)
        jobs, name, seconds = workspace.jobs(runtime), arguments["job"], arguments["seconds"]
        if seconds is not None and not 0 <= seconds <= LONGEST_WAIT:
            raise ToolError(f"`seconds` must be from 0 to {LONGEST_WAIT}.")
        if not name and seconds is not None:
            await asyncio.sleep(seconds)
            states = "".join(f" Job {job.name} {job.outcome}." for job in jobs.live if job.name)
            return ToolOutput(f"Waited {seconds:g} seconds.{states}")
        unreported = [job for job in jobs.live if job.name]
        if not name and not unreported:
            raise ToolError("No job is running. Give `seconds` to wait for a time.")
        job = jobs.find(name) if name else unreported[-1]
        if await job.process.wait(runtime.tool_timeout if seconds is None else seconds):
            await jobs.release(job)
        return await job.report(f"Job {job.name} {job.outcome}", is_error=bool(job.process.status))

    return builtin(
        "wait",
        "Wait up to `seconds` for a background job to end, and get its new output. With no job, sleep.",
        {"job": Param("string", default=""), "seconds": Param("number", default=None)},
        run,
        effects=lambda _: Effects(read_only=True, paths=()),
        permit=lambda _: workspace.policy.judge("wait"),
        timeout=math.inf,
        collapse=False,
        stall_exempt=True,
    )
