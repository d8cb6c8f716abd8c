"""Getting a run ready: its budget, its first event, and the prompt and tools that it declares."""

import os
from collections import Counter
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import asdict

from tenuto.context.boundaries import fixed_tokens
from tenuto.core.budget import Budget
from tenuto.core.events import NoticeAdded, RunResumed, RunStarted, SetupChanged
from tenuto.core.fold.run_state import RunState
from tenuto.core.messages import AssistantMessage, UserMessage
from tenuto.core.plugin import Plugin
from tenuto.core.result import StopReason
from tenuto.core.state import State
from tenuto.core.tool import Tool
from tenuto.loop.compaction.window import require_fit
from tenuto.loop.lifecycle.recovery import recover_crashed_run
from tenuto.loop.messages import deliver_steering
from tenuto.loop.options import AgentOptions, RunRequest
from tenuto.loop.runtime import AgentRuntime
from tenuto.loop.step.reasoning import reasoning_dropped
from tenuto.util.errors import SettingsError
from tenuto.util.secrets import redact
from tenuto.util.text import encodable

DROPPED_CAPS = (
    "The run's budget replaces the Agent's, so this run has no {}. Set that in the run's Budget too."
)
NO_CONVERSATION = "There is no conversation named {}, so nothing to resume."
HAS_HISTORY = "The conversation {} has a history of its own. Leave out history=, or name a new conversation."
UNBLOCKED = "The run has been resumed. What blocked you may be gone, so check again, and go on if you can."
_CAP_OF: dict[StopReason, tuple[str, str]] = {
    "iteration_limited": ("iterations", "--max-iterations"),
    "cost_capped": ("cost_usd", "--max-cost"),
    "token_capped": ("tokens", "--max-total-tokens"),
}


async def start_run(agent: AgentRuntime) -> None:
    shared, request = agent.shared, agent.shared.request
    if request.history and shared.root.seq:
        raise SettingsError(HAS_HISTORY.format(request.conversation))
    await recover_crashed_run(shared.recorder, shared.options, resuming=False)
    if last := shared.root.history.counted:
        agent.route.window = last[0].context_window  # For the steering: the model isn't described yet.
    deliver_steering(agent)
    agent.record(_start_event(request, shared.options, agent.clock.budget, shared.root))


async def resume_run(agent: AgentRuntime, *, is_steered: bool, is_answered: bool) -> str | None:
    """Returns why there is nothing to do, if that is so."""
    shared, request, state = agent.shared, agent.shared.request, agent.state
    if not state.run.started:
        raise SettingsError(NO_CONVERSATION.format(request.conversation))
    last_end = state.run.finished
    if why := _nothing_to_resume(state, agent.clock.budget, is_steered, is_answered):
        return why
    await recover_crashed_run(shared.recorder, shared.options, resuming=True)
    # Nothing is awaited from here on, so these events are stored together or not at all.
    agent.record(_start_event(request, shared.options, agent.clock.budget, state))
    if last_end and last_end.stop_reason == "blocked":
        agent.record(NoticeAdded("continue", UNBLOCKED))
    return None


def budget_for(request: RunRequest, agent_budget: Budget | None, last: RunState) -> Budget:
    """A resume keeps the run's budget, unless it or its Agent names another."""
    if request.budget or request.prompt is not None or not last.started:
        return request.budget or agent_budget or Budget()
    return last.budget if last.own_budget else agent_budget or last.budget


def _nothing_to_resume(state: State, budget: Budget, is_steered: bool, is_answered: bool) -> str | None:
    """Why a resume would send nothing."""
    reason = state.run.finished.stop_reason if state.run.finished else None
    if state.run.refused:
        return "A guard refused the last prompt, so nothing was sent. Give a new prompt to go on."
    kinds = {each.kind for each in state.pending()}
    if reason == "waiting" and kinds and "time" not in kinds and not is_answered:
        return "The run is still waiting for an answer, so nothing was sent."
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


def dropped_caps(agent_budget: Budget | None, run_budget: Budget | None) -> str | None:
    """A warning, if the run's own budget switches off a limit that its Agent has."""
    if not (agent_budget and run_budget):
        return None
    limits = {
        name: value for name, value in asdict(agent_budget).items() if getattr(run_budget, name) is None
    }
    dropped = ", ".join(f"{name}={value:g}" for name, value in limits.items() if value is not None)
    return DROPPED_CAPS.format(dropped) if dropped else None


def _start_event(
    request: RunRequest, options: AgentOptions, budget: Budget, state: State
) -> RunStarted | RunResumed:
    conversation, model, last = request.conversation, options.model.name, state.run
    metadata, own_budget = dict(options.metadata), request.budget is not None
    if request.prompt is None:
        assert last.started
        metadata, own_budget = {**last.metadata, **metadata}, own_budget or last.own_budget
        return RunResumed(
            conversation, last.started.run_id, model, budget, metadata, own_budget, options.name
        )
    return RunStarted(
        conversation,
        os.urandom(8).hex(),
        UserMessage(redact(encodable(request.prompt)), tuple(request.images), tuple(request.files)),
        model,
        budget,
        metadata,
        own_budget=own_budget,
        name=options.name,
        history=tuple(request.history),
    )


async def attach_plugins(agent: AgentRuntime, plugins: Sequence[Plugin], stack: AsyncExitStack) -> None:
    for plugin in plugins:
        await stack.enter_async_context(plugin.attach(agent, agent.wiring))
    tools = agent.wiring.tools
    can_read_saved = any(tool.name == "read_file" and tool.workspace for tool in tools)
    if any(not tool.ends_run for tool in tools) and not can_read_saved:
        reader = agent.options.saved_output_tool()
        tools += [] if any(tool.name == reader.name for tool in tools) else [reader]


def declare(agent: AgentRuntime) -> None:
    """Record the system prompt and the tools, if they are new."""
    wiring, tools = agent.wiring, agent.wiring.tools
    instructions = [*wiring.instructions, *wiring.main_instructions, wiring.brief() if wiring.brief else ""]
    require_distinct(tools)
    agent.tools = {tool.name: tool for tool in tools}
    system = redact(encodable("\n\n".join(part for part in instructions if part)))
    definitions, before = tuple(tool.definition for tool in tools), agent.state.history.setup
    if not before or (before.system, before.tools) != (system, definitions):
        agent.record(SetupChanged(system, definitions))
        has_reasoning = any(isinstance(m, AssistantMessage) and m.native for m in agent.state.messages)
        if before and agent.info.binds_reasoning and has_reasoning:
            agent.record(reasoning_dropped(agent.meter))
    require_fit(agent.route, fixed_tokens(agent.state, agent.meter))


def require_distinct(tools: Sequence[Tool]) -> None:
    for name, count in Counter(tool.name for tool in tools).items():
        if count > 1:
            raise SettingsError(f"Two tools are named {name}. Rename one, with @tool(name=...).")
