"""What the model and the user are shown of a command: while it runs, and as its result."""

import asyncio
import codecs
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from tenuto.core.events import ToolProgress
from tenuto.core.tool import Permission, ToolContext, ToolOutput, runtime_of
from tenuto.permissions.hosts import Origin
from tenuto.workspace.jobs import ShellJob
from tenuto.workspace.local import LocalWorkspace, withheld_note

_PROGRESS_SECONDS = 0.1
_PROGRESS_BYTES = 4096


@asynccontextmanager
async def attended(
    ctx: ToolContext[Any], workspace: LocalWorkspace, job: ShellJob, tool: str
) -> AsyncIterator[None]:
    """Within the block, the job's output is published as it comes, and a new host is put to the approver."""
    runtime, loop = runtime_of(ctx), asyncio.get_running_loop()
    unsent, timers = bytearray(), list[asyncio.TimerHandle]()
    decoder = codecs.getincrementaldecoder("utf-8")("replace")

    def publish() -> None:
        runtime.record(ToolProgress(ctx.call_id, decoder.decode(bytes(unsent))))
        unsent.clear()
        timers.clear()

    def collect(data: bytes) -> None:
        unsent.extend(data)
        del unsent[:-_PROGRESS_BYTES]
        if not timers:
            timers.append(loop.call_later(_PROGRESS_SECONDS, publish))

    async def ask(origin: Origin, permission: Permission) -> bool:
        reason = f"the command wants to reach {origin}, and {permission.reason}"
        asked = Permission("ask", reason, permission.rule, f"Connect to {origin}, for:\n{job.command}")
        return await runtime.approve(ctx, tool, {"command": job.command, "host": str(origin)}, asked)

    job.output.listeners.append(collect)
    try:
        async with workspace.jobs(runtime).hosts.asking(ask):
            yield
    finally:
        job.output.listeners.remove(collect)
        for timer in timers:
            timer.cancel()


async def report(
    ctx: ToolContext[Any], workspace: LocalWorkspace, job: ShellJob, footer: str, *, is_error: bool
) -> ToolOutput:
    """The output since the last report, then what the sandbox has to say, then `footer`."""
    runtime = runtime_of(ctx)
    jobs = workspace.jobs(runtime)
    undone = await jobs.put_back(job)
    job.end_reported = job.process.status is not None
    text, spill = job.output.take()
    notes = [*jobs.blocks(job, text), *undone]
    if job.process.status and not job.ended_by:
        # The brief lists them all, so a failure repeats only those that it mentions.
        said = f"{job.command}\n{text}"
        mentioned = [name for name in workspace.missed_variables(runtime, said) if name in said]
        notes += [withheld_note(mentioned)] if mentioned else []
    ending = "\n".join(f"[{note}]" for note in (*notes, footer) if note)
    text += ending if text.endswith("\n") or not (text and ending) else f"\n{ending}"
    return ToolOutput(text or "[No output]", is_error or bool(undone), spill=spill)
