"""What the model must hear before its next step: reports, steering and notices."""

from tenuto.context.boundaries import fixed_tokens
from tenuto.context.clip import clip
from tenuto.context.tokens import text_tokens
from tenuto.core.calls.subagent import report_of
from tenuto.core.events import NoticeAdded, PromptRefused, SteeringDelivered, WarningRaised
from tenuto.core.messages import AssistantMessage
from tenuto.core.tool import saved_path
from tenuto.loop.calls.output import stored_text
from tenuto.loop.lifecycle.unfinished import end_stale_children
from tenuto.loop.runtime import AgentRuntime

STEERING_SHARE = 0.5
"""Of the room beside the task. Compaction would drop a message that took much more."""
CUT_OFF = (
    "Your reply was cut off by the output limit. Go on from exactly where it stopped, and repeat nothing."
)
RESUMED = "The run was stopped here, and has now been resumed. Go on with the current request."
CLIPPED = "The steering is too long for the model's window, so {:,} characters of its middle were left out."


async def deliver_messages(agent: AgentRuntime) -> None:
    state = agent.state
    if state.run.stop:
        return
    if state.children:
        end_stale_children(agent.shared.recorder, state)
    finish = state.run.reply.finish if state.run.reply and state.run.reply.purpose == "step" else None
    if isinstance(state.messages[-1], AssistantMessage) and not state.has_unread:
        if finish != "paused":
            agent.record(NoticeAdded("continue", CUT_OFF if finish == "length" else RESUMED))
        if finish in ("length", "paused"):
            return  # Nothing else may come between the two parts of a reply.
    await _deliver_notices(agent)
    if state.has_unread:
        deliver_reports(agent)
        deliver_steering(agent)


def deliver_steering(agent: AgentRuntime) -> None:
    queued = list(agent.state.steering)
    for text in queued:
        room = agent.route.input_limit - fixed_tokens(agent.state, agent.meter)
        most = agent.meter.guessed(room * STEERING_SHARE / len(queued))
        name = f"steering-{agent.root.seq}"
        kept, left_out = (text, 0) if text_tokens(text) <= most else clip(text, most, saved_path(name))
        if left_out:
            agent.shared.recorder.save_output(name, [text.encode()])
            agent.record(WarningRaised(CLIPPED.format(left_out)))
        agent.record(SteeringDelivered(kept))


def deliver_reports(agent: AgentRuntime) -> None:
    ready = agent.state.reports()
    for call_id in ready:
        text = report_of(agent.state.children[call_id]).text
        report = stored_text(text, agent.meter, agent.route.window, among=len(ready))
        agent.record(NoticeAdded("subagent", f"The sub-agent of call {call_id} reports:\n{report}"))


def withdraw_refused_prompt(agent: AgentRuntime) -> None:
    """A user's guard that stops a run before its first reply refuses the prompt, which no model then sees."""
    run = agent.state.run
    if run.stop and not (run.iterations or run.earlier_iterations):
        names = {type(guard).__name__ for guard in agent.options.guards}
        if refusal := next((stop for stop in run.stops if stop.guard in names), None):
            agent.record(PromptRefused(refusal.text))


async def _deliver_notices(agent: AgentRuntime) -> None:
    for source in agent.wiring.notices:
        for key, text in (await source(agent)).items():
            stored = stored_text(text, agent.meter, agent.route.window)
            if stored.strip() and agent.state.history.notices.get(key) != stored:
                agent.record(NoticeAdded("info", stored, key))
