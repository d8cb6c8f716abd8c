"""Closing what a stop or a crash left open, so that each call has exactly one result."""

from collections.abc import Collection

from tenuto.core.events import RequestFailed, ToolFinished
from tenuto.core.messages import ToolCall
from tenuto.core.result import CallState
from tenuto.core.state import State
from tenuto.core.usage import Usage
from tenuto.loop.lifecycle.result import Ending, finished_event
from tenuto.loop.recorder import Recorder
from tenuto.loop.route import ModelRoute

CLEANUP_GRACE = 1.0
"""Seconds for cancelled tasks to record how they ended. Only a user's code that hangs needs more."""
STOPPED = "The request was stopped."
CRASHED = "The run crashed during this request."
UNFINISHED_RESULTS: dict[CallState, str] = {
    "never_started": "This call never started, because the run was stopped. Make it again if it is needed.",
    "interrupted": "This call was interrupted. It may have done part of its work: check before repeating it.",
    "outcome_unknown": (
        "The outcome of this call is unknown: the run crashed after it had started. "
        "It may have taken effect. Check before you repeat it."
    ),
}


def charge_open_requests(recorder: Recorder, top: State, routes: Collection[ModelRoute], error: str) -> None:
    """The provider may bill a request that was in flight, so it is charged by estimate."""
    for state in top.walk():
        if request := state.history.request:
            usage = Usage(request.estimated_tokens)
            cost = next((route.cost(usage) for route in routes if route.model.name == request.model), None)
            recorder.record(RequestFailed(error, usage, cost), state.path)


def close_open_calls(recorder: Recorder, state: State) -> None:
    """Sub-agents are ended first, since the state forgets one when its call gets a result."""
    for child in list(state.children.values()):
        _end_child(recorder, child)
    for each in state.batch.unfinished():
        _close(recorder, state, each.call, "interrupted" if each.started else "never_started")


def close_crashed_calls(recorder: Recorder, top: State, rejoin: Collection[str]) -> None:
    """Close the calls with effects that had started. Others, and calls of the tools in `rejoin`, will run."""
    for state in top.walk():
        for each in state.batch.unfinished():
            if each.started and not each.started.read_only and each.call.name not in rejoin:
                if child := state.children.get(each.call.id):
                    _end_child(recorder, child)
                _close(recorder, state, each.call, "outcome_unknown")


def _end_child(recorder: Recorder, child: State) -> None:
    if not child.run.finished:
        close_open_calls(recorder, child)
        recorder.record(finished_event(child, Ending("interrupted"), 0.0), child.path)


def _close(recorder: Recorder, state: State, call: ToolCall, how: CallState) -> None:
    recorder.record(ToolFinished(call.id, call.name, how, UNFINISHED_RESULTS[how]), state.path)
