"""`todo`: the model's own plan. It is an event, so it outlasts a summary and a resume."""

from typing import Any, Literal

from tenuto.core.errors import ToolError
from tenuto.core.events import Todo, TodosUpdated
from tenuto.core.tool import Arguments, Effects, Tool, ToolContext, ToolOutput, runtime_of
from tenuto.permissions.policy import Policy
from tenuto.tools.builtin.declare import Param, builtin
from tenuto.util.text import one_line

MOST_ITEMS = 100
_STATUSES: dict[str, Literal["pending", "in_progress", "done"]] = {
    "pending": "pending",
    "in_progress": "in_progress",
    "done": "done",
    "completed": "done",
}
_ITEM = {
    "type": "object",
    "properties": {
        "text": {"type": "string"},
        "status": {"type": "string", "enum": ["pending", "in_progress", "done"]},
    },
    "required": ["text", "status"],
}


def todo(policy: Policy) -> Tool:
    async def run(ctx: ToolContext[Any], arguments: Arguments) -> ToolOutput:
        if len(arguments["items"]) > MOST_ITEMS:
            raise ToolError(f"The list can hold {MOST_ITEMS} items. Merge some.")
        items = tuple(map(_item, arguments["items"]))
        runtime_of(ctx).record(TodosUpdated(items=items))
        return ToolOutput("\n".join(f"[{item.status}] {item.text}" for item in items) or "The list is empty.")

    return builtin(
        "todo",
        "Replace your to-do list. Use it for tasks of many steps.",
        {"items": Param("array", items=_ITEM)},
        run,
        effects=lambda _: Effects(read_only=True, paths=()),
        permit=lambda _: policy.judge("todo"),
        collapse=False,
    )


def _item(given: object) -> Todo:
    fields = given if isinstance(given, dict) else {"text": given}
    text = fields.get("text", fields.get("content"))
    status = _STATUSES.get(str(fields.get("status") or "pending").lower().replace(" ", "_").replace("-", "_"))
    if not isinstance(text, str) or not text.strip() or not status:
        raise ToolError('Each item must be {"text": "...", "status": "pending", "in_progress" or "done"}.')
    return Todo(one_line(text, 500), status)
