"""An Agent as another's tool. It works as a sub-agent, in its caller's journal and under the same caps."""

import math
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any

from tenuto.core.calls.subagent import Subagent, report_of
from tenuto.core.errors import ToolError
from tenuto.core.events import WarningRaised
from tenuto.core.model import ToolDefinition
from tenuto.core.plugin import Wiring
from tenuto.core.tool import Arguments, Effects, Runtime, Tool, ToolContext, ToolOutput, runtime_of
from tenuto.plugins.assembly import Assembly
from tenuto.util.validate import require_tool_name, require_type

UNLIMITED = (
    "An agent that is used as a tool has {}, which doesn't bind it there. Give its caller that spend_limit."
)
_SCHEMA = {
    "type": "object",
    "properties": {
        "task": {"type": "string", "description": "All it needs to know: it can't see this chat."}
    },
    "required": ["task"],
}


class OtherAgent:
    """It is its tool's plugin, so that the caller closes its connections and checkpoints its workspaces."""

    def __init__(
        self,
        subagent: Subagent,
        assembly: Assembly,
        accounts: Sequence[Any],
        aclose: Callable[[], Awaitable[None]],
    ) -> None:
        self._subagent, self._assembly, self.aclose = subagent, assembly, aclose
        self._accounts = accounts
        self.workspaces = assembly.workspaces

    def subagent(self) -> Subagent:
        return replace(self._subagent, plugins=self._assembly.plugins(None))

    @asynccontextmanager
    async def attach(self, runtime: Runtime, wiring: Wiring) -> AsyncIterator[None]:
        for account in self._accounts:
            if account not in runtime.locals.get(type(account), ()):
                runtime.record(WarningRaised(UNLIMITED.format(account.description)))
        yield


def agent_tool(name: str, description: str, other: OtherAgent, ends_run: bool) -> Tool:
    require_tool_name(name)
    require_type("description", description, str)

    async def run(ctx: ToolContext[Any], arguments: Arguments) -> ToolOutput:
        child = await runtime_of(ctx).run_subagent(ctx.call_id, arguments["task"], other.subagent())
        report = report_of(child)
        assert child.run.finished
        if ends_run and child.run.finished.stop_reason != "completed":
            # Half an answer must not end the caller's run as `completed`.
            return ToolOutput(report.text, is_error=True)
        return report

    return Tool(
        definition=ToolDefinition(name, description or "", _SCHEMA),
        run=run,
        validate=_validate,
        effects=lambda _: Effects(independent=True),
        timeout=math.inf,
        delegates=True,
        ends_run=ends_run,
        plugin=other,
    )


def _validate(arguments: Arguments) -> Arguments:
    if not isinstance(arguments.get("task"), str):
        raise ToolError('Invalid arguments. Call it again with {"task": "what to do"}.')
    return arguments
