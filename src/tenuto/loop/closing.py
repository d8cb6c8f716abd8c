"""The closing answer: after a stop, one request for the best answer so far."""

from msgspec.structs import replace

from tenuto.core.calls.subagent import report_of
from tenuto.core.errors import ModelError
from tenuto.core.events import WarningRaised
from tenuto.loop.budget.sizing import Plan
from tenuto.loop.calls.output import stored_text
from tenuto.loop.lifecycle.result import finished_event, natural_ending
from tenuto.loop.lifecycle.unfinished import CLEANUP_GRACE
from tenuto.loop.messages import deliver_reports
from tenuto.loop.runtime import AgentRuntime
from tenuto.loop.step.deltas import DeltaPublisher
from tenuto.loop.step.text_request import ask_for_text
from tenuto.util.secrets import without_password
from tenuto.util.tasks import race
from tenuto.util.text import as_notice

INSTRUCTION = "No more tools can be used. Give your best answer so far, as text, and say what is unfinished."
CUT_SHORT = "A cap cut the sub-agent {} short ({})."
_NO_TIME = "No time was left for it."


async def closing_answer(agent: AgentRuntime) -> None:
    """If none can be had, say so. The run then ends with what it has."""
    state = agent.state
    assert state.run.stop
    await _close_waiting_subagents(agent)
    already_given = state.run.reply is not None and state.run.reply.purpose == "closing"
    # With no work to sum up, an answer would only hide why a sub-agent or a shared cap stopped.
    by_funds = agent.shared.request.funds and state.run.stop.reason == "cost_capped"
    has_no_work = (agent.path or by_funds) and not (state.iterations or state.run.earlier_iterations)
    if state.run.stop.reason in ("empty_response", "check_failed") or already_given or has_no_work:
        return
    deliver_reports(agent)
    notice = as_notice("\n".join([f"{state.run.stop.text} {INSTRUCTION}", *agent.wiring.closing_notes]))
    route, end = agent.route, len(state.messages)

    async def planner(_: int) -> Plan | None:
        return await agent.sizer.fit_text("closing", route, notice, route.output, end)

    async def out_of_time() -> str:
        await agent.clock.closing_ends()
        raise ModelError(_NO_TIME)

    try:
        if not agent.clock.can_close():
            raise ModelError(_NO_TIME)
        with DeltaPublisher(agent.record) as deltas:
            await race(ask_for_text(agent, route, planner, deltas), out_of_time(), grace=CLEANUP_GRACE)
    except ModelError as error:
        agent.record(WarningRaised(f"There is no closing answer. {without_password(str(error))}"))


async def _close_waiting_subagents(parent: AgentRuntime) -> None:
    """One that waits takes no step, so it never meets the cap itself. It gets its parent's stop."""
    shared, stop = parent.shared, parent.state.run.stop
    assert stop
    for child in shared.to_close(parent.state):
        state, key = child.state, child.path.rpartition("/")[2]
        child.record_resume()
        child.record(stop)
        await _close_waiting_subagents(child)
        shared.close_open_work(state)
        await closing_answer(child)
        child.record(finished_event(state, natural_ending(state), child.clock.now()))
        shared.release(child.path)
        parent.record(WarningRaised(CUT_SHORT.format(key, stop.reason)))
        if not state.in_background and (call := parent.state.batch.calls.get(key)):
            report = stored_text(report_of(state).text, parent.meter, parent.route.window)
            parent.record(replace(call.stopped(), content=report))
