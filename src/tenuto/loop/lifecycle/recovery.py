"""Taking over a conversation whose last run crashed, or left calls open."""

from contextlib import suppress

from tenuto.core.errors import ModelError
from tenuto.core.events import ProcessEnded, WarningRaised
from tenuto.core.state import State
from tenuto.loop.lifecycle.result import Ending, finished_event
from tenuto.loop.lifecycle.unfinished import (
    CRASHED,
    charge_open_requests,
    close_crashed_calls,
    close_open_calls,
)
from tenuto.loop.options import AgentOptions
from tenuto.loop.recorder import Recorder
from tenuto.loop.route import ModelRoute
from tenuto.util.tasks import in_thread

ABANDONED = "The last run was waiting. The new prompt replaces it, so what it waited for is cancelled."


async def recover_crashed_run(recorder: Recorder, options: AgentOptions, *, resuming: bool) -> None:
    """End its processes first, so that nothing is still changing what the model is then told about."""
    state = recorder.state
    if state.processes:
        await in_thread(options.end_leftovers, dict(state.processes))
        for pid in list(state.processes):
            recorder.record(ProcessEnded(pid))
    charge_open_requests(recorder, state, await _routes_in_flight(state, options), CRASHED)
    close_crashed_calls(recorder, state)
    if resuming or not state.run.started:
        return
    if state.pending():
        recorder.record(WarningRaised(ABANDONED))
    close_open_calls(recorder, state)
    if not state.run.finished:
        recorder.record(finished_event(state, Ending("interrupted"), 0.0))


async def _routes_in_flight(state: State, options: AgentOptions) -> list[ModelRoute]:
    """The models whose requests the crash cut, for their prices."""
    names, routes = {each.history.request.model for each in state.walk() if each.history.request}, []
    for model in (options.model, options.fallback_model, options.subagent_model, options.summary_model):
        if model and model.name in names:
            with suppress(ModelError):
                info = await model.describe(lambda _: None)
                routes.append(ModelRoute(model, info, info.context_window))
    return routes
