"""One model step: compact, ask, and recover from whatever can be recovered from."""

from tenuto.context.summary import CONTINUE
from tenuto.core.errors import ModelError
from tenuto.core.events import ModelSwitched, RetryScheduled
from tenuto.core.guard import Decision
from tenuto.core.state import State
from tenuto.guards.repetition import on_repetition
from tenuto.loop.budget.sizing import Plan
from tenuto.loop.compaction.compact import compact_if_needed, shrink_after_overflow
from tenuto.loop.guards import Notices, enforce
from tenuto.loop.runtime import AgentRuntime
from tenuto.loop.step.backoff import Backoff
from tenuto.loop.step.deltas import DeltaPublisher, Repetition
from tenuto.loop.step.normalize import normalize_calls
from tenuto.loop.step.reasoning import refused_reasoning_dropped
from tenuto.loop.step.request import EmptyReply, send
from tenuto.util.secrets import without_password
from tenuto.util.text import as_notice

RETRIES = {"empty": 2, "overflow": 6, "reasoning": 1}
_EMPTY = Decision("stop", "The model sent three empty replies.", "empty_response")


async def take_step(agent: AgentRuntime, notices: Notices) -> None:
    """Ends with a reply stored or the run stopped. Raises ModelError if the model can't be had."""
    with DeltaPublisher(agent.record) as deltas:
        await _ask_until_answered(agent, notices, deltas)


async def _ask_until_answered(agent: AgentRuntime, notices: Notices, deltas: DeltaPublisher) -> None:
    state, retries = agent.state, dict(RETRIES)
    backoff = Backoff(agent.route, agent)
    while not state.run.stop:
        await backoff.wait_turn()
        await compact_if_needed(agent, _merged(state, notices))
        plan = await agent.sizer.fit_step(agent.route, _merged(state, notices))
        if not isinstance(plan, Plan):
            for cap in plan:
                enforce(agent, "spend", cap.stop())
            break
        try:
            await send(
                agent, plan, deltas, lambda r: normalize_calls(r, state.history.call_ids), backoff.patience
            )
            return backoff.succeeded()
        except Repetition:
            deltas.settle("")
            enforce(agent, "repetition", on_repetition(state))
        except ModelError as error:
            if await _retry_at_once(agent, plan, error, retries):
                continue
            fallback = (
                None if agent.options.fallback_model is agent.route.model else agent.options.fallback_model
            )
            if error.kind == "passing" and backoff.failed(error, has_fallback=bool(fallback)):
                continue
            if error.kind != "passing" or not fallback:
                raise
            agent.route = await agent.route_to(fallback)
            agent.record(ModelSwitched(fallback.name, without_password(str(error))))
            backoff = Backoff(agent.route, agent)
    return None


async def _retry_at_once(agent: AgentRuntime, plan: Plan, error: ModelError, retries: dict[str, int]) -> bool:
    """Deal with a fault that needs no wait. False if this isn't one, or it has come too often."""
    kind = "empty" if isinstance(error, EmptyReply) else error.kind
    if not retries.get(kind):
        if kind == "empty":
            enforce(agent, "empty", _EMPTY)
        return kind == "empty"
    retries[kind] -= 1
    agent.record(RetryScheduled(0.0, RETRIES[kind] - retries[kind], without_password(str(error))))
    if kind == "overflow":
        shrink_after_overflow(agent, plan, error, RETRIES[kind] - retries[kind])
    elif kind == "reasoning":
        agent.record(await refused_reasoning_dropped(agent.meter, plan.route))
    return True


def _merged(state: State, notices: Notices) -> str | None:
    """Right after a summary, a budget notice reads as a reason to stop, so only the last one is sent."""
    last = state.budget.iterations == state.iterations + 1
    texts = [CONTINUE] if state.history.just_summarised else []
    texts += notices.pressure if last or not texts else []
    texts += notices.others
    return as_notice("\n".join(texts)) if texts else None
