"""Sub-agents: the same loop with a fresh context, in the same journal and under the same caps."""

import asyncio

from tenuto.core.errors import ToolError
from tenuto.core.events import RunStarted
from tenuto.core.limits import SUBAGENT_DEPTH, SUBAGENT_ITERATIONS
from tenuto.core.messages import UserMessage
from tenuto.core.tool import ToolOutput
from tenuto.loop.lifecycle.result import failure, finished_event, natural_ending, report_of
from tenuto.loop.lifecycle.start import declare
from tenuto.loop.lifecycle.unfinished import CLEANUP_GRACE
from tenuto.loop.loop import drive
from tenuto.loop.runtime import AgentRuntime
from tenuto.util.tasks import cancel
from tenuto.util.text import encodable

ROLE = (
    "You are a sub-agent. Do the one task that you are given. "
    "Only your last reply is passed on, so make it complete."
)
STARTED = "The sub-agent has started. Its report will reach you as a notice; you needn't ask for it."


async def spawn(parent: AgentRuntime, call_id: str, task: str, background: bool) -> ToolOutput:
    """Start a sub-agent, or after a crash rejoin the one that this call had started."""
    if call_id not in parent.state.children:
        _record_start(parent, call_id, task, background)
    child = parent.state.children[call_id]
    if background:
        restart_background(parent)
        return ToolOutput(STARTED)
    if not child.run.finished:
        await _run_child(parent, call_id)
    return report_of(child)


def restart_background(parent: AgentRuntime) -> None:
    def on_end(call_id: str) -> None:
        del parent.children.tasks[call_id]
        parent.children.changed.set()

    for call_id, child in parent.state.children.items():
        if child.in_background and not child.run.finished and call_id not in parent.children.tasks:
            task = parent.children.tasks[call_id] = asyncio.create_task(_run_child(parent, call_id))
            task.add_done_callback(lambda _, call_id=call_id: on_end(call_id))  # type: ignore[misc]


def _record_start(parent: AgentRuntime, call_id: str, task: str, background: bool) -> None:
    if not task.strip():
        raise ToolError("The task is empty. Say what the sub-agent should do, and what it should report.")
    if parent.root.run.spawned >= parent.options.max_subagents:
        raise ToolError(
            f"This run has used all {parent.root.run.spawned} of its sub-agents. Do the task yourself."
        )
    model = parent.options.subagent_model or parent.route.model
    budget = parent.clock.for_child(SUBAGENT_ITERATIONS)
    prompt = UserMessage(encodable(task))
    started = RunStarted(parent.conversation, call_id, prompt, model.name, budget, background=background)
    parent.shared.recorder.record(started, parent.state.child_path(call_id))


async def _run_child(parent: AgentRuntime, call_id: str) -> None:
    shared, state = parent.shared, parent.state.children[call_id]
    model = parent.options.subagent_model or parent.route.model
    async with shared.slots[parent.depth]:
        agent = AgentRuntime(shared, state, state.path, parent.clock.for_child(SUBAGENT_ITERATIONS), model)
        try:
            agent.route = await agent.route_to(model)
            agent.meter.inherit(parent.meter)
            can_nest = agent.depth < SUBAGENT_DEPTH
            tools = [tool for tool in parent.tools.values() if can_nest or tool.name != "spawn_subagent"]
            declare(agent, tools, [*shared.wiring.instructions, ROLE])
            restart_background(agent)
            await drive(agent)
            ending = natural_ending(state)
        except Exception as error:
            ending = failure(error)
        finally:
            shared.reservations.reserves.pop(state.path, None)
            await cancel(list(agent.children.tasks.values()), CLEANUP_GRACE)
        shared.close_open_work(state)
        agent.record(finished_event(state, ending, agent.clock.now()))
