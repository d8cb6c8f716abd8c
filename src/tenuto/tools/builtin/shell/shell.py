"""`shell`: run a command, and wait for it or leave it in the background."""

import asyncio
import math
import re
from typing import Any

from tenuto.core.errors import ToolError
from tenuto.core.tool import Arguments, Effects, Permission, Tool, ToolContext, ToolOutput, runtime_of
from tenuto.permissions.shell.read_only import is_read_only
from tenuto.tools.builtin.declare import Param, builtin
from tenuto.workspace.jobs import MOST_JOBS, Jobs, ShellJob
from tenuto.workspace.local import LocalWorkspace

LONGEST_COMMAND = 120_000
"""In bytes. Linux takes 128 KB in one argument."""
# Each command has its own shell, and in the sandbox its own pids, so `kill %N` is handled here.
_KILL_JOB = re.compile(r"\s*kill\s+(?:-\w+\s+)?%(\d+)\s*")


def shell(workspace: LocalWorkspace) -> Tool:
    def permit(arguments: Arguments) -> Permission:
        if _KILL_JOB.fullmatch(arguments["command"]):
            return workspace.policy.judge("shell")
        return workspace.policy.judge_command(arguments["command"])

    async def run(ctx: ToolContext[Any], arguments: Arguments) -> ToolOutput:
        runtime = runtime_of(ctx)
        command, seconds, jobs = arguments["command"], arguments["timeout"], workspace.jobs(runtime)
        if kill := _KILL_JOB.fullmatch(command):
            job = jobs.find(kill[1])
            await _end(job, "was stopped")
            return await job.report(f"Job {job.name} {job.outcome}", is_error=False)
        if arguments["background"] and len(jobs.running()) >= MOST_JOBS:
            raise ToolError(
                f"{MOST_JOBS} jobs are running already. Wait for one, or stop one with `kill %N`."
            )
        job = await jobs.start(runtime, command)
        try:
            await job.process.begin()
            if arguments["background"]:
                return _put_in_background(jobs, job, seconds)
            return await _wait_for(jobs, job, seconds or runtime.tool_timeout)
        except BaseException:
            await job.process.end(hurry=True)
            raise

    params = {
        "command": Param("string"),
        "timeout": Param("number", "Seconds", default=0),
        "background": Param("boolean", "Return a job at once, for wait", default=False),
    }
    return builtin(
        "shell",
        "Run a bash command in the workspace. Each call has a new shell and no stdin.",
        params,
        run,
        effects=_effects,
        permit=permit,
        timeout=math.inf,
    )


def _effects(arguments: Arguments) -> Effects:
    command: str = arguments["command"]
    if not command.strip() or "\0" in command:
        raise ToolError("The command is empty, or holds a NUL. Give a line of bash.")
    if len(command.encode(errors="replace")) > LONGEST_COMMAND:
        raise ToolError("The command is too long. Put it in a script with write_file, and run that.")
    if arguments["timeout"] < 0:
        raise ToolError("`timeout` can't be negative. Give it in seconds.")
    return Effects(read_only=not arguments["background"] and is_read_only(command))


async def _wait_for(jobs: Jobs, job: ShellJob, seconds: float) -> ToolOutput:
    if not await job.process.wait(seconds):
        await job.process.end()
        await jobs.release(job)
        advice = "Give it a longer timeout, or run it with background=true"
        footer = f"The command timed out after {seconds:g} seconds, and was ended. {advice}"
        return await job.report(footer, is_error=True, timed_out=True)
    await jobs.release(job)
    failed = job.process.status != 0
    return await job.report(f"The command {job.outcome}" if failed else "", is_error=failed)


def _put_in_background(jobs: Jobs, job: ShellJob, seconds: float) -> ToolOutput:
    async def keep_time() -> None:
        if not await job.process.wait(seconds):
            await _end(job, f"timed out after {seconds:g} seconds")

    job.name = str(len(jobs.background) + 1)
    jobs.background[job.name] = job
    job.timer = asyncio.create_task(keep_time()) if seconds else None
    return ToolOutput(
        f'Started job {job.name}. Get its output with wait(job="{job.name}"), '
        f"or stop it with the command `kill %{job.name}`."
    )


async def _end(job: ShellJob, outcome: str) -> None:
    if job.process.status is None:
        job.ended_by = outcome
    await job.process.end()
