"""A check: the run is complete only once a command or a function accepts its work."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from functools import partial
from pathlib import Path
from typing import Any

from tenuto.core.events import Progress, WarningRaised
from tenuto.core.plugin import Wiring
from tenuto.core.tool import Runtime, ToolContext
from tenuto.plugins.user_code import Overdue, call_back, command_fault, fault, objection
from tenuto.util.errors import SettingsError
from tenuto.util.text import one_line
from tenuto.workspace.process import run_command

FAILED = "The work isn't done: {check} failed. {problem}\n\nFix the cause, then answer again."
TOO_SLOW = "The check timed out. If it needs longer, raise --tool-timeout (tool_timeout)."


class Check:
    def __init__(self, check: str | Callable[..., Any], _: object = None) -> None:
        if not (callable(check) or (isinstance(check, str) and check.strip() and "\0" not in check)):
            raise SettingsError(f"The check must be a command or a function, not {check!r:.80}.")
        self._check = check

    @asynccontextmanager
    async def attach(self, runtime: Runtime, wiring: Wiring) -> AsyncIterator[None]:
        wiring.reviews.append(
            partial(self._review, runtime, wiring.workspace.root if wiring.workspace else None)
        )
        yield

    async def _review(self, runtime: Runtime, folder: Path | None, answer: str) -> str | None:
        check = self._check
        name = f"the check `{one_line(check, 500)}`" if isinstance(check, str) else "the check"
        try:
            if isinstance(check, str):
                runtime.record(Progress(f"Running {name}"))
                problem = await self._run(runtime, folder, check, answer)
            else:
                ctx = ToolContext(runtime.context, conversation=runtime.conversation)
                problem = objection(await call_back(check, ctx, answer, limit=runtime.tool_timeout))
        except Exception as error:
            if isinstance(error, Overdue):
                runtime.record(WarningRaised(TOO_SLOW))
            problem = fault(error)
        return problem and FAILED.format(check=name, problem=problem)

    async def _run(self, runtime: Runtime, folder: Path | None, command: str, answer: str) -> str | None:
        done = await run_command(
            command,
            cwd=folder,
            timeout=runtime.tool_timeout,
            stdin=answer.encode(errors="replace"),
            runtime=runtime,
        )
        if done.timed_out:
            runtime.record(WarningRaised(TOO_SLOW))
        return command_fault(done, runtime.tool_timeout)
