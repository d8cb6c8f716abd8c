"""Asking the guards, and carrying out what they decide."""

import math
from dataclasses import dataclass

from tenuto.core.events import GuardNudged, GuardStopped
from tenuto.core.guard import Decision, Guard
from tenuto.guards.duration import DurationGuard
from tenuto.guards.iterations import IterationGuard
from tenuto.guards.spend import SpendGuard
from tenuto.loop.runtime import ActiveRun
from tenuto.util.errors import SettingsError
from tenuto.util.text import encodable


@dataclass(frozen=True, slots=True)
class Notices:
    """For the next request alone."""

    pressure: list[str]
    others: list[str]


def check_guards(run: ActiveRun) -> Notices:
    notices = Notices([], [])
    if run.state.stop:
        return notices
    for name, guard in _budget_guards(run):
        notices.pressure.extend(enforce(run, name, _ask(run, guard)))
    if run.options.stall:
        enforce(run, "stall", _ask(run, run.options.stall))
    for guard in run.options.guards:
        notices.others.extend(enforce(run, type(guard).__name__, _ask(run, guard)))
    return notices


def enforce(run: ActiveRun, guard: str, decision: Decision | None) -> list[str]:
    """Record a stop or a nudge. A notice is returned."""
    if decision is None:
        return []
    text = encodable(decision.text)
    if decision.action == "stop":
        run.record(GuardStopped(guard, decision.reason, text))
    elif decision.action == "nudge" and not run.state.stop:
        run.record(GuardNudged(guard, text, decision.strike))
    return [text] if decision.action == "notice" else []


def _budget_guards(run: ActiveRun) -> list[tuple[str, Guard]]:
    guards: list[tuple[str, Guard]] = [("iterations", IterationGuard())]
    if (work_time := run.clock.work_time()) < math.inf:
        guards.append(("duration", DurationGuard(work_time)))
    purse = run.tree.purse
    for cap in purse.caps(run.info.prices):
        guards.append(("spend", SpendGuard(cap, purse.reserve(run.path, cap))))
    return guards


def _ask(run: ActiveRun, guard: Guard) -> Decision | None:
    try:
        decision = guard.check(run.state, run.clock.now())
    except Exception as error:
        raise SettingsError(f"The guard {type(guard).__name__} raised {error!r}.") from error
    if decision is None or isinstance(decision, Decision):
        return decision
    raise SettingsError(f"The guard {type(guard).__name__} must return a Decision or None, not {decision!r}.")
