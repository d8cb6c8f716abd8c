"""Taking over a conversation whose last run crashed."""

from contextlib import suppress

from tenuto.core.errors import ModelError
from tenuto.core.events import ProcessEnded
from tenuto.core.state import State
from tenuto.loop.lifecycle.result import Ending, finished_event
from tenuto.loop.lifecycle.unfinished import close_everything, settle_crash
from tenuto.loop.route import Route
from tenuto.loop.runtime import ActiveRun
from tenuto.util.tasks import in_thread


async def recover(run: ActiveRun) -> None:
    """End its processes first, so that nothing is still changing what the model is then told about."""
    tree, state = run.tree, run.state
    if state.processes:
        await in_thread(run.options.end_leftovers, dict(state.processes))
        for pid in list(state.processes):
            run.record(ProcessEnded(pid))
    # A summary on request can crash after the last run's end.
    if not state.started or (state.finished and not state.request):
        return
    rejoin = [tool.name for tool in run.options.tools if tool.delegates and tree.order.prompt is None]
    settle_crash(tree, state, "", await _routes_in_flight(run), rejoin)
    if tree.order.prompt is not None and not state.finished:
        close_everything(tree, state, "")
        run.record(finished_event(state, Ending("interrupted"), 0.0))


async def _routes_in_flight(run: ActiveRun) -> dict[str, Route]:
    """The models whose requests the crash cut, for their prices."""
    options, names, routes = run.options, _models_in_flight(run.state), {}
    for model in (options.model, options.fallback_model, options.subagent_model, options.summary_model):
        if model and model.name in names:
            with suppress(ModelError):
                info = await model.describe(lambda _: None)
                routes[model.name] = Route(model, info, info.context_window)
    return routes


def _models_in_flight(state: State) -> set[str]:
    own = {state.request.model} if state.request else set()
    return own.union(*map(_models_in_flight, state.children.values()))
