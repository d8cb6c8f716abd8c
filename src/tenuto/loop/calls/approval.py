"""Whether a call may run: the tool's own permission, then a person, then the hooks."""

import asyncio
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from tenuto.core.errors import ToolError
from tenuto.core.events import ApprovalAnswered, ApprovalRequested
from tenuto.core.messages import ToolCall
from tenuto.core.plugin import BeforeCall
from tenuto.core.tool import Approval, Approver, Permission, ToolContext, runtime_of
from tenuto.util.tasks import stay_cancelled

_ADVICE = "Don't repeat the call. Go on without it, or say what you need."
Permit = Callable[[], Permission]


class Approvals:
    """One for a run, so that the approver gets one question at a time."""

    def __init__(self, approver: Approver | None, hooks: Sequence[BeforeCall]) -> None:
        self._approver, self._hooks, self._lock = approver, hooks, asyncio.Lock()

    async def refusal(self, ctx: ToolContext[Any], call: ToolCall, permit: Permit) -> str | None:
        """What to tell the model, if the call may not run. An approver or hook that raises refuses it."""
        try:
            reason = await self._permission(ctx, call, permit)
            for hook in self._hooks:
                reason = reason or await hook(ctx, call)
        except ToolError as error:
            reason = str(error)
        except Exception as error:
            reason = f"Its approval failed with {error!r}"
        stay_cancelled()
        return f"The call was declined, and not run. {reason.rstrip('.')}. {_ADVICE}" if reason else None

    async def _permission(self, ctx: ToolContext[Any], call: ToolCall, permit: Permit) -> str | None:
        if (permission := permit()).decision == "ask" and self._approver:
            async with self._lock:
                # An answer to the call ahead may have changed the rules.
                if (permission := permit()).decision == "ask":
                    return await _ask(self._approver, ctx, call, permission)
        return None if permission.decision == "allow" else permission.reason or "It isn't allowed"


async def _ask(ask: Approver, ctx: ToolContext[Any], call: ToolCall, permission: Permission) -> str | None:
    runtime = runtime_of(ctx)
    request = Approval(
        call_id=call.id,
        name=call.name,
        arguments=call.arguments,
        reason=permission.reason,
        rule=permission.rule,
        preview=permission.preview,
        conversation=ctx.conversation,
        context=ctx.context,
    )
    runtime.record(ApprovalRequested(call.id, call.name, permission.reason))
    answer: Any = False
    try:
        with runtime.waiting_for_person():
            pending: Any = ask(request)
            answer = await pending if inspect.isawaitable(pending) else pending
    finally:
        runtime.record(ApprovalAnswered(call.id, answer is True))
    if answer is True:
        return None
    return f"The user said: {answer}" if isinstance(answer, str) and answer.strip() else "The user said no"
