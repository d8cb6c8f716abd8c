"""`wait`: block on a background job, or for a time, so that a model needn't poll."""

import asyncio
import math
from contextlib import suppress
from typing import Any

from tenuto.core.errors import ToolError
from tenuto.core.tool import Arguments, Effects, Tool, ToolContext, ToolOutput, runtime_of
from tenuto.tools.builtin.declare import Param, builtin
from tenuto.tools.builtin.shell.report import attended, report
from tenuto.util.tasks import in_thread
from tenuto.util.text import clean
from tenuto.workspace.jobs import ShellJob
from tenuto.workspace.local import LocalWorkspace

LONGEST_WAIT = 24 * 3600
_SEARCH_SECONDS = 1.0
_UNSEARCHED_BYTES = 1 << 22
_OVERLAP_BYTES = 4096
"""A match may begin in output that was already searched."""


def wait(workspace: LocalWorkspace) -> Tool:
    async def run(ctx: ToolContext[Any], arguments: Arguments) -> ToolOutput:
        runtime = runtime_of(ctx)
        jobs = workspace.jobs(runtime)
        name, seconds, pattern = arguments["job"], arguments["seconds"], arguments["pattern"]
        if seconds is not None and not 0 <= seconds <= LONGEST_WAIT:
            raise ToolError(f"`seconds` must be from 0 to {LONGEST_WAIT}.")
        unreported = [job for job in jobs.background.values() if not job.end_reported]
        if not (name or pattern) and seconds is not None:
            await asyncio.sleep(seconds)
            states = "".join(f" Job {job.name} {job.outcome}." for job in unreported)
            return ToolOutput(f"Waited {seconds:g} seconds.{states}")
        if not name and not unreported:
            raise ToolError("No job is running. Give `seconds` to wait for a time.")
        job, printed = jobs.find(name) if name else unreported[-1], False
        seconds = runtime.tool_timeout if seconds is None else seconds
        async with attended(ctx, workspace, job, "wait"):
            if pattern:
                printed = await _prints(job, pattern, seconds)
            if await job.process.wait(0 if pattern else seconds):
                await jobs.release(job)
        found = f", and {'printed' if printed else 'did not print'} the pattern" if pattern else ""
        footer = f"Job {job.name} {job.outcome}{found}"
        return await report(ctx, workspace, job, footer, is_error=bool(job.process.status))

    params = {
        "job": Param("string", default=""),
        "seconds": Param("number", default=None),
        "pattern": Param("string", "Regex. Return once the job prints it", default=""),
    }
    return builtin(
        "wait",
        "Wait up to `seconds` for a background job to end, and get its new output. With no job, sleep.",
        params,
        run,
        effects=lambda _: Effects(read_only=True, paths=()),
        permit=lambda _: workspace.policy.judge("wait"),
        timeout=math.inf,
        collapse=False,
        stall_exempt=True,
    )


async def _prints(job: ShellJob, pattern: str, seconds: float) -> bool:
    """Whether the output that the model hasn't seen matches, by the job's end or within the time."""
    unsearched, news = bytearray(job.output.peek().encode()), asyncio.Event()

    def collect(data: bytes) -> None:
        unsearched.extend(data)
        del unsearched[:-_UNSEARCHED_BYTES]
        news.set()

    ending = asyncio.create_task(job.process.wait(seconds))
    ending.add_done_callback(lambda _: news.set())
    job.output.listeners.append(collect)
    try:
        while True:
            news.clear()
            last, text = ending.done(), unsearched.decode(errors="replace")
            del unsearched[:-_OVERLAP_BYTES]
            if (found := await in_thread(_matches, pattern, text)) or last:
                return found
            await news.wait()
    finally:
        job.output.listeners.remove(collect)
        ending.cancel()


def _matches(pattern: str, output: str) -> bool:
    """As plain text too, since a model may mean the brackets in `[ready]`."""
    import regex

    text = clean(output)
    try:
        with suppress(regex.error, RecursionError):
            return pattern in text or bool(
                regex.search(pattern, text, regex.MULTILINE, timeout=_SEARCH_SECONDS)
            )
    except TimeoutError:
        raise ToolError("The pattern takes too long to match. Give a simpler one.") from None
    return False
