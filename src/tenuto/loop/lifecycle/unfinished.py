"""Closing what a stop or a crash left open, so that each call has exactly one result."""

from collections.abc import Collection

from tenuto.core.events import RequestFailed, ToolFinished
from tenuto.core.result import CallState
from tenuto.core.state import OpenCall, State
from tenuto.core.usage import Usage
from tenuto.loop.lifecycle.result import Ending, finished_event
from tenuto.loop.route import Route
from tenuto.loop.runtime import ActiveRun, Tree
from tenuto.loop.step.request import STOPPED, cost_of
from tenuto.util.errors import TenutoError
from tenuto.util.tasks import cancel

CLEANUP_GRACE = 1.0
"""Seconds for our own cancelled tasks to close their books. They take less, unless a user's code hangs."""
CRASHED = "The run crashed during this request."
FATES: dict[CallState, str] = {
    "never_started": "This call never started, because the run was stopped. Make it again if it is needed.",
    "interrupted": "This call was interrupted. It may have done part of its work: check before repeating it.",
    "outcome_unknown": (
        "The outcome of this call is unknown: the run crashed after it had started. "
        "It may have taken effect. Check before you repeat it."
    ),
}


class MissingResults(TenutoError):
    def __init__(self, ids: Collection[str]) -> None:
        super().__init__(f"These tool calls got no result, which is a bug in Tenuto: {', '.join(ids)}")


async def wind_up(run: ActiveRun) -> None:
    """End an agent's background sub-agents, and close its open calls and theirs."""
    try:
        await cancel(list(run.background.values()), CLEANUP_GRACE)
    finally:
        close_everything(run.tree, run.state, run.path)


def close_everything(tree: Tree, state: State, path: str) -> None:
    for call_id, child in list(state.children.items()):
        _end_child(tree, child, child_path(path, call_id))
    _charge_cut(tree, state, path, {route.model.name: route for route in tree.routes.values()}, STOPPED)
    for line in list(state.batch.values()):
        if not line.finished:
            _close(tree, path, line, "interrupted" if line.started else "never_started")


def settle_crash(
    tree: Tree, state: State, path: str, routes: dict[str, Route], rejoin: Collection[str]
) -> None:
    """Charge the requests that were in flight, and close the calls with effects that had started.

    Reads, calls that never started, and those of the tools in `rejoin` stay open, to be run.
    """
    for call_id, child in list(state.children.items()):
        settle_crash(tree, child, child_path(path, call_id), routes, rejoin)
    _charge_cut(tree, state, path, routes, CRASHED)
    for line in list(state.batch.values()):
        if line.started and not line.finished and not line.started.read_only and line.call.name not in rejoin:
            if child_state := state.children.get(line.call.id):
                _end_child(tree, child_state, child_path(path, line.call.id))
            _close(tree, path, line, "outcome_unknown")


def child_path(parent: str, call_id: str) -> str:
    return f"{parent}/{call_id}" if parent else call_id


def _end_child(tree: Tree, child: State, path: str) -> None:
    """Before its call gets a result, since the state then forgets the child."""
    if not child.finished:
        close_everything(tree, child, path)
        tree.recorder.record(finished_event(child, Ending("interrupted"), 0.0), path)


def _charge_cut(tree: Tree, state: State, path: str, routes: dict[str, Route], error: str) -> None:
    if request := state.request:
        usage, route = Usage(request.estimated_tokens), routes.get(request.model)
        tree.recorder.record(RequestFailed(error, usage, cost_of(route, usage) if route else None), path)


def _close(tree: Tree, path: str, line: OpenCall, fate: CallState) -> None:
    tree.recorder.record(ToolFinished(line.call.id, line.call.name, fate, FATES[fate]), path)
