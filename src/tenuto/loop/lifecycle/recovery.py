"""Taking over a conversation whose last run crashed."""

from contextlib import suppress

from tenuto.core.errors import ModelError
from tenuto.core.events import ProcessEnded
from tenuto.core.state import State
from tenuto.loop.lifecycle.result import Ending, finished_event
from tenuto.loop.lifecycle.unfinished import close_after_crash, close_open_work
from tenuto.loop.route import ModelRoute
from tenuto.loop.runtime import AgentRuntime
from tenuto.util.tasks import in_thread


async def recover(agent: AgentRuntime) -> None:
    """End its processes first, so that nothing is still changing what the model is then told about."""
    shared, state = agent.shared, agent.state
    if state.processes:
        await in_thread(agent.options.end_leftovers, dict(state.processes))
        for pid in list(state.processes):
            agent.record(ProcessEnded(pid))
    # A summary on request can crash after the last run's end.
    if not state.run.started or (state.run.finished and not state.history.request):
        return
    rejoin = [tool.name for tool in agent.options.tools if tool.delegates and shared.request.prompt is None]
    close_after_crash(shared, state, "", await _routes_in_flight(agent), rejoin)
    if shared.request.prompt is not None and not state.run.finished:
        close_open_work(shared, state, "")
        agent.record(finished_event(state, Ending("interrupted"), 0.0))


async def _routes_in_flight(agent: AgentRuntime) -> dict[str, ModelRoute]:
    """The models whose requests the crash cut, for their prices."""
    options, names, routes = agent.options, _models_in_flight(agent.state), {}
    for model in (options.model, options.fallback_model, options.subagent_model, options.summary_model):
        if model and model.name in names:
            with suppress(ModelError):
                info = await model.describe(lambda _: None)
                routes[model.name] = ModelRoute(model, info, info.context_window)
    return routes


def _models_in_flight(state: State) -> set[str]:
    own = {state.history.request.model} if state.history.request else set()
    return own.union(*map(_models_in_flight, state.children.values()))
