"""The closing answer: after a stop, one request for the best answer so far."""

from functools import partial

from tenuto.core.errors import ModelError
from tenuto.core.events import WarningRaised
from tenuto.loop.answer import deliver_reports
from tenuto.loop.budget.sizing import plan_text
from tenuto.loop.lifecycle.unfinished import CLEANUP_GRACE
from tenuto.loop.runtime import ActiveRun
from tenuto.loop.step.deltas import Echo
from tenuto.loop.step.text_request import ask_for_text
from tenuto.util.secrets import without_password
from tenuto.util.tasks import race
from tenuto.util.text import as_notice

INSTRUCTION = "No more tools can be used. Give your best answer so far, as text, and say what is unfinished."
_NO_TIME = "No time was left for it."


async def closing_answer(run: ActiveRun) -> None:
    """If none can be had, say so. The run then ends with what it has."""
    state = run.state
    assert state.stop
    already_given = state.reply is not None and state.reply.purpose == "closing"
    has_no_work = bool(run.path) and not state.iterations
    if state.stop.reason in ("empty_response", "check_failed") or already_given or has_no_work:
        return
    deliver_reports(run)
    notes = [] if run.path else run.tree.wiring.closing_notes
    notice = as_notice("\n".join([f"{state.stop.text} {INSTRUCTION}", *notes]))
    route, end = run.route, len(state.messages)

    async def out_of_time() -> str:
        await run.clock.closing_ends()
        raise ModelError(_NO_TIME)

    try:
        if not run.clock.can_close():
            raise ModelError(_NO_TIME)
        planner = partial(plan_text, run, "closing", route, notice, route.output, end)
        with Echo(run.record) as echo:
            await race(ask_for_text(run, route, planner, echo), out_of_time(), grace=CLEANUP_GRACE)
    except ModelError as error:
        run.record(WarningRaised(f"There is no closing answer. {without_password(str(error))}"))
