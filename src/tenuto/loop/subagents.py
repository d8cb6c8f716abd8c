"""Sub-agents: the same loop with a fresh context, in the same journal and under the same caps."""

import asyncio
import re
from contextlib import AsyncExitStack
from dataclasses import replace

from msgspec import structs

from tenuto.core.budget import Budget
from tenuto.core.calls.subagent import Subagent
from tenuto.core.errors import ModelError, ToolError, diagnosis
from tenuto.core.events import RunStarted, WarningRaised
from tenuto.core.limits import SUBAGENT_DEPTH
from tenuto.core.messages import UserMessage
from tenuto.core.model import Model
from tenuto.core.plugin import Wiring
from tenuto.core.state import State
from tenuto.core.tool import Wait
from tenuto.loop.closing import CUT_SHORT
from tenuto.loop.lifecycle.result import Ending, failure, finished_event, natural_ending
from tenuto.loop.lifecycle.start import attach_plugins, declare
from tenuto.loop.lifecycle.unfinished import CLEANUP_GRACE, close_open_calls
from tenuto.loop.loop import drive
from tenuto.loop.runtime import AgentRuntime
from tenuto.util.patterns import lazy_pattern
from tenuto.util.secrets import redact
from tenuto.util.tasks import cancel
from tenuto.util.text import encodable

ROLE = (
    "You are a sub-agent. Do the one task that you are given. "
    "Only your last reply is passed on, so make it complete."
)
_UNPAID = lazy_pattern(r"\b(?:402|payment|credits?|billing|quota)\b", re.IGNORECASE)
"""For a user's own Model, whose errors have no diagnosis."""
_CAPS = ("cost_capped", "token_capped", "duration_capped")


async def spawn(parent: AgentRuntime, key: str, task: str, subagent: Subagent, background: bool) -> State:
    """Start a sub-agent, or go on with the one that has this key. Raises Wait if it has paused."""
    if key not in parent.state.children:
        _record_start(parent, key, task, subagent, background)
    child = parent.state.children[key]
    if background:
        _run_in_background(parent, key)
    elif not child.run.finished or child.run.paused:
        await _run_child(parent, key, subagent)
        if child.run.paused:
            raise Wait
    return child


def restart_background(parent: AgentRuntime) -> None:
    for key, child in parent.state.children.items():
        if child.in_background:
            _run_in_background(parent, key)


def _run_in_background(parent: AgentRuntime, key: str) -> None:
    def on_end(_: object) -> None:
        del parent.children.tasks[key]
        parent.children.changed.set()

    run = parent.state.children[key].run
    if (not run.finished or run.paused) and key not in parent.children.tasks:
        parent.children.tasks[key] = asyncio.create_task(_run_child(parent, key, Subagent()))
        parent.children.tasks[key].add_done_callback(on_end)


def _record_start(parent: AgentRuntime, key: str, task: str, subagent: Subagent, background: bool) -> None:
    if not task.strip():
        raise ToolError("The task is empty. Say what the sub-agent should do, and what it should report.")
    spawned = parent.root.run.spawned
    if key in parent.state.batch.calls and spawned >= parent.shared.options.max_subagents:
        raise ToolError(f"This run has used all {spawned} of its sub-agents. Do the task yourself.")
    started = RunStarted(
        parent.conversation,
        key,
        UserMessage(redact(encodable(task))),
        _model(parent, subagent).name,
        _budget(parent, subagent),
        background=background,
        name=subagent.options.name if subagent.options else None,
    )
    parent.shared.recorder.record(started, parent.state.child_path(key))


async def _run_child(parent: AgentRuntime, key: str, subagent: Subagent) -> None:
    shared, state, model = parent.shared, parent.state.children[key], _model(parent, subagent)
    async with shared.slots[parent.depth]:
        agent = AgentRuntime(shared, state, state.path, _budget(parent, subagent), model)
        own = subagent.options or parent.options
        agent.options = structs.replace(own, approver=own.approver or parent.options.approver)
        agent.wiring = _wiring(parent, subagent)
        if state.run.paused or state.run.wait:
            shared.waiting.pop(state.path, None)
            agent.record_resume()
        ending, paused = await _work(agent, parent, subagent)
        shared.close_open_work(state)
        if not paused:
            close_open_calls(shared.recorder, state)
        agent.record(structs.replace(finished_event(state, ending, agent.clock.now()), paused=paused))
        if ending.reason in _CAPS:
            parent.record(WarningRaised(CUT_SHORT.format(key, ending.reason)))


async def _work(agent: AgentRuntime, parent: AgentRuntime, subagent: Subagent) -> tuple[Ending, bool]:
    """How it ended, and whether a resume should go on with it."""
    state = agent.state
    try:
        async with AsyncExitStack() as plugins:
            agent.route = await agent.route_to(agent.route.model)
            agent.meter.inherit(parent.meter)
            await attach_plugins(agent, subagent.plugins, plugins)
            declare(agent)
            restart_background(agent)
            await drive(agent)
        ending = natural_ending(state)
        if ending.reason == "waiting" and not state.run.wait:  # A provider that is down gives no answer.
            agent.shared.waiting[state.path] = agent
        return ending, not state.run.stop and ending.reason in ("waiting", "failed")
    except Exception as error:
        return failure(error), bool(state.iterations) and _is_providers_fault(error)
    finally:
        if state.path not in agent.shared.waiting:
            agent.shared.release(state.path)
        await cancel(list(agent.children.tasks.values()), CLEANUP_GRACE)


def _is_providers_fault(error: Exception) -> bool:
    """An outage, a revoked key or spent credit says nothing about the task, so the work is worth keeping."""
    if not isinstance(error, ModelError):
        return False
    is_unpaid = diagnosis(error).no_credit or bool(_UNPAID.search(str(error)))
    return error.kind in ("passing", "settings") or is_unpaid


def _budget(parent: AgentRuntime, subagent: Subagent) -> Budget:
    """The work time that the parent has left, and the limits of the Agent that it works as."""
    left = parent.clock.for_child(1)
    own: Budget = (subagent.options and subagent.options.budget) or Budget()
    duration = min(filter(None, (left.duration, own.duration)), default=None)
    timeout = min(filter(None, (left.timeout, own.timeout)), default=None)
    return replace(own, iterations=subagent.iterations, duration=duration, timeout=timeout)


def _model(parent: AgentRuntime, subagent: Subagent) -> Model:
    own: Model | None = subagent.options.model if subagent.options else parent.options.subagent_model
    return subagent.model or own or parent.route.model


def _wiring(parent: AgentRuntime, subagent: Subagent) -> Wiring:
    tools, instructions = subagent.tools, subagent.instructions
    if options := subagent.options:
        tools = options.tools if tools is None else tools
        instructions = options.instructions if instructions is None else instructions
    wiring = parent.wiring.for_subagent(
        list(parent.tools.values() if tools is None else tools),
        list(dict.fromkeys([*parent.wiring.instructions, ROLE])) if instructions is None else [instructions],
    )
    if tools is not None and not any(tool.workspace for tool in tools):
        wiring.brief, wiring.notices = None, []  # They describe the parent's workspace.
    if tools is None:
        wiring.undeclared = parent.wiring.undeclared
    elif workspace := next((tool.workspace for tool in tools if tool.workspace), None):
        wiring.workspace = workspace.in_run(parent.wiring.workspace)
    if parent.depth + 1 >= SUBAGENT_DEPTH:
        wiring.tools[:] = [tool for tool in wiring.tools if tool.name != "spawn_subagent"]
    return wiring
