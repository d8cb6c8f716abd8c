"""Getting a run ready: its conversation, its first event, and the prompt and tools that it declares."""

import os
from collections import Counter
from collections.abc import Sequence

from tenuto.context.boundaries import fixed_tokens
from tenuto.core.budget import Budget
from tenuto.core.errors import JournalError
from tenuto.core.events import RunResumed, RunStarted, SetupChanged, SteeringDelivered
from tenuto.core.messages import AssistantMessage, UserMessage
from tenuto.core.result import StopReason
from tenuto.core.run_state import RunState
from tenuto.core.state import State
from tenuto.core.tool import Tool
from tenuto.loop.compaction.window import require_fit
from tenuto.loop.options import RunRequest
from tenuto.loop.runtime import AgentRuntime, SharedRuntime
from tenuto.loop.step.reasoning import reasoning_dropped
from tenuto.util.errors import SettingsError
from tenuto.util.secrets import redact
from tenuto.util.text import encodable

_CAP_OF: dict[StopReason, tuple[str, str]] = {
    "iteration_limited": ("iterations", "--max-iterations"),
    "cost_capped": ("cost_usd", "--max-cost"),
    "token_capped": ("tokens", "--max-total-tokens"),
}


async def open_conversation(shared: SharedRuntime) -> None:
    journal, conversation = shared.request.journal, shared.request.conversation
    shared.recorder.writer = await journal.open(conversation)
    async for page in journal.read(conversation):
        for event in page:
            try:
                shared.root.apply(event)
            except (LookupError, AssertionError) as error:
                raise JournalError(
                    f"Event {event.seq} of the conversation {conversation} is damaged."
                ) from error


def budget_for(request: RunRequest, agents_own: Budget | None, last: RunState) -> Budget:
    """A resume keeps the run's budget, unless it or its Agent names another."""
    if request.budget or request.prompt is not None or not last.started:
        return request.budget or agents_own or Budget()
    had_its_own = last.metadata.get("own_budget")
    return last.budget if had_its_own else agents_own or last.budget


def nothing_to_resume(state: State, budget: Budget, is_steered: bool) -> str | None:
    """Why a resume would send nothing."""
    reason = state.run.finished.stop_reason if state.run.finished else None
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


def record_start(agent: AgentRuntime, budget: Budget) -> None:
    state, request, model = agent.state, agent.shared.request, agent.route.model.name
    metadata = dict(agent.options.metadata)
    if request.budget or (request.prompt is None and state.run.metadata.get("own_budget")):
        metadata["own_budget"] = True
    if request.prompt is None:
        assert state.run.started
        metadata = {**state.run.metadata, **metadata}
        return agent.record(RunResumed(agent.conversation, state.run.started.run_id, model, budget, metadata))
    while state.steering:
        agent.record(SteeringDelivered(state.steering[0]))
    prompt = UserMessage(redact(encodable(request.prompt)), tuple(request.images))
    return agent.record(RunStarted(agent.conversation, os.urandom(8).hex(), prompt, model, budget, metadata))


def declare(agent: AgentRuntime, tools: Sequence[Tool], instructions: Sequence[str]) -> None:
    require_distinct(tools)
    agent.tools = {tool.name: tool for tool in tools}
    system = redact(encodable("\n\n".join(part for part in instructions if part)))
    definitions, before = tuple(tool.definition for tool in tools), agent.state.history.setup
    if not before or (before.system, before.tools) != (system, definitions):
        agent.record(SetupChanged(system, definitions))
        has_reasoning = any(isinstance(m, AssistantMessage) and m.native for m in agent.state.messages)
        if agent.info.binds_reasoning and has_reasoning:
            agent.record(reasoning_dropped(agent.meter))
    require_fit(agent.route, fixed_tokens(agent.state, agent.meter))


def require_distinct(tools: Sequence[Tool]) -> None:
    for name, count in Counter(tool.name for tool in tools).items():
        if count > 1:
            raise SettingsError(f"Two tools are named {name}. Rename one, with @tool(name=...).")
