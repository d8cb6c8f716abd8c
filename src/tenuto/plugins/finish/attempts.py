"""Attempts: one that fails is rolled back, and the next starts from the same files with a fresh context."""

import os
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from functools import partial

from tenuto.core import events as ev
from tenuto.core.fold.run_state import RunState
from tenuto.core.plugin import Wiring
from tenuto.core.tool import Runtime
from tenuto.plugins.checkpoints import RunCheckpoints, all_checkpoints
from tenuto.plugins.finish.milestones import REFUSALS, since_fresh_start
from tenuto.util.errors import SettingsError
from tenuto.util.text import encodable, one_line
from tenuto.workspace.checkpoints.capture.snapshot import snapshot
from tenuto.workspace.checkpoints.git import CheckpointError
from tenuto.workspace.checkpoints.history import USERS_OWN, net_changes
from tenuto.workspace.checkpoints.messages import some
from tenuto.workspace.checkpoints.plan import make_plan
from tenuto.workspace.checkpoints.records import ancestors

_RETRIED = ("stalled", "iteration_limited", "check_failed")
_REFUSED = "The attempt's answer was refused three times."
_NO_ROLLBACK = "Attempt {} can't be rolled back, so no other follows: {}"
_FAILURE_CHARS = 1_500


class Attempts:
    def __init__(self, count: int) -> None:
        self._count = count

    @asynccontextmanager
    async def attach(self, runtime: Runtime, wiring: Wiring) -> AsyncIterator[None]:
        try:
            for checkpoints in all_checkpoints(runtime):
                await checkpoints.in_store(partial(snapshot, private=checkpoints.private))
        except CheckpointError as error:
            raise SettingsError(
                f"--attempts (attempts=) needs checkpoints, and there are none: {error}"
            ) from error
        wiring.reviews[:] = [partial(_counting, runtime, review) for review in wiring.reviews]
        wiring.next_attempt = partial(self._next, wiring)
        if _is_rolling_back(runtime.state.run):
            await self._start_again(wiring, runtime)
        yield

    async def _next(self, wiring: Wiring, runtime: Runtime) -> bool:
        run = runtime.state.run
        if not run.stop or run.stop.reason not in _RETRIED or run.attempt >= self._count:
            return False
        if not await runtime.can_go_on():
            runtime.record(ev.WarningRaised(f"The caps leave too little for attempt {run.attempt + 1}."))
            return False
        return await self._start_again(wiring, runtime)

    async def _start_again(self, wiring: Wiring, runtime: Runtime) -> bool:
        """A crash or a stop can come at any point: rolling back twice does no harm."""
        run, changed, left = runtime.state.run, list[str](), list[str]()
        if wiring.workspace:
            await wiring.workspace.stop_commands(runtime)
        try:
            if gap := next((e for e in _this_attempt(run) if isinstance(e, ev.CheckpointFailed)), None):
                raise CheckpointError(gap.error)
            for checkpoints in all_checkpoints(runtime):
                files, remains = await _roll_back(checkpoints, run.attempt)
                changed, left = changed + files, left + remains
        except CheckpointError as error:
            runtime.record(ev.WarningRaised(encodable(_NO_ROLLBACK.format(run.attempt, error))))
            return False
        if left:
            runtime.record(ev.WarningRaised(f"Attempt {run.attempt} is rolled back, but for: {some(left)}"))
        runtime.record(ev.AttemptStarted(run.attempt + 1, self._note(run, changed, left)), sync=True)
        return True

    def _note(self, run: RunState, changed: list[str], left: list[str]) -> str:
        why = run.stop.text if run.stop else "It didn't pass."
        lines = [f"This is attempt {run.attempt + 1} of {self._count}. The last one failed. {why}"]
        if changed:
            lines.append(
                f"It had changed {some(changed)}. Those are back as at the start. Ignored files aren't."
            )
        if left:
            lines.append(f"These could not be put back: {some(left)}.")
        for event in reversed(_this_attempt(run)):
            if isinstance(event, ev.CheckFinished) and not event.passed:
                lines.append(f"The check's last output ended:\n{event.output[-_FAILURE_CHARS:].strip()}")
                break
            if isinstance(event, ev.ReviewFinished) and not event.passed:
                lines.append(f"The reviewer found: {one_line(event.findings, _FAILURE_CHARS)}")
                break
        return "\n".join([*lines, "Look at the task afresh, and try another approach."])


async def _counting(
    runtime: Runtime, review: Callable[[str], Awaitable[str | None]], answer: str
) -> str | None:
    objection, run = await review(answer), runtime.state.run
    refusals = 1 + sum(isinstance(event, ev.NoticeAdded) for event in since_fresh_start(run))
    if objection and refusals >= REFUSALS and not run.stop:
        runtime.record(ev.GuardStopped("check", "check_failed", _REFUSED))
    return objection


async def _roll_back(checkpoints: RunCheckpoints, attempt: int) -> tuple[list[str], list[str]]:
    """The files that the attempt had changed, and what couldn't be put back."""
    await checkpoints.settle()
    entries = [entry for entry in await checkpoints.history() if entry.attempt == attempt]
    steps = [entry.step for entry in entries if entry.cause not in ("attempt", *USERS_OWN)]
    plan = await checkpoints.in_store(lambda git: make_plan(git, steps))
    left = [*await checkpoints.put_back(plan, "attempt"), *plan.lost, *plan.moved]
    commits = ["its git commits and branches"] if any(step.refs for step in steps) else []
    touched = {path for step in steps for path in step.ignored if os.path.lexists(plan.workspace / path)}
    ignored = {path for path in touched if touched.isdisjoint(ancestors([path]))}
    left += [f"{path} (ignored)" for path in sorted(ignored.difference(left)) if not _is_cache(path)]
    left += [f"{path} (the user edited it meanwhile)" for path in plan.edited_between]
    back = [path for path in net_changes(steps) if path not in left and path not in plan.edited_between]
    return back, left + commits


def _is_cache(path: str) -> bool:
    return "cache" in path.lower() or path.endswith(".pyc")


def _this_attempt(run: RunState) -> list[ev.Event]:
    starts = [at for at, event in enumerate(run.milestones) if isinstance(event, ev.AttemptStarted)]
    return run.milestones[starts[-1] if starts else 0 :]


def _is_rolling_back(run: RunState) -> bool:
    return any(isinstance(e, ev.FilesRestored) and e.cause == "attempt" for e in _this_attempt(run))
