"""One model step: make room, ask, and recover from whatever can be recovered from."""

from tenuto.context.summary import CONTINUE
from tenuto.core.errors import ModelError
from tenuto.core.events import ModelSwitched, RetryScheduled
from tenuto.core.guard import Decision
from tenuto.guards.repetition import on_repetition
from tenuto.loop.budget.sizing import Plan, plan_step
from tenuto.loop.compaction.compact import make_room, shrink_after_overflow
from tenuto.loop.guards import Notices, enforce
from tenuto.loop.runtime import ActiveRun
from tenuto.loop.step.backoff import Backoff
from tenuto.loop.step.deltas import Echo, Repetition
from tenuto.loop.step.normalize import with_sound_calls
from tenuto.loop.step.reasoning import drop_refused_reasoning
from tenuto.loop.step.request import EmptyReply, send
from tenuto.util.secrets import without_password
from tenuto.util.text import as_notice

RETRIES = {"empty": 2, "overflow": 6, "reasoning": 1}
_EMPTY = Decision("stop", "The model sent three empty replies.", "empty_response")


async def take_step(run: ActiveRun, notices: Notices) -> None:
    """Ends with a reply stored or the run stopped. Raises ModelError if the model can't be had."""
    with Echo(run.record) as echo:
        await _ask_until_answered(run, notices, echo)


async def _ask_until_answered(run: ActiveRun, notices: Notices, echo: Echo) -> None:
    state, retries = run.state, dict(RETRIES)
    backoff = Backoff(run, run.route)
    while not state.stop:
        await backoff.wait_turn()
        await make_room(run, _merged(run, notices))
        if not (plan := await plan_step(run, _merged(run, notices))):
            break
        try:
            await send(run, plan, echo, lambda r: with_sound_calls(r, state.call_ids), backoff.patience)
            return backoff.succeeded()
        except Repetition:
            echo.settle("")
            enforce(run, "repetition", on_repetition(state))
        except ModelError as error:
            if await _mend(run, plan, error, retries):
                continue
            fallback = None if run.options.fallback_model is run.route.model else run.options.fallback_model
            if error.kind == "passing" and backoff.failed(error, has_fallback=bool(fallback)):
                continue
            if error.kind != "passing" or not fallback:
                raise
            run.route = await run.route_to(fallback)
            run.record(ModelSwitched(fallback.name, without_password(str(error))))
            backoff = Backoff(run, run.route)
    return None


async def _mend(run: ActiveRun, plan: Plan, error: ModelError, retries: dict[str, int]) -> bool:
    """Deal with a fault that needs no wait. False if this isn't one, or it has come too often."""
    kind = "empty" if isinstance(error, EmptyReply) else error.kind
    if not retries.get(kind):
        if kind == "empty":
            enforce(run, "empty", _EMPTY)
        return kind == "empty"
    retries[kind] -= 1
    run.record(RetryScheduled(0.0, RETRIES[kind] - retries[kind], without_password(str(error))))
    if kind == "overflow":
        shrink_after_overflow(run, plan, error, RETRIES[kind] - retries[kind])
    elif kind == "reasoning":
        await drop_refused_reasoning(run, plan.route)
    return True


def _merged(run: ActiveRun, notices: Notices) -> str | None:
    """After a summary, pressure would read as a reason to stop. Only the last iteration still says so."""
    state = run.state
    last = state.budget.iterations == state.iterations + 1
    texts = [CONTINUE] if state.just_summarised else []
    texts += notices.pressure if last or not texts else []
    texts += notices.others
    return as_notice("\n".join(texts)) if texts else None
