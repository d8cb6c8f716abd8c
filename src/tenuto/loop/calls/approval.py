"""Whether a call may run: the tool's own permission, then a person, then the hooks."""

import inspect
from typing import Any

from tenuto.core.errors import ToolError
from tenuto.core.events import ApprovalAnswered, ApprovalRequested
from tenuto.core.messages import ToolCall
from tenuto.core.tool import Approval, Arguments, Permission, Tool
from tenuto.loop.runtime import AgentRuntime
from tenuto.util.tasks import stay_cancelled

_ADVICE = "Don't repeat the call. Go on without it, or say what you need."


async def refusal(agent: AgentRuntime, call: ToolCall, tool: Tool, arguments: Arguments) -> str | None:
    """What to tell the model, if the call may not run. A judge that breaks refuses."""
    try:
        reason = await _permission(agent, call, tool, arguments)
        for hook in agent.shared.wiring.before_call:
            reason = reason or await hook(agent.tool_context(call.id), call)
    except ToolError as error:
        reason = str(error)
    except Exception as error:
        reason = f"Its approval failed with {error!r}"
    stay_cancelled()
    return f"The call was declined, and not run. {reason.rstrip('.')}. {_ADVICE}" if reason else None


async def _permission(agent: AgentRuntime, call: ToolCall, tool: Tool, arguments: Arguments) -> str | None:
    permission = tool.permit(arguments)
    if permission.decision == "ask" and agent.options.approver:
        async with agent.shared.approval:
            # An answer to the call ahead may have changed the rules.
            permission = tool.permit(arguments)
            if permission.decision == "ask":
                return await _ask(agent, call, permission)
    return None if permission.decision == "allow" else permission.reason or "It isn't allowed"


async def _ask(agent: AgentRuntime, call: ToolCall, permission: Permission) -> str | None:
    assert agent.options.approver
    request = Approval(
        call_id=call.id,
        name=call.name,
        arguments=call.arguments,
        reason=permission.reason,
        rule=permission.rule,
        preview=permission.preview,
        conversation=agent.conversation,
        context=agent.context,
    )
    agent.record(ApprovalRequested(call.id, call.name, permission.reason))
    answer: Any = False
    try:
        with agent.waiting_for_person():
            pending: Any = agent.options.approver(request)
            answer = await pending if inspect.isawaitable(pending) else pending
    finally:
        agent.record(ApprovalAnswered(call.id, answer is True))
    if answer is True:
        return None
    return f"The user said: {answer}" if isinstance(answer, str) and answer.strip() else "The user said no"
