"""Between steps: whether a reply without calls is the answer, and what the model must hear first."""

from tenuto.core.events import NoticeAdded, SteeringDelivered
from tenuto.core.guard import Decision
from tenuto.core.messages import AssistantMessage
from tenuto.core.tool import Runtime
from tenuto.loop.calls.output import stored_text
from tenuto.loop.guards import enforce
from tenuto.loop.lifecycle.result import report_of
from tenuto.loop.runtime import AgentRuntime
from tenuto.util.tasks import stay_cancelled

UNCHANGED_ANSWERS = 3
CUT_OFF = (
    "Your reply was cut off by the output limit. Go on from exactly where it stopped, and repeat nothing."
)
RESUMED = "The run was stopped here, and has now been resumed. Go on with the current request."
_CHECK_FAILED = Decision(
    "stop", "Three answers in a row failed the check, with nothing changed.", "check_failed"
)


async def accept_answer(agent: AgentRuntime) -> bool:
    """True if the last reply ends the run."""
    state = agent.state
    assert state.run.reply
    if state.run.reply.purpose != "step" or state.run.reply.finish == "length":
        return False
    while agent.children.tasks and not state.has_unread:
        agent.children.changed.clear()
        await agent.children.changed.wait()
    for review in () if agent.path else agent.shared.wiring.reviews:
        if state.has_unread:
            break
        objection = await review(state.run.text)
        stay_cancelled()
        if objection:
            agent.record(NoticeAdded("check", stored_text(objection, agent.meter, agent.route.window)))
            enforce(agent, "check", _CHECK_FAILED if state.run.rejections >= UNCHANGED_ANSWERS else None)
            return False
    return not state.has_unread


def deliver_messages(agent: AgentRuntime) -> None:
    state = agent.state
    if state.run.stop:
        return
    deliver_reports(agent)
    deliver_steering(agent)
    if isinstance(state.messages[-1], AssistantMessage):
        cut_off = state.run.reply and state.run.reply.finish == "length" and state.run.reply.purpose == "step"
        agent.record(NoticeAdded("continue", CUT_OFF if cut_off else RESUMED))


def deliver_steering(runtime: Runtime) -> None:
    for text in list(runtime.state.steering):
        runtime.record(SteeringDelivered(text))


def deliver_reports(agent: AgentRuntime) -> None:
    ready = agent.state.reports()
    for call_id in ready:
        text = report_of(agent.state.children[call_id]).text
        report = stored_text(text, agent.meter, agent.route.window, among=len(ready))
        agent.record(NoticeAdded("subagent", f"The sub-agent of call {call_id} reports:\n{report}"))
