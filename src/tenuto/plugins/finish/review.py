"""A review: a sub-agent with a fresh context judges the work, once any check has passed."""

import json
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import Any

from tenuto.core import events as ev
from tenuto.core.calls.subagent import Subagent
from tenuto.core.errors import ModelError, ToolError
from tenuto.core.model import Model, ToolDefinition
from tenuto.core.plugin import Wiring
from tenuto.core.state import State
from tenuto.core.tool import Arguments, Effects, Runtime, Tool, ToolContext, ToolOutput
from tenuto.plugins.checkpoints import RunCheckpoints, checkpoints_of
from tenuto.plugins.finish.judging import advice, judging
from tenuto.plugins.finish.milestones import REFUSALS, since_fresh_start
from tenuto.plugins.finish.options import ReadOnlyTools
from tenuto.plugins.finish.review_prompt import INSTRUCTIONS, review_task
from tenuto.util.text import one_line
from tenuto.workspace.checkpoints.git import CheckpointError
from tenuto.workspace.checkpoints.messages import some
from tenuto.workspace.checkpoints.plan import make_plan

FAILED = "The work isn't done: a reviewer refused it.\n\n{findings}\n\n{advice}"
NO_VERDICT = "The reviewer gave no verdict, so nothing is confirmed. Its last words: {}"
_ASK_FOR_VERDICT = "End with the tool `verdict`. Nothing else that you write is passed on."
_THIRD_FAILURE = "Three reviews refused the work."
_ITERATIONS = 40


def _validate(arguments: Arguments) -> Arguments:
    passed, findings = arguments.get("passed"), arguments.get("findings") or ""
    if not (isinstance(passed, bool) and isinstance(findings, str)):
        raise ToolError("Give `passed` as true or false, and `findings` as text.")
    if not (passed or findings.strip()):
        raise ToolError("The findings are empty. Say what is wrong, so that the worker can fix it.")
    return {"passed": passed, "findings": findings}


async def _give_verdict(_: ToolContext[Any], arguments: Arguments) -> ToolOutput:
    return ToolOutput(json.dumps(list(arguments.values()), ensure_ascii=False))


_PARAMETERS = {
    "passed": {"type": "boolean", "description": "True only if every requirement is met."},
    "findings": {"type": "string", "description": "Each requirement with its evidence, and each fault."},
}
_VERDICT = Tool(
    definition=ToolDefinition(
        "verdict",
        "End the review.",
        {"type": "object", "properties": _PARAMETERS, "required": [*_PARAMETERS]},
    ),
    run=_give_verdict,
    validate=_validate,
    effects=lambda _: Effects(read_only=True, paths=()),
    ends_run=True,
)


class _ReviewerSetup:
    """The worker's brief, notices and reminders would contradict the reviewer's role."""

    @asynccontextmanager
    async def attach(self, runtime: Runtime, wiring: Wiring) -> AsyncIterator[None]:
        wiring.brief, wiring.notices = None, []
        wiring.reminders = {"verdict": lambda _: _ASK_FOR_VERDICT}
        yield


class Review:
    def __init__(self, model: Model | None, read_only_tools: ReadOnlyTools | None) -> None:
        self._model, self._read_only_tools = model, read_only_tools

    @asynccontextmanager
    async def attach(self, runtime: Runtime, wiring: Wiring) -> AsyncIterator[None]:
        wiring.facts["Review"] = "a reviewer will judge your diff against the task"
        wiring.reviews.append(partial(self._review, runtime, wiring))
        checkpoints = checkpoints_of(runtime, wiring.workspace)
        if checkpoints and (began := _cut_review(runtime.state)):
            await _take_back_changes(runtime, checkpoints, began)
        yield

    async def _review(self, runtime: Runtime, wiring: Wiring, answer: str) -> str | None:
        run = runtime.state.run
        earlier = [e for e in run.milestones if isinstance(e, ev.ReviewFinished) and e.seq > run.answer_seq]
        # After a crash, the same key finds the same reviewer, with its verdict if it had given one.
        key = f"review-{run.answer_seq}-{sum(not event.has_verdict for event in earlier)}"
        async with judging(runtime, wiring) as judged:
            reviewer = await self._ask(runtime, wiring, key, answer)
        event = _outcome(reviewer, judged.problem)
        if event.passed or not any(each.has_verdict for each in earlier):
            runtime.record(event)
        if event.passed:
            return None
        _end_if_due(runtime, reviewer)
        return FAILED.format(findings=event.findings, advice=advice(wiring))

    async def _ask(self, runtime: Runtime, wiring: Wiring, key: str, answer: str) -> State:
        checkpoints = checkpoints_of(runtime, wiring.workspace)
        task = await review_task(runtime, wiring, checkpoints, answer)
        began = runtime.root.seq
        try:
            async with AsyncExitStack() as stack:
                tools: list[Tool] = []
                if wiring.workspace and self._read_only_tools:
                    own = {tool.name for tool in wiring.tools if tool.workspace}
                    readers = await stack.enter_async_context(
                        self._read_only_tools(wiring.workspace, runtime)
                    )
                    tools = [
                        tool for tool in readers if tool.name in own or tool.name not in ("shell", "wait")
                    ]
                reviewer = Subagent(
                    model=self._model,
                    tools=[*tools, _VERDICT],
                    instructions=INSTRUCTIONS,
                    plugins=[_ReviewerSetup()],
                    iterations=_ITERATIONS,
                )
                return await runtime.run_subagent(key, task, reviewer)
        finally:
            if checkpoints:
                await _take_back_changes(runtime, checkpoints, began)


def _cut_review(state: State) -> int:
    """The event with which a review began, if a crash or a stop cut it short. Otherwise 0."""
    ended = max((e.seq for e in state.run.milestones if isinstance(e, ev.ReviewFinished)), default=0)
    own = (
        child.run.started
        for key, child in state.children.items()
        if key.startswith(f"review-{state.run.answer_seq}-")
    )
    return min((started.seq for started in own if started and started.seq > ended), default=0)


async def _take_back_changes(runtime: Runtime, checkpoints: RunCheckpoints, began: int) -> None:
    """With no sandbox, a reviewer's commands can write."""
    try:
        await checkpoints.settle()
        steps = [
            entry.step for entry in await checkpoints.history() if entry.seq > began and entry.cause == "work"
        ]
        plan = await checkpoints.in_store(lambda git: make_plan(git, steps))
        left = [*await checkpoints.put_back(plan, "review"), *plan.lost, *plan.moved]
        left += ["git commits or branches"] if any(step.refs for step in steps) else []
    except CheckpointError as error:
        left = [str(error)]
    if left:
        runtime.record(
            ev.WarningRaised(f"These changed during the review, and can't be put back: {some(left)}")
        )


def _outcome(reviewer: State, problem: str | None) -> ev.ReviewFinished:
    end, call, started = reviewer.run.finished, reviewer.run.final_call, reviewer.run.started
    assert end and started
    if not (call and call.name == _VERDICT.name and call.answer):
        words = one_line(end.error or end.answer, 2_000)
        return ev.ReviewFinished(False, NO_VERDICT.format(words), started.model, has_verdict=False)
    passed, findings = json.loads(call.answer)
    return ev.ReviewFinished(
        passed and not problem, "\n".join(filter(None, (findings, problem))), started.model
    )


def _end_if_due(runtime: Runtime, reviewer: State) -> None:
    end, stop = reviewer.run.finished, reviewer.run.stop
    assert end
    if end.stop_reason == "failed":
        # That says nothing about the work, so the run fails as if its own model had, and can be resumed.
        kinds: dict[str | None, Any] = {"outage": "passing", "settings": "settings"}
        raise ModelError(f"The reviewer failed. {end.error}", kinds.get(end.error_kind, "permanent"))
    if stop and stop.reason in ("cost_capped", "token_capped", "duration_capped"):
        runtime.record(ev.GuardStopped(stop.guard, stop.reason, stop.text))
    reviews = [
        event for event in since_fresh_start(runtime.state.run) if isinstance(event, ev.ReviewFinished)
    ]
    if sum(not event.passed for event in reviews) >= REFUSALS and not runtime.state.run.stop:
        runtime.record(ev.GuardStopped("review", "check_failed", _THIRD_FAILURE))
