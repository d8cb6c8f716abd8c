"""Whether an answer ends the run, or goes back to the model."""

from tenuto.core.events import NoticeAdded, TextDiscarded
from tenuto.core.guard import Decision
from tenuto.core.tool import Runtime, Wait
from tenuto.guards.duration import OUT_OF_TIME
from tenuto.loop.calls.output import stored_text
from tenuto.loop.guards import enforce
from tenuto.loop.lifecycle.unfinished import CLEANUP_GRACE
from tenuto.loop.runtime import AgentRuntime
from tenuto.util.tasks import race, stay_cancelled

UNCHANGED_ANSWERS = 3
OPEN_TODOS = (
    "Your to-do list still has open items:\n{}\n"
    "Do them now. If they are done or not needed, give your final answer again, in full."
)
_CHECK_FAILED = Decision(
    "stop", "Three answers in a row failed the check, with nothing changed.", "check_failed"
)
_STOP_FAILED = Decision("stop", "A guard ended the run, and its work didn't pass the check.", "check_failed")


async def accept_answer(agent: AgentRuntime) -> bool:
    """True if the answer on offer ends the run. Raises Wait if a sub-agent has to go on first."""
    state = agent.state
    if state.run.blocked:
        return not state.steering
    await agent.children.wait(unless=lambda: state.has_unread)
    if state.has_unread:
        return False
    if any(child.in_background and child.run.paused for child in state.children.values()):
        raise Wait
    if _remind(agent):
        return False
    if await _is_refused(agent, until_unread=True):
        enforce(agent, "check", _CHECK_FAILED if state.run.rejections >= UNCHANGED_ANSWERS else None)
        return False
    return not state.has_unread


async def check_stopped_answer(agent: AgentRuntime) -> None:
    """A guard may stop a run as `completed`, but only the check can confirm that."""

    async def check() -> Decision | None:
        try:
            return _STOP_FAILED if await _is_refused(agent, until_unread=False) else None
        except Wait:
            return _STOP_FAILED

    async def out_of_time() -> Decision | None:
        await agent.clock.closing_ends()
        return OUT_OF_TIME

    if agent.state.run.stop and agent.state.run.stop.reason == "completed":
        enforce(agent, "check", await race(check(), out_of_time(), grace=CLEANUP_GRACE))


async def _is_refused(agent: AgentRuntime, *, until_unread: bool) -> bool:
    for review in agent.wiring.reviews:
        if until_unread and agent.state.has_unread:
            break
        objection = await review(agent.state.run.text)
        stay_cancelled()
        if objection:
            agent.record(TextDiscarded())
            agent.record(NoticeAdded("check", stored_text(objection, agent.meter, agent.route.window)))
            return True
    return False


def _remind(agent: AgentRuntime) -> bool:
    """Each reminder is given once, and only while the model has an iteration left to act on it."""
    run = agent.state.run
    if run.final_call or run.iterations == run.budget.iterations:
        return False
    reminders = {"todos": _open_todos, **agent.wiring.reminders}
    due = {key: text for key, ask in reminders.items() if key not in run.reminded and (text := ask(agent))}
    if due:
        agent.record(TextDiscarded())
    for key, text in due.items():
        agent.record(NoticeAdded("reminder", stored_text(text, agent.meter, agent.route.window), key))
    return bool(due)


def _open_todos(runtime: Runtime) -> str | None:
    items = [f"- {todo.text}" for todo in runtime.state.todos if todo.status != "done"]
    return OPEN_TODOS.format("\n".join(items)) if items and runtime.state.run.has_own_todos else None
