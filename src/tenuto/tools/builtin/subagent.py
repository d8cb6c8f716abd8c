"""`spawn_subagent`, as the model sees it. loop/subagents.py runs the sub-agent."""

import math
from typing import Any

from tenuto.core.tool import Arguments, Effects, ToolContext, ToolOutput, runtime_of
from tenuto.tools.builtin.declare import Param, builtin


async def _run(ctx: ToolContext[Any], arguments: Arguments) -> ToolOutput:
    return await runtime_of(ctx).spawn(ctx.call_id, arguments["task"], arguments["background"])


SPAWN_SUBAGENT = builtin(
    "spawn_subagent",
    "Hand a task to an agent that has your tools but none of your context, and get only its answer. "
    "With background, you go on and it reports later.",
    {"task": Param("string"), "background": Param("boolean", default=False)},
    _run,
    effects=lambda _: Effects(independent=True),
    timeout=math.inf,
    delegates=True,
)
