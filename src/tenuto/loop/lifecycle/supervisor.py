"""A whole run, from outside the loop. However it goes, it ends with a Result and leaves nothing behind."""

import asyncio
from contextlib import AsyncExitStack, suppress

from tenuto.core.errors import ConversationBusy, JournalError
from tenuto.core.events import Event, RunFinished, SteeringQueued, WarningRaised
from tenuto.core.result import Result
from tenuto.core.state import State
from tenuto.guards.duration import OUT_OF_TIME
from tenuto.loop.guards import enforce
from tenuto.loop.lifecycle.recovery import recover
from tenuto.loop.lifecycle.result import Ending, failure, finished_event, natural_ending, result_of
from tenuto.loop.lifecycle.start import (
    budget_for,
    declare,
    nothing_to_resume,
    open_conversation,
    record_start,
)
from tenuto.loop.lifecycle.unfinished import CLEANUP_GRACE, close_everything
from tenuto.loop.loop import drive
from tenuto.loop.options import Options, Order
from tenuto.loop.recorder import Listener
from tenuto.loop.runtime import ActiveRun, Tree
from tenuto.loop.subagents import restart_background, spawn
from tenuto.util.errors import SettingsError
from tenuto.util.secrets import redact
from tenuto.util.tasks import cancel, race
from tenuto.util.text import encodable

PLUGIN_GRACE = 5.0
"""Seconds that plugins get to clean up after an interrupt or a time-out."""
MAIL_POLL = 0.5
"""Seconds until a journal that answers at once, with no mail, is asked again."""
UNDELIVERED = "The run ended before it took the queued steering. The next run or resume will."
NOT_KEPT = "The run never began, so the steering was not kept. Send it again."


class Supervisor:
    def __init__(self, options: Options, order: Order, listeners: list[Listener]) -> None:
        self._early: list[Event] = []
        """The events before the plugins' listeners are known."""
        self._tree = tree = Tree(options, order, [*listeners, self._early.append], spawn)
        self._run = ActiveRun(tree, tree.root, "", budget_for(tree), options.model)
        self.interrupted = asyncio.Event()
        self._opened = asyncio.Event()
        """A resume learns its budget only then."""
        self._steering: list[str] = []
        self._begun = False
        self._ending: Ending | None = None
        self._watchers: list[asyncio.Task[None]] = []

    @property
    def ended(self) -> bool:
        return self._tree.recorder.closed or (self._begun and self._tree.root.finished is not None)

    def steer(self, text: str, mail_id: int = 0) -> None:
        if self._begun:
            self._run.record(SteeringQueued(redact(encodable(text)), mail_id))
            self._run.news.set()
        else:
            self._steering.append(text)

    async def run(self) -> Result:
        tree = self._tree
        try:
            try:
                stored = await race(self._live(), self._interrupt(), self._time_out(), grace=PLUGIN_GRACE)
            except asyncio.CancelledError:
                self._ending = self._ending or Ending("interrupted")
                await self._finish()
                raise
            return stored or await self._finish()
        finally:
            tree.recorder.closed = True
            await cancel(self._watchers, CLEANUP_GRACE)
            tree.saved.remove()
            if tree.recorder.writer:
                with suppress(JournalError):
                    await tree.recorder.writer.close()

    def snapshot(self, ending: Ending) -> Result:
        """The result if the run ended now. It changes nothing."""
        state = self._tree.root if self._begun else State()
        return self._result(state, finished_event(state, ending, self._run.clock.now()))

    async def _live(self) -> Result | None:
        """Returns a result only if it is that of an earlier run, with nothing to add."""
        tree, run = self._tree, self._run
        try:
            await open_conversation(tree)
            budget = run.clock.budget = budget_for(tree)
            self._opened.set()
            if tree.order.prompt is None and not tree.root.started:
                raise SettingsError(
                    f"There is no conversation named {run.conversation}, so nothing to resume."
                )
            if tree.order.prompt is None and (
                why := nothing_to_resume(tree.root, budget, bool(self._steering))
            ):
                return self._repeat_result(why)
            await recover(run)
            record_start(run, budget)
            self._begun = True
            for text in self._steering:
                self.steer(text)
            self._watchers.append(asyncio.create_task(self._read_mail()))
            async with AsyncExitStack() as plugins:
                if await self._equip_in_time(plugins):
                    restart_background(run)
                    await race(drive(run), grace=CLEANUP_GRACE)
                self._ending = natural_ending(run.state)
        except Exception as error:
            self._ending = self._ending or failure(error)
        return None

    async def _equip_in_time(self, plugins: AsyncExitStack) -> bool:
        try:
            async with asyncio.timeout(self._run.clock.start_up_time()) as limit:
                await self._equip(plugins)
        except TimeoutError:
            if not limit.expired():
                raise
            enforce(self._run, "duration", OUT_OF_TIME)
            return False
        return True

    async def _equip(self, plugins: AsyncExitStack) -> None:
        tree, run, wiring = self._tree, self._run, self._tree.wiring
        run.route = await run.route_to(tree.options.model)
        try:
            for plugin in tree.order.plugins:
                await plugins.enter_async_context(plugin.attach(run, wiring))
        finally:
            tree.recorder.listeners.remove(self._early.append)
            tree.recorder.add_listeners(wiring.listeners, self._early)
        if wiring.tools and not any(tool.name == "read_file" and tool.plugin for tool in wiring.tools):
            wiring.tools.append(tree.options.saved_output_tool())
        declare(run, wiring.tools, [*wiring.instructions, *wiring.main_instructions])

    async def _interrupt(self) -> None:
        await self.interrupted.wait()
        await self._end(Ending("interrupted"))

    async def _time_out(self) -> None:
        clock = self._run.clock
        if self._tree.order.prompt is None and not clock.budget.timeout:
            await self._opened.wait()
        await clock.times_out()
        await self._end(Ending("timed_out", f"The run timed out after {clock.budget.timeout:g} seconds."))

    async def _end(self, ending: Ending) -> None:
        if self._ending:
            # The run has its answer, and is only cleaning up.
            await asyncio.sleep(PLUGIN_GRACE)
        self._ending = self._ending or ending

    async def _read_mail(self) -> None:
        writer = self._tree.recorder.writer
        assert writer
        after = self._tree.root.mail_id
        with suppress(JournalError):
            while True:
                if not (arrived := await writer.receive(after)):
                    await asyncio.sleep(MAIL_POLL)
                for mail in arrived:
                    after = mail.id
                    self.interrupted.set() if mail.kind == "stop" else self.steer(mail.text, mail.id)

    async def _finish(self) -> Result:
        tree, run = self._tree, self._run
        assert self._ending
        await cancel(self._watchers, CLEANUP_GRACE)
        if not self._begun:
            with suppress(JournalError):
                await run.flush()
            self._tell_unstored_end(finished_event(State(), self._ending, run.clock.now()))
            return self.snapshot(self._ending)
        close_everything(tree, tree.root, "")
        if tree.root.steering:
            run.record(WarningRaised(UNDELIVERED))
        end = finished_event(tree.root, self._ending, run.clock.now())
        run.record(end, sync=True)
        try:
            await run.flush()
        except JournalError as error:
            end = finished_event(tree.root, failure(error), run.clock.now())
            if isinstance(error, ConversationBusy):
                tree.wiring.at_end.clear()  # The run goes on elsewhere, and its end is told there.
        tree.recorder.closed = True
        result = self._result(tree.root, end)
        for hook in tree.wiring.at_end:
            try:
                await hook(result)
            except Exception as error:
                tree.recorder.tell(WarningRaised(f"A hook failed at the run's end. {failure(error).error}"))
        return result

    def _repeat_result(self, why: str) -> Result:
        tree = self._tree
        assert tree.root.finished
        tree.recorder.tell(WarningRaised(why))
        self._tell_unstored_end(tree.root.finished)
        return self._result(tree.root, tree.root.finished)

    def _tell_unstored_end(self, end: RunFinished) -> None:
        """The end of a run that never began, and so has no place in the journal."""
        recorder = self._tree.recorder
        if self._steering:
            recorder.tell(WarningRaised(NOT_KEPT))
        recorder.tell(end)
        recorder.closed = True

    def _result(self, state: State, end: RunFinished) -> Result:
        output, parse = None, self._tree.options.parse_output
        with suppress(ValueError):
            output = parse(end.answer) if parse and end.answer else None
        return result_of(state, end, self._run.conversation, output)
