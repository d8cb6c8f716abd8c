"""`give_up`: an honest way to end a task that can't be done."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from tenuto.core.errors import ToolError
from tenuto.core.plugin import Wiring
from tenuto.core.tool import Arguments, Effects, Runtime, ToolContext, ToolOutput
from tenuto.tools.builtin.declare import Param, builtin


async def _run(_: ToolContext[Any], arguments: Arguments) -> ToolOutput:
    if not (reason := arguments["reason"].strip()):
        raise ToolError("The reason is empty. Say what is in the way, and what you tried.")
    return ToolOutput(reason, blocked=True)


_TOOL = builtin(
    "give_up",
    "End the run if the task can't be done honestly. Say what is in the way, and what is done.",
    {"reason": Param("string")},
    _run,
    effects=lambda _: Effects(read_only=True, paths=()),
    ends_run=True,
)


class GiveUp:
    """Offers the tool, unless the agent has one of that name."""

    @asynccontextmanager
    async def attach(self, runtime: Runtime, wiring: Wiring) -> AsyncIterator[None]:
        if all(tool.name != _TOOL.name for tool in wiring.tools):
            wiring.tools.append(_TOOL)
        yield


GIVE_UP = GiveUp()
