"""A summary on request, between runs."""

from tenuto.core.budget import Budget
from tenuto.core.events import ContextRewritten, Event, WarningRaised
from tenuto.core.state import State
from tenuto.loop.budget.reservations import Reservations
from tenuto.loop.compaction.compact import summarise
from tenuto.loop.lifecycle.recovery import recover_crashed_run
from tenuto.loop.options import AgentOptions, RunRequest
from tenuto.loop.runtime import AgentRuntime, SharedRuntime
from tenuto.loop.subagents import spawn
from tenuto.util.errors import TenutoError


async def compact(options: AgentOptions, request: RunRequest) -> ContextRewritten | None:
    events: list[Event] = []
    shared = SharedRuntime(options, request, [events.append], spawn)
    # The last run's caps ended with it, so a shared cap counts only what the summary costs.
    spent = State()
    shared.reservations = Reservations(spent, request.funds)
    agent = AgentRuntime(shared, shared.root, "", Budget(), options.model)
    try:
        await shared.recorder.open(request.journal, request.conversation)
        if not agent.state.history.setup:
            return None
        if not agent.state.run.finished:
            raise TenutoError(f"The last run of {request.conversation} crashed. Resume it first.")
        await recover_crashed_run(shared.recorder, options, resuming=True)
        shared.recorder.listeners.append(lambda event: spent.run.add_to_totals(event, spent.batch))
        agent.route = await agent.route_to(options.model)
        done = await summarise(agent, min(agent.route.input_limit, agent.meter.span(0)))
        if done is False:
            raise TenutoError(next(e.text for e in reversed(events) if isinstance(e, WarningRaised)))
        return next((event for event in events if isinstance(event, ContextRewritten)), None)
    finally:
        if shared.recorder.writer:
            try:
                await agent.flush()
            finally:
                await shared.recorder.writer.close()
