"""One attempt at one request. However it ends, what it cost is recorded."""

import asyncio
from collections.abc import Callable

from tenuto.context.boundaries import shortened
from tenuto.context.tokens import message_tokens
from tenuto.core.errors import ModelError
from tenuto.core.events import ContextRewritten, ReplyReceived, RequestFailed, RequestStarted
from tenuto.core.history import without_reasoning
from tenuto.core.limits import REPLY_BYTES
from tenuto.core.messages import AssistantMessage
from tenuto.core.model import Reply, Request
from tenuto.core.usage import Usage
from tenuto.loop.budget.sizing import Plan
from tenuto.loop.lifecycle.unfinished import STOPPED
from tenuto.loop.runtime import AgentRuntime
from tenuto.loop.step.deltas import DeltaPublisher, too_large
from tenuto.util.errors import TenutoError
from tenuto.util.secrets import without_password
from tenuto.util.tasks import stay_cancelled
from tenuto.util.text import encodable


class EmptyReply(ModelError):
    def __init__(self) -> None:
        super().__init__("The model sent an empty reply.")


async def send(
    agent: AgentRuntime,
    plan: Plan,
    deltas: DeltaPublisher,
    normalize: Callable[[Reply], AssistantMessage],
    timeout_factor: int,
) -> AssistantMessage:
    """Store the reply as `normalize` leaves it, or raise ModelError."""
    if agent.abandoned:
        # A request now would be cut at once, and could be billed from the parent's closing answer.
        await asyncio.Event().wait()
    route, info = plan.route, plan.route.info
    request = _build(agent, plan)
    with agent.shared.reservations.holding(agent.path, info.prices, plan.tokens + plan.margin, plan.output):
        agent.record(_started(agent, plan, request))
        started, sent = agent.state.history.request, False

        def record_failure(error: str, billed: bool, text: str = "") -> None:
            # A model that was slow to stop may find its request closed, and the next one begun.
            if agent.state.history.request is started:
                _record_failure(agent, plan, deltas, error, billed, text)

        try:
            await agent.flush()
            deltas.restart()
            sent = True
            timers = info.first_event_timeout * timeout_factor, info.gap_timeout * timeout_factor
            reply = await agent.options.delivery(route.model, request, deltas.on_delta, *timers)
            stay_cancelled()
            if len(reply.message.content) > REPLY_BYTES:
                raise too_large()
        except asyncio.CancelledError:
            text = encodable(deltas.text()) if sent and plan.purpose != "summary" else ""
            record_failure(STOPPED, sent, text if text.strip() else "")
            raise
        except TenutoError as error:
            record_failure(str(error), isinstance(error, ModelError) and error.billed)
            stay_cancelled()
            raise
        except Exception as error:
            record_failure(repr(error), sent)
            stay_cancelled()
            raise ModelError(f"{route.model.name} raised {error!r}.", "permanent") from error
        return _store(agent, plan, reply, normalize(reply), deltas)


def _build(agent: AgentRuntime, plan: Plan) -> Request:
    state, binds = agent.state, plan.route.info.binds_reasoning
    assert state.history.setup
    usual = plan.route is agent.route and not plan.left_out
    messages = shortened(state, plan.left_out, plan.end)
    return Request(
        system=state.history.setup.system,
        messages=list(map(without_reasoning, messages)) if binds and not usual else messages,
        tools=state.history.setup.tools,
        max_output_tokens=plan.output,
        notice=plan.notice,
        past_notices=dict(state.history.past_notices) if usual else {},
        text_only=plan.purpose != "step",
        reasoning=agent.options.reasoning if plan.route is agent.route else None,
        clear_results=binds and agent.options.compaction.mask,
        conversation=f"{agent.conversation}/{agent.path}" if agent.path else agent.conversation,
        memo=agent.memo() if usual and plan.end == len(state.messages) else {},
    )


def _started(agent: AgentRuntime, plan: Plan, request: Request) -> RequestStarted:
    return RequestStarted(
        purpose=plan.purpose,
        iteration=agent.state.iterations + (plan.purpose == "step"),
        model=plan.route.model.name,
        messages=plan.end,
        tools=len(request.tools),
        estimated_tokens=plan.tokens,
        max_output_tokens=plan.output,
        context_window=plan.route.window,
        notice=plan.notice,
        left_out=plan.left_out,
    )


def _record_failure(
    agent: AgentRuntime, plan: Plan, deltas: DeltaPublisher, error: str, billed: bool, text: str
) -> None:
    error = without_password(encodable(error))
    if not billed:
        return agent.record(RequestFailed(error))
    usage = Usage(plan.charged, output_tokens=min(deltas.output_tokens(), plan.output))
    if text:
        deltas.settle(text)
    return agent.record(RequestFailed(error, usage, plan.route.cost(usage), text))


def _store(
    agent: AgentRuntime, plan: Plan, reply: Reply, message: AssistantMessage, deltas: DeltaPublisher
) -> AssistantMessage:
    usage = reply.usage or Usage(plan.charged, output_tokens=min(message_tokens(reply.message), plan.output))
    cost = plan.route.cost(usage) if reply.cost_usd is None else reply.cost_usd
    has_text = bool(message.content.strip())
    if reply.finish == "refusal":
        error = ModelError(f"{plan.route.model.name} refused to answer. Rephrase the request.", "permanent")
        text = message.content if has_text and plan.purpose == "step" else ""
        deltas.settle(text)
        agent.record(RequestFailed(str(error), usage, cost, text))
        raise error
    if not (has_text or message.tool_calls or message.artifacts):
        agent.record(RequestFailed(str(EmptyReply()), usage, cost))
        raise EmptyReply
    deltas.settle(message.content)
    if reply.cleared_tokens > agent.state.history.cleared_tokens and plan.purpose == "step":
        after = usage.input_tokens
        agent.record(ContextRewritten("mask", after + reply.cleared_tokens, after, by_server=True))
    agent.record(ReplyReceived(message, usage, plan.purpose, reply.finish, cost, estimated=not reply.usage))
    return message
