"""What a stop or a crash left open. It is closed, so that each call has one result, or kept for a resume."""

from collections.abc import Collection

from msgspec.structs import replace

from tenuto.core.events import RequestFailed
from tenuto.core.fold.batch import OpenCall
from tenuto.core.state import State
from tenuto.core.usage import Usage
from tenuto.loop.lifecycle.result import Ending, finished_event
from tenuto.loop.recorder import Recorder
from tenuto.loop.route import ModelRoute

CLEANUP_GRACE = 1.0
"""Seconds for cancelled tasks to record how they ended. Only a user's code that hangs needs more."""
STOPPED = "The request was stopped."
CRASHED = "The run crashed during this request."


def charge_open_requests(recorder: Recorder, top: State, routes: Collection[ModelRoute], error: str) -> None:
    """The provider may bill a request that was in flight, so it is charged by estimate."""
    for state in top.walk():
        if request := state.history.request:
            usage = Usage(request.estimated_tokens)
            costs = (route.cost(usage) for route in routes if route.model.name == request.model)
            cost = next(costs, request.input_cost_usd)
            recorder.record(RequestFailed(error, usage, cost, estimated=True), state.path)


def close_open_calls(recorder: Recorder, state: State, spared: Collection[State] = ()) -> None:
    """Sub-agents are ended first, since the state forgets one when its call gets a result."""
    for child in [each for each in state.children.values() if each not in spared]:
        close_open_calls(recorder, child)
        # A paused one has no report, and the closing answer after a guard's stop needs it.
        if not child.run.finished or (child.run.paused and child.in_background and state.run.stop):
            recorder.record(finished_event(child, Ending("interrupted"), 0.0), child.path)
    for each in state.batch.unfinished():
        recorder.record(each.stopped(), state.path)


def end_stale_children(recorder: Recorder, state: State) -> None:
    """Between batches, a foreground sub-agent is one that a resume didn't rejoin, such as a reviewer."""
    for child in list(state.children.values()):
        if not child.in_background:
            close_open_calls(recorder, child)
            if not child.run.finished:
                recorder.record(finished_event(child, Ending("interrupted"), 0.0), child.path)


def pause_open_calls(recorder: Recorder, state: State) -> None:
    """Close only what a resume couldn't go on with. Sub-agents, approvals and waits stay open."""
    for child in list(state.children.values()):
        if not child.run.finished:
            pause_open_calls(recorder, child)
            end = finished_event(child, Ending("interrupted"), 0.0)
            recorder.record(replace(end, paused=True), child.path)
    calls = state.batch.unfinished()
    any_kept = any(_can_go_on(each, state) for each in calls)
    for each in calls:
        # Calls that never started may be queued behind one that is kept.
        if not _can_go_on(each, state) and (each.started or not any_kept):
            recorder.record(each.stopped(), state.path)


def close_crashed_calls(recorder: Recorder, top: State) -> None:
    """Close the calls with effects that had started. The others will be run."""
    for state in top.walk():
        for each in state.batch.unfinished():
            if each.started and not each.started.read_only and not _can_go_on(each, state):
                recorder.record(each.stopped("outcome_unknown"), state.path)


def _can_go_on(each: OpenCall, state: State) -> bool:
    if not each.started:
        return each.asked is not None
    # Version 0.1 didn't record `delegates`, and had only this one such tool.
    delegates = each.started.delegates or each.name == "spawn_subagent" or each.call.id in state.children
    return bool(delegates or each.wait or each.supplied)
