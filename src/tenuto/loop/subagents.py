"""Sub-agents: the same loop with a fresh context, in the same journal and under the same caps."""

import asyncio

from tenuto.core.errors import ToolError
from tenuto.core.events import RunStarted
from tenuto.core.limits import SUBAGENT_DEPTH, SUBAGENT_ITERATIONS
from tenuto.core.messages import UserMessage
from tenuto.core.tool import ToolOutput
from tenuto.loop.lifecycle.result import failure, finished_event, natural_ending, report_of
from tenuto.loop.lifecycle.start import declare
from tenuto.loop.lifecycle.unfinished import CLEANUP_GRACE, child_path, close_everything
from tenuto.loop.loop import drive
from tenuto.loop.runtime import ActiveRun
from tenuto.util.tasks import cancel
from tenuto.util.text import encodable

ROLE = (
    "You are a sub-agent. Do the one task that you are given. "
    "Only your last reply is passed on, so make it complete."
)
STARTED = "The sub-agent has started. Its report will reach you as a notice; you needn't ask for it."


async def spawn(parent: ActiveRun, call_id: str, task: str, background: bool) -> ToolOutput:
    """Start a sub-agent, or after a crash rejoin the one that this call had started."""
    if call_id not in parent.state.children:
        _begin(parent, call_id, task, background)
    child = parent.state.children[call_id]
    if background:
        restart_background(parent)
        return ToolOutput(STARTED)
    if not child.finished:
        await _live(parent, call_id)
    return report_of(child)


def restart_background(parent: ActiveRun) -> None:
    def on_end(call_id: str) -> None:
        del parent.background[call_id]
        parent.news.set()

    for call_id, child in parent.state.children.items():
        if child.in_background and not child.finished and call_id not in parent.background:
            task = parent.background[call_id] = asyncio.create_task(_live(parent, call_id))
            task.add_done_callback(lambda _, call_id=call_id: on_end(call_id))  # type: ignore[misc]


def _begin(parent: ActiveRun, call_id: str, task: str, background: bool) -> None:
    if not task.strip():
        raise ToolError("The task is empty. Say what the sub-agent should do, and what it should report.")
    if parent.root.spawned >= parent.options.max_subagents:
        raise ToolError(
            f"This run has used all {parent.root.spawned} of its sub-agents. Do the task yourself."
        )
    model = parent.options.subagent_model or parent.route.model
    budget = parent.clock.for_child(SUBAGENT_ITERATIONS)
    prompt = UserMessage(encodable(task))
    started = RunStarted(parent.conversation, call_id, prompt, model.name, budget, background=background)
    parent.tree.recorder.record(started, child_path(parent.path, call_id))


async def _live(parent: ActiveRun, call_id: str) -> None:
    tree, state, path = parent.tree, parent.state.children[call_id], child_path(parent.path, call_id)
    model = parent.options.subagent_model or parent.route.model
    async with tree.places[parent.depth]:
        run = ActiveRun(tree, state, path, parent.clock.for_child(SUBAGENT_ITERATIONS), model)
        try:
            run.route = await run.route_to(model)
            run.gauge.inherit(parent.gauge)
            can_nest = run.depth < SUBAGENT_DEPTH
            tools = [tool for tool in parent.tools.values() if can_nest or tool.name != "spawn_subagent"]
            declare(run, tools, [*tree.wiring.instructions, ROLE])
            restart_background(run)
            await drive(run)
            ending = natural_ending(state)
        except Exception as error:
            ending = failure(error)
        finally:
            tree.purse.reserves.pop(path, None)
            await cancel(list(run.background.values()), CLEANUP_GRACE)
        close_everything(tree, state, path)
        run.record(finished_event(state, ending, run.clock.now()))
