"""A summary on request, between runs."""

from tenuto.core.budget import Budget
from tenuto.core.events import ContextRewritten, Event, WarningRaised
from tenuto.core.state import State
from tenuto.loop.budget.reservations import Purse
from tenuto.loop.compaction.compact import summarise
from tenuto.loop.lifecycle.recovery import recover
from tenuto.loop.lifecycle.start import open_conversation
from tenuto.loop.options import Options, Order
from tenuto.loop.runtime import ActiveRun, Tree
from tenuto.loop.subagents import spawn
from tenuto.util.errors import TenutoError


async def compact(options: Options, order: Order) -> ContextRewritten | None:
    events: list[Event] = []
    tree = Tree(options, order, [events.append], spawn)
    # The last run's caps ended with it.
    tree.purse = Purse(State())
    run = ActiveRun(tree, tree.root, "", Budget(), options.model)
    try:
        await open_conversation(tree)
        if not run.state.setup:
            return None
        if not run.state.finished:
            raise TenutoError(f"The last run of {order.conversation} crashed. Resume it first.")
        await recover(run)
        run.route = await run.route_to(options.model)
        done = await summarise(run, min(run.route.room, run.gauge.span(0)))
        if done is False:
            raise TenutoError(next(e.text for e in reversed(events) if isinstance(e, WarningRaised)))
        return next((event for event in events if isinstance(event, ContextRewritten)), None)
    finally:
        if tree.recorder.writer:
            try:
                await run.flush()
            finally:
                await tree.recorder.writer.close()
