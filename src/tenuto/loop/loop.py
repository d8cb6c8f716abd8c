"""The loop: ask the model, run its tools, repeat.

It takes each turn from the state alone, so a resumed run enters it at the top, as a new one does.
"""

from tenuto.guards.duration import OUT_OF_TIME
from tenuto.loop.answer import accept_answer, deliver_messages
from tenuto.loop.calls.batch import run_batch
from tenuto.loop.closing import closing_answer
from tenuto.loop.guards import check_guards, enforce
from tenuto.loop.lifecycle.unfinished import CLEANUP_GRACE
from tenuto.loop.runtime import AgentRuntime
from tenuto.loop.step.step import take_step
from tenuto.util.tasks import cancel, race


async def work(agent: AgentRuntime) -> None:
    """Go on until there is an answer, or a guard stops the run."""
    state = agent.state
    while not state.run.stop:
        if state.batch:
            await run_batch(agent)
        elif state.run.reply and await accept_answer(agent):
            return
        deliver_messages(agent)
        notices = check_guards(agent)
        await take_step(agent, notices)


async def drive(agent: AgentRuntime) -> None:
    """Work while there is time for it. After a stop, ask for the best answer so far."""
    try:
        await race(work(agent), stop_on_time(agent), grace=CLEANUP_GRACE)
    finally:
        await cancel(list(agent.children.tasks.values()), CLEANUP_GRACE)
        agent.shared.close_open_work(agent.state)
    if agent.state.run.stop:
        await closing_answer(agent)


async def stop_on_time(agent: AgentRuntime) -> None:
    await agent.clock.work_ends()
    enforce(agent, "duration", OUT_OF_TIME)
