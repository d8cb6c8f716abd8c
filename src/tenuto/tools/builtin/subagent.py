"""`spawn_subagent`. The run does the work; this is its face to the model."""

import math
from typing import Any

from tenuto.core.errors import ToolError
from tenuto.core.model import ToolDefinition
from tenuto.core.tool import Arguments, Effects, Tool, ToolContext, ToolOutput, runtime_of


def _validate(arguments: Arguments) -> Arguments:
    task, background = arguments.get("task"), arguments.get("background") or False
    if not isinstance(task, str) or not task.strip() or not isinstance(background, bool):
        raise ToolError("Invalid arguments. Give `task` as text, and `background`, if at all, as a boolean.")
    return {"task": task, "background": background}


async def _run(ctx: ToolContext[Any], arguments: Arguments) -> ToolOutput:
    return await runtime_of(ctx).spawn(ctx.call_id, arguments["task"], arguments["background"])


SPAWN_SUBAGENT = Tool(
    definition=ToolDefinition(
        "spawn_subagent",
        "Hand a task to an agent that has your tools but none of your context, and get only its answer. "
        "With background, you go on and it reports later.",
        {
            "type": "object",
            "properties": {"task": {"type": "string"}, "background": {"type": "boolean"}},
            "required": ["task"],
        },
    ),
    run=_run,
    validate=_validate,
    effects=lambda _: Effects(independent=True),
    timeout=math.inf,
    delegates=True,
)
