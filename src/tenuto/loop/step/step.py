"""One model step: compact, ask, and recover from whatever can be recovered from."""

from functools import partial

from tenuto.context.summary import CONTINUE
from tenuto.core.errors import ModelError
from tenuto.core.events import ModelSwitched
from tenuto.core.guard import Decision
from tenuto.core.state import State
from tenuto.guards.repetition import on_repetition
from tenuto.loop.budget.sizing import Plan
from tenuto.loop.compaction.compact import compact_if_needed
from tenuto.loop.guards import Notices, enforce
from tenuto.loop.runtime import AgentRuntime
from tenuto.loop.step.deltas import DeltaPublisher, Repetition
from tenuto.loop.step.normalize import normalize_calls
from tenuto.loop.step.request import EmptyReply, send
from tenuto.loop.step.retries import Retries
from tenuto.util.secrets import without_password
from tenuto.util.text import as_notice

_EMPTY = Decision("stop", "The model sent three empty replies.", "empty_response")


async def take_step(agent: AgentRuntime, notices: Notices) -> None:
    """Ends with a reply stored or the run stopped. Raises ModelError if the model can't be had."""
    state, fallback, retries = agent.state, agent.options.fallback_model, Retries(agent, agent.route)
    normalize = partial(normalize_calls, used_ids=state.history.call_ids)
    with DeltaPublisher(agent.record) as deltas:
        while not state.run.stop:
            await retries.backoff.wait_turn()
            await compact_if_needed(agent, _notice_text(state, notices), retries.too_long)
            plan = await agent.sizer.fit_step(agent.route, _notice_text(state, notices))
            if not isinstance(plan, Plan):
                for cap in plan:
                    enforce(agent, "spend", cap.stop())
                return
            try:
                await send(agent, plan, deltas, normalize, retries.backoff.timeout_factor)
                retries.backoff.succeeded()
                return
            except Repetition:
                deltas.settle("")
                enforce(agent, "repetition", on_repetition(state))
            except ModelError as error:
                fallback = None if fallback is agent.route.model else fallback
                if await retries.prepare(plan, error, has_fallback=bool(fallback)):
                    continue
                if isinstance(error, EmptyReply):
                    enforce(agent, "empty", _EMPTY)
                elif error.kind == "passing" and fallback:
                    agent.route = await agent.route_to(fallback)
                    agent.record(ModelSwitched(fallback.name, without_password(str(error))))
                    retries = Retries(agent, agent.route)
                else:
                    raise


def _notice_text(state: State, notices: Notices) -> str | None:
    """Right after a summary, a budget notice reads as a reason to stop, so only the last one is sent."""
    last = state.budget.iterations == state.iterations + 1
    texts = [CONTINUE] if state.history.just_summarised else []
    texts += notices.budget if last or not texts else []
    texts += notices.others
    return as_notice("\n".join(texts)) if texts else None
