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
from tenuto.loop.route import Route
from tenuto.loop.runtime import ActiveRun
from tenuto.loop.step.deltas import Echo, too_large
from tenuto.util.errors import TenutoError
from tenuto.util.secrets import without_password
from tenuto.util.tasks import stay_cancelled
from tenuto.util.text import encodable

STOPPED = "The request was stopped."


class EmptyReply(ModelError):
    def __init__(self) -> None:
        super().__init__("The model sent an empty reply.")


async def send(
    run: ActiveRun, plan: Plan, echo: Echo, tidy: Callable[[Reply], AssistantMessage], patience: int = 1
) -> AssistantMessage:
    """Store the reply as `tidy` leaves it, or raise ModelError. `patience` multiplies the timers."""
    if run.abandoned:
        # A request now would be cut at once, and could be billed from the parent's closing answer.
        await asyncio.Event().wait()
    route, info = plan.route, plan.route.info
    request = _build(run, plan)
    with run.tree.purse.holding(run.path, info.prices, plan.tokens + plan.doubt, plan.output):
        run.record(_started(run, plan, request))
        started, sent = run.state.request, False

        def record_cut(error: str, billed: bool, text: str = "") -> None:
            # A model that was slow to stop may find its request closed, and the next one begun.
            if run.state.request is started:
                _record_cut(run, plan, echo, error, billed, text)

        try:
            await run.flush()
            echo.restart()
            sent = True
            timers = info.first_event_timeout * patience, info.gap_timeout * patience
            reply = await run.options.delivery(route.model, request, echo.on_delta, *timers)
            stay_cancelled()
            if len(reply.message.content) > REPLY_BYTES:
                raise too_large()
        except asyncio.CancelledError:
            text = encodable(echo.text()) if sent and plan.purpose != "summary" else ""
            record_cut(STOPPED, sent, text if text.strip() else "")
            raise
        except TenutoError as error:
            record_cut(str(error), isinstance(error, ModelError) and error.billed)
            stay_cancelled()
            raise
        except Exception as error:
            record_cut(repr(error), sent)
            stay_cancelled()
            raise ModelError(f"{route.model.name} raised {error!r}.", "permanent") from error
        return _store(run, plan, reply, tidy(reply), echo)


def _build(run: ActiveRun, plan: Plan) -> Request:
    state, binds = run.state, plan.route.info.binds_reasoning
    assert state.setup
    usual = plan.route is run.route and not plan.left_out
    messages = shortened(state, plan.left_out, plan.end)
    return Request(
        system=state.setup.system,
        messages=list(map(without_reasoning, messages)) if binds and not usual else messages,
        tools=state.setup.tools,
        max_output_tokens=plan.output,
        notice=plan.notice,
        past_notices=dict(state.past_notices) if usual else {},
        text_only=plan.purpose != "step",
        reasoning=run.options.reasoning if plan.route is run.route else None,
        clear_results=binds and run.options.compaction.mask,
        conversation=f"{run.conversation}/{run.path}" if run.path else run.conversation,
        memo=run.memo() if usual and plan.end == len(state.messages) else {},
    )


def _started(run: ActiveRun, plan: Plan, request: Request) -> RequestStarted:
    return RequestStarted(
        purpose=plan.purpose,
        iteration=run.state.iterations + (plan.purpose == "step"),
        model=plan.route.model.name,
        messages=plan.end,
        tools=len(request.tools),
        estimated_tokens=plan.tokens,
        max_output_tokens=plan.output,
        context_window=plan.route.window,
        notice=plan.notice,
        left_out=plan.left_out,
    )


def _record_cut(run: ActiveRun, plan: Plan, echo: Echo, error: str, billed: bool, text: str) -> None:
    error = without_password(encodable(error))
    if not billed:
        return run.record(RequestFailed(error))
    usage = Usage(plan.charged, output_tokens=min(echo.output_tokens(), plan.output))
    if text:
        echo.settle(text)
    return run.record(RequestFailed(error, usage, cost_of(plan.route, usage), text))


def _store(
    run: ActiveRun, plan: Plan, reply: Reply, message: AssistantMessage, echo: Echo
) -> AssistantMessage:
    usage = reply.usage or Usage(plan.charged, output_tokens=min(message_tokens(reply.message), plan.output))
    cost = cost_of(plan.route, usage) if reply.cost_usd is None else reply.cost_usd
    has_text = bool(message.content.strip())
    if reply.finish == "refusal":
        error = ModelError(f"{plan.route.model.name} refused to answer. Rephrase the request.", "permanent")
        text = message.content if has_text and plan.purpose == "step" else ""
        echo.settle(text)
        run.record(RequestFailed(str(error), usage, cost, text))
        raise error
    if not (has_text or message.tool_calls or message.artifacts):
        run.record(RequestFailed(str(EmptyReply()), usage, cost))
        raise EmptyReply
    echo.settle(message.content)
    if reply.cleared_tokens > run.state.cleared_tokens and plan.purpose == "step":
        after = usage.input_tokens
        run.record(ContextRewritten("mask", after + reply.cleared_tokens, after, by_server=True))
    run.record(ReplyReceived(message, usage, plan.purpose, reply.finish, cost, estimated=not reply.usage))
    return message


def cost_of(route: Route, usage: Usage) -> float | None:
    return route.info.prices.cost(usage) if route.info.prices else None
