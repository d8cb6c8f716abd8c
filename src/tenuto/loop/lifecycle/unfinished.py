"""Closing what a stop or a crash left open, so that each call has exactly one result."""

from collections.abc import Collection

from tenuto.core.batch import OpenCall
from tenuto.core.events import RequestFailed, ToolFinished
from tenuto.core.result import CallState
from tenuto.core.state import State
from tenuto.core.usage import Usage
from tenuto.loop.lifecycle.result import Ending, finished_event
from tenuto.loop.route import ModelRoute
from tenuto.loop.runtime import AgentRuntime, SharedRuntime
from tenuto.loop.step.request import STOPPED
from tenuto.util.errors import TenutoError
from tenuto.util.tasks import cancel

CLEANUP_GRACE = 1.0
"""Seconds for cancelled tasks to record how they ended. Only a user's code that hangs needs more."""
CRASHED = "The run crashed during this request."
UNFINISHED_RESULTS: dict[CallState, str] = {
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


async def close_agent(agent: AgentRuntime) -> None:
    """End an agent's background sub-agents, and close its open calls and theirs."""
    try:
        await cancel(list(agent.children.tasks.values()), CLEANUP_GRACE)
    finally:
        close_open_work(agent.shared, agent.state, agent.path)


def close_open_work(shared: SharedRuntime, state: State, path: str) -> None:
    for call_id, child in list(state.children.items()):
        _end_child(shared, child, child_path(path, call_id))
    _charge_cut(shared, state, path, {route.model.name: route for route in shared.routes.values()}, STOPPED)
    for open_call in list(state.batch.calls.values()):
        if not open_call.finished:
            _close(shared, path, open_call, "interrupted" if open_call.started else "never_started")


def close_after_crash(
    shared: SharedRuntime, state: State, path: str, routes: dict[str, ModelRoute], rejoin: Collection[str]
) -> None:
    """Charge the requests that were in flight, and close the calls with effects that had started.

    Reads, calls that never started, and those of the tools in `rejoin` stay open, to be run.
    """
    for call_id, child in list(state.children.items()):
        close_after_crash(shared, child, child_path(path, call_id), routes, rejoin)
    _charge_cut(shared, state, path, routes, CRASHED)
    for open_call in list(state.batch.calls.values()):
        if (
            open_call.started
            and not open_call.finished
            and not open_call.started.read_only
            and open_call.call.name not in rejoin
        ):
            if child_state := state.children.get(open_call.call.id):
                _end_child(shared, child_state, child_path(path, open_call.call.id))
            _close(shared, path, open_call, "outcome_unknown")


def child_path(parent: str, call_id: str) -> str:
    return f"{parent}/{call_id}" if parent else call_id


def _end_child(shared: SharedRuntime, child: State, path: str) -> None:
    """Before its call gets a result, since the state then forgets the child."""
    if not child.run.finished:
        close_open_work(shared, child, path)
        shared.recorder.record(finished_event(child, Ending("interrupted"), 0.0), path)


def _charge_cut(
    shared: SharedRuntime, state: State, path: str, routes: dict[str, ModelRoute], error: str
) -> None:
    if request := state.history.request:
        usage, route = Usage(request.estimated_tokens), routes.get(request.model)
        shared.recorder.record(RequestFailed(error, usage, route.cost(usage) if route else None), path)


def _close(shared: SharedRuntime, path: str, open_call: OpenCall, how: CallState) -> None:
    shared.recorder.record(
        ToolFinished(open_call.call.id, open_call.call.name, how, UNFINISHED_RESULTS[how]), path
    )
