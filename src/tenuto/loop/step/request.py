"""One attempt at one request. However it ends, what it cost is recorded."""

import asyncio
from collections.abc import Callable
from dataclasses import replace

from tenuto.context.boundaries import shortened
from tenuto.core.errors import ModelError
from tenuto.core.events import RequestStarted
from tenuto.core.fold.history import without_reasoning
from tenuto.core.limits import REPLY_BYTES
from tenuto.core.messages import AssistantMessage
from tenuto.core.model import Reply, Request
from tenuto.core.usage import Usage
from tenuto.loop.budget.sizing import Plan
from tenuto.loop.lifecycle.unfinished import STOPPED
from tenuto.loop.runtime import AgentRuntime
from tenuto.loop.step.deltas import DeltaPublisher, too_large
from tenuto.loop.step.markup import split_thinking
from tenuto.loop.step.outcome import record_cut, record_reply
from tenuto.util.errors import TenutoError
from tenuto.util.tasks import stay_cancelled
from tenuto.util.text import encodable


async def send(
    agent: AgentRuntime,
    plan: Plan,
    deltas: DeltaPublisher,
    normalize: Callable[[Reply], AssistantMessage],
    timers: tuple[float, float],
) -> AssistantMessage:
    """Store the reply as `normalize` leaves it, or raise ModelError."""
    try:
        message = await _attempt(agent, plan, deltas, normalize, timers)
    except ModelError:
        await agent.shared.reservations.update_funds()
        raise
    await agent.shared.reservations.update_funds()
    return message


async def _attempt(
    agent: AgentRuntime,
    plan: Plan,
    deltas: DeltaPublisher,
    normalize: Callable[[Reply], AssistantMessage],
    timers: tuple[float, float],
) -> AssistantMessage:
    if agent.abandoned:
        # A request now would be cut at once, and could be billed from the parent's closing answer.
        await asyncio.Event().wait()
    request = _build(agent, plan)
    with agent.shared.reservations.holding(agent.path, plan.hold()):
        agent.record(_started(agent, plan, request))
        started, sent = agent.state.history.request, False

        def record_failure(error: str, billed: bool, text: str = "") -> None:
            # A model that was slow to stop may find its request closed, and the next one begun.
            if agent.state.history.request is started:
                streamed = deltas.output_tokens() if billed else None
                if text:
                    deltas.settle(text)
                record_cut(agent, plan, error, streamed, text)

        try:
            await agent.flush()
            deltas.restart()
            sent = True
            reply = await agent.options.delivery(plan.route.model, request, deltas.on_delta, *timers)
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
            raise ModelError(f"{plan.route.model.name} raised {error!r}.", "permanent") from error
        if (message := split_thinking(reply.message)) is not reply.message:
            reply = replace(reply, message=message)
        record_reply(agent, plan, reply, message := normalize(reply), deltas)
        return message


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
        settings=agent.options.settings if plan.route.model is agent.options.model else None,
        web_search=agent.options.web_search,
        max_searches=agent.sizer.max_searches(plan.route),
        output_schema=agent.wiring.output_schema if plan.purpose != "summary" else None,
        keep_cache=plan.keep_cache,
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
        estimated_tokens=plan.tokens + plan.overhead,
        max_output_tokens=plan.output,
        context_window=plan.route.window,
        notice=plan.notice,
        left_out=plan.left_out,
        input_cost_usd=plan.route.cost(Usage(plan.tokens + plan.overhead)),
    )
