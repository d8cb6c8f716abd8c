"""The loop: ask the model, run its tools, repeat.

It takes each turn from the state alone, so a resumed run enters it at the top, as a new one does.
"""

from tenuto.guards.duration import OUT_OF_TIME
from tenuto.loop.answer import accept_answer, deliver_messages
from tenuto.loop.calls.batch import run_batch
from tenuto.loop.closing import closing_answer
from tenuto.loop.guards import check_guards, enforce
from tenuto.loop.lifecycle.unfinished import CLEANUP_GRACE, wind_up
from tenuto.loop.runtime import ActiveRun
from tenuto.loop.step.step import take_step
from tenuto.util.tasks import race


async def work(run: ActiveRun) -> None:
    """Go on until there is an answer, or a guard stops the run."""
    state = run.state
    while not state.stop:
        if state.batch:
            await run_batch(run)
        elif state.reply and await accept_answer(run):
            return
        deliver_messages(run)
        notices = check_guards(run)
        await take_step(run, notices)


async def drive(run: ActiveRun) -> None:
    """Work while there is time for it. After a stop, ask for the best answer so far."""
    try:
        await race(work(run), stop_on_time(run), grace=CLEANUP_GRACE)
    finally:
        await wind_up(run)
    if run.state.stop:
        await closing_answer(run)


async def stop_on_time(run: ActiveRun) -> None:
    await run.clock.work_ends()
    enforce(run, "duration", OUT_OF_TIME)
