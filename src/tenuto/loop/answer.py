"""Between steps: whether a reply without calls is the answer, and what the model must hear first."""

from tenuto.core.events import NoticeAdded, SteeringDelivered
from tenuto.core.guard import Decision
from tenuto.core.messages import AssistantMessage
from tenuto.loop.calls.output import stored_text
from tenuto.loop.guards import enforce
from tenuto.loop.lifecycle.result import report_of
from tenuto.loop.runtime import ActiveRun
from tenuto.util.tasks import stay_cancelled

UNCHANGED_ANSWERS = 3
CUT_OFF = (
    "Your reply was cut off by the output limit. Go on from exactly where it stopped, and repeat nothing."
)
RESUMED = "The run was stopped here, and has now been resumed. Go on with the current request."
_CHECK_FAILED = Decision(
    "stop", "Three answers in a row failed the check, with nothing changed.", "check_failed"
)


async def accept_answer(run: ActiveRun) -> bool:
    """True if the last reply ends the run."""
    state = run.state
    assert state.reply
    if state.reply.purpose != "step" or state.reply.finish == "length":
        return False
    while run.background and not (state.steering or state.reports()):
        run.news.clear()
        await run.news.wait()
    for review in () if run.path else run.tree.wiring.reviews:
        if state.steering or state.reports():
            break
        objection = await review(state.text)
        stay_cancelled()
        if objection:
            run.record(NoticeAdded("check", stored_text(run, objection)))
            enforce(run, "check", _CHECK_FAILED if state.rejections >= UNCHANGED_ANSWERS else None)
            return False
    return not (state.steering or state.reports())


def deliver_messages(run: ActiveRun) -> None:
    state = run.state
    if state.stop:
        return
    deliver_reports(run)
    while state.steering:
        run.record(SteeringDelivered(state.steering[0]))
    if isinstance(state.messages[-1], AssistantMessage):
        cut_off = state.reply and state.reply.finish == "length" and state.reply.purpose == "step"
        run.record(NoticeAdded("continue", CUT_OFF if cut_off else RESUMED))


def deliver_reports(run: ActiveRun) -> None:
    ready = run.state.reports()
    for call_id in ready:
        report = stored_text(run, report_of(run.state.children[call_id]).text, among=len(ready))
        run.record(NoticeAdded("subagent", f"The sub-agent of call {call_id} reports:\n{report}"))
