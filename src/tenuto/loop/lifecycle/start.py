"""Getting a run ready: its conversation, its first event, and the prompt and tools that it declares."""

import os
from collections import Counter
from collections.abc import Sequence

from tenuto.core.budget import Budget
from tenuto.core.errors import JournalError
from tenuto.core.events import RunResumed, RunStarted, SetupChanged, SteeringDelivered
from tenuto.core.messages import AssistantMessage, UserMessage
from tenuto.core.result import StopReason
from tenuto.core.state import State
from tenuto.core.tool import Tool
from tenuto.loop.compaction.window import require_fit
from tenuto.loop.runtime import ActiveRun, Tree
from tenuto.loop.step.reasoning import drop_reasoning
from tenuto.util.errors import SettingsError
from tenuto.util.secrets import redact
from tenuto.util.text import encodable

_CAP_OF: dict[StopReason, tuple[str, str]] = {
    "iteration_limited": ("iterations", "--max-iterations"),
    "cost_capped": ("cost_usd", "--max-cost"),
    "token_capped": ("tokens", "--max-total-tokens"),
}


async def open_conversation(tree: Tree) -> None:
    journal, conversation = tree.order.journal, tree.order.conversation
    tree.recorder.writer = await journal.open(conversation)
    async for page in journal.read(conversation):
        for event in page:
            try:
                tree.root.apply(event)
            except (LookupError, AssertionError) as error:
                raise JournalError(
                    f"Event {event.seq} of the conversation {conversation} is damaged."
                ) from error


def budget_for(tree: Tree) -> Budget:
    """A resume keeps the run's budget, unless it or its Agent names another."""
    order, recorded = tree.order, tree.root.started
    if order.budget or order.prompt is not None or not recorded:
        return order.budget or tree.options.budget or Budget()
    had_its_own = tree.root.metadata.get("own_budget")
    return tree.root.budget if had_its_own else tree.options.budget or tree.root.budget


def nothing_to_resume(state: State, budget: Budget, is_steered: bool) -> str | None:
    """Why a resume would send nothing."""
    reason = state.finished.stop_reason if state.finished else None
    if reason == "completed" and not (state.steering or is_steered):
        return "The last run is complete, so nothing was sent. Give a new prompt to go on."
    if reason in _CAP_OF:
        field, flag = _CAP_OF[reason]
        before, now = getattr(state.budget, field), getattr(budget, field)
        if before is not None and now is not None and now <= before:
            return (
                f"The run is at its cap, so nothing was sent. Raise {flag} (Budget.{field}) above {before:g}."
            )
    return None


def record_start(run: ActiveRun, budget: Budget) -> None:
    state, order, model = run.state, run.tree.order, run.route.model.name
    metadata = dict(run.options.metadata)
    if order.budget or (order.prompt is None and state.metadata.get("own_budget")):
        metadata["own_budget"] = True
    if order.prompt is None:
        assert state.started
        metadata = {**state.metadata, **metadata}
        return run.record(RunResumed(run.conversation, state.started.run_id, model, budget, metadata))
    while state.steering:
        run.record(SteeringDelivered(state.steering[0]))
    prompt = UserMessage(redact(encodable(order.prompt)), tuple(order.images))
    return run.record(RunStarted(run.conversation, os.urandom(8).hex(), prompt, model, budget, metadata))


def declare(run: ActiveRun, tools: Sequence[Tool], instructions: Sequence[str]) -> None:
    require_distinct(tools)
    run.tools = {tool.name: tool for tool in tools}
    system = redact(encodable("\n\n".join(part for part in instructions if part)))
    definitions, before = tuple(tool.definition for tool in tools), run.state.setup
    if not before or (before.system, before.tools) != (system, definitions):
        run.record(SetupChanged(system, definitions))
        has_reasoning = any(isinstance(m, AssistantMessage) and m.native for m in run.state.messages)
        if run.info.binds_reasoning and has_reasoning:
            drop_reasoning(run)
    require_fit(run)


def require_distinct(tools: Sequence[Tool]) -> None:
    for name, count in Counter(tool.name for tool in tools).items():
        if count > 1:
            raise SettingsError(f"Two tools are named {name}. Rename one, with @tool(name=...).")
