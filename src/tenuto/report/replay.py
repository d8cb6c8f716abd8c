"""Running the guards over a recorded run. Its steps become events, which State folds as in a live run."""

from collections.abc import Iterator
from dataclasses import dataclass

from tenuto.core import events as ev
from tenuto.core.budget import Budget
from tenuto.core.guard import Guard
from tenuto.core.messages import AssistantMessage, ToolCall, UserMessage
from tenuto.core.result import StopReason
from tenuto.core.state import State
from tenuto.core.usage import Usage
from tenuto.guards.iterations import IterationGuard
from tenuto.report.atif.read import Step, Trajectory


@dataclass(frozen=True, slots=True)
class Verdict:
    """Each number is the id of the step after which a guard acted."""

    nudged_at: list[int]
    stopped_at: int | None = None
    reason: StopReason | None = None


def replay(trajectory: Trajectory, stall: Guard, max_iterations: int | None = None) -> Verdict:
    state, budget, nudged_at = State(), Budget(iterations=max_iterations), list[int]()
    state.apply(_run_started("", budget))
    steps = [step for step in trajectory.steps if step.source != "system"]
    for step, following in zip(steps, [*steps[1:], None], strict=False):
        for event in _events(step, budget):
            state.apply(event)
        if not _guards_are_asked(step, following):
            continue
        for name, guard in (("iterations", IterationGuard()), ("stall", stall)):
            decision = guard.check(state, 0.0)
            if decision and decision.action == "stop":
                return Verdict(nudged_at, step.id, decision.reason)
            if decision and decision.action == "nudge":
                state.apply(ev.GuardNudged(name, decision.text, decision.strike))
                nudged_at.append(step.id)
    return Verdict(nudged_at)


def _guards_are_asked(step: Step, following: Step | None) -> bool:
    """As in the loop: whenever another request is due, but only once any steering is delivered."""
    if following and following.steering:
        return False
    if step.source == "user":
        return step.steering
    return bool(step.calls) or (following is not None and following.source == "agent")


def _events(step: Step, budget: Budget) -> Iterator[ev.Event]:
    if step.source == "user":
        yield ev.SteeringDelivered(step.text) if step.steering else _run_started(step.text, budget)
        return
    # Recorded ids may be missing or used twice.
    calls = tuple(ToolCall(str(index), call.name, call.arguments) for index, call in enumerate(step.calls))
    yield ev.ReplyReceived(AssistantMessage(step.text, calls), Usage())
    for made, call in zip(calls, step.calls, strict=True):
        yield ev.ToolFinished(
            made.id, call.name, "error" if call.is_error else "ok", call.result, digest=call.digest
        )


def _run_started(prompt: str, budget: Budget) -> ev.RunStarted:
    return ev.RunStarted("replay", "replay", UserMessage(prompt), "recorded", budget)
