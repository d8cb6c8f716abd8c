"""Getting a run ready: its conversation, its first event, and the prompt and tools that it declares."""

import os
from collections import Counter
from collections.abc import Sequence

from tenuto.context.boundaries import fixed_tokens
from tenuto.core.budget import Budget
from tenuto.core.events import RunResumed, RunStarted, SetupChanged
from tenuto.core.messages import AssistantMessage, UserMessage
from tenuto.core.result import StopReason
from tenuto.core.run_state import RunState
from tenuto.core.state import State
from tenuto.core.tool import Tool
from tenuto.loop.compaction.window import require_fit
from tenuto.loop.options import AgentOptions, RunRequest
from tenuto.loop.runtime import AgentRuntime
from tenuto.loop.step.reasoning import reasoning_dropped
from tenuto.util.errors import SettingsError
from tenuto.util.secrets import redact
from tenuto.util.text import encodable

_CAP_OF: dict[StopReason, tuple[str, str]] = {
    "iteration_limited": ("iterations", "--max-iterations"),
    "cost_capped": ("cost_usd", "--max-cost"),
    "token_capped": ("tokens", "--max-total-tokens"),
}


def budget_for(request: RunRequest, agent_budget: Budget | None, last: RunState) -> Budget:
    """A resume keeps the run's budget, unless it or its Agent names another."""
    if request.budget or request.prompt is not None or not last.started:
        return request.budget or agent_budget or Budget()
    return last.budget if last.metadata.get("own_budget") else agent_budget or last.budget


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


def start_event(
    request: RunRequest, options: AgentOptions, budget: Budget, last: RunState
) -> RunStarted | RunResumed:
    conversation, model, metadata = request.conversation, options.model.name, dict(options.metadata)
    if request.budget:
        metadata["own_budget"] = True
    if request.prompt is None:
        assert last.started
        return RunResumed(conversation, last.started.run_id, model, budget, {**last.metadata, **metadata})
    prompt = UserMessage(redact(encodable(request.prompt)), tuple(request.images))
    return RunStarted(conversation, os.urandom(8).hex(), prompt, model, budget, metadata)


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
