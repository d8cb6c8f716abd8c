"""A whole run, from outside the loop. However it goes, it ends with a Result and leaves nothing behind."""

import asyncio
from contextlib import AsyncExitStack, suppress

from tenuto.core.errors import ConversationBusy, JournalError
from tenuto.core.events import Event, RunFinished, SteeringQueued, WarningRaised
from tenuto.core.plugin import register
from tenuto.core.result import Result
from tenuto.core.state import State
from tenuto.guards.duration import OUT_OF_TIME
from tenuto.loop.guards import enforce
from tenuto.loop.lifecycle.answers import answer_events, require_waiting_tools
from tenuto.loop.lifecycle.result import Ending, failure, finished_event, natural_ending, result_of
from tenuto.loop.lifecycle.start import (
    attach_plugins,
    budget_for,
    declare,
    dropped_caps,
    resume_run,
    start_run,
)
from tenuto.loop.lifecycle.unfinished import CLEANUP_GRACE, close_open_calls
from tenuto.loop.loop import drive
from tenuto.loop.options import AgentOptions, RunRequest
from tenuto.loop.recorder import Listener
from tenuto.loop.runtime import AgentRuntime, SharedRuntime
from tenuto.loop.subagents import restart_background, spawn
from tenuto.util.secrets import redact
from tenuto.util.tasks import cancel, race
from tenuto.util.text import encodable

PLUGIN_GRACE = 5.0
"""Seconds that plugins get to clean up after an interrupt or a time-out."""
MAIL_POLL = 0.5
"""Seconds until a journal that answers at once, with no mail, is asked again."""
UNDELIVERED = "The run ended before it took the queued steering. The next run or resume will."
NO_JOURNAL = (
    "The run has to wait, but it isn't kept in a journal, so nothing could resume it. "
    "Name it with conversation=, or give the Agent a journal."
)
NOT_RECORDED = "The run ended during its set-up, so no answer was recorded. It is still waiting."
NOT_KEPT = "The run never began, so the steering was not kept. Send it again."


class Supervisor:
    def __init__(self, options: AgentOptions, request: RunRequest, listeners: list[Listener]) -> None:
        self._early: list[Event] = []
        """The events before the plugins' listeners are known."""
        self._shared = shared = SharedRuntime(options, request, [*listeners, self._early.append], spawn)
        budget = budget_for(request, options.budget, shared.root.run)
        self._agent = AgentRuntime(shared, shared.root, "", budget, options.model)
        self.interrupted = asyncio.Event()
        self._opened = asyncio.Event()
        """Set once the conversation is read, when a resume learns its budget."""
        self._steering: list[str] = []
        self._answers: list[tuple[Event, str]] = []
        """Recorded only once the agent is ready, so that a failed set-up doesn't use them up."""
        self._begun = False
        self._ending: Ending | None = None
        self._watchers: list[asyncio.Task[None]] = []

    @property
    def ended(self) -> bool:
        return self._shared.recorder.closed or (self._begun and self._shared.root.run.finished is not None)

    def steer(self, text: str, mail_id: int = 0) -> None:
        if self._begun:
            self._agent.record(SteeringQueued(redact(encodable(text)), mail_id))
            self._agent.children.changed.set()
        else:
            self._steering.append(text)

    async def run(self) -> Result:
        shared = self._shared
        try:
            try:
                stored = await race(
                    self._run_to_end(), self._interrupt(), self._time_out(), grace=PLUGIN_GRACE
                )
            except asyncio.CancelledError:
                self._ending = self._ending or Ending("interrupted")
                await self._finish()
                raise
            return stored or await self._finish()
        finally:
            shared.recorder.closed = True
            await cancel(self._watchers, CLEANUP_GRACE)
            shared.saved.remove()
            if shared.recorder.writer:
                with suppress(JournalError):
                    await shared.recorder.writer.close()

    def snapshot(self, ending: Ending) -> Result:
        """The result if the run ended now. It changes nothing."""
        state = self._shared.root if self._begun else State()
        return self._result(state, finished_event(state, ending, self._agent.clock.now()))

    async def _run_to_end(self) -> Result | None:
        """Returns the stored result if a resume has nothing to do. Otherwise it sets `_ending`."""
        shared, agent, request = self._shared, self._agent, self._shared.request
        try:
            await self._open()
            agent.clock.budget = budget_for(request, shared.options.budget, shared.root.run)
            self._opened.set()
            if request.prompt is not None:
                await start_run(agent)
            elif why := await self._resume():
                return self._repeat_result(why)
            self._begun = True
            if warning := dropped_caps(shared.options.budget, request.budget):
                agent.record(WarningRaised(warning))
            for text in self._steering:
                self.steer(text)
            self._watchers.append(asyncio.create_task(self._read_mail()))
            async with AsyncExitStack() as plugins:
                if await self._prepare_in_time(plugins):
                    restart_background(agent)
                    await race(drive(agent), grace=CLEANUP_GRACE)
                self._ending = natural_ending(agent.state)
        except Exception as error:
            self._ending = self._ending or failure(error)
        return None

    async def _open(self) -> None:
        recorder, request = self._shared.recorder, self._shared.request
        recorder.writer = await request.journal.open(request.conversation)
        if request.recent and (finished := await request.recent.take(request.journal, request.conversation)):
            self._agent.take_over(finished, request.recent)
        await recorder.catch_up(request.journal, request.conversation)

    async def _resume(self) -> str | None:
        state = self._shared.root
        if state.run.started:
            self._answers = answer_events(state, self._shared.request.answers)
        return await resume_run(self._agent, is_steered=bool(self._steering), is_answered=bool(self._answers))

    async def _prepare_in_time(self, plugins: AsyncExitStack) -> bool:
        try:
            async with asyncio.timeout(self._agent.clock.start_up_time()) as limit:
                await self._prepare(plugins)
        except TimeoutError:
            if not limit.expired():
                raise
            enforce(self._agent, "duration", OUT_OF_TIME)
            return False
        return True

    async def _prepare(self, plugins: AsyncExitStack) -> None:
        shared, agent = self._shared, self._agent
        try:
            for plugin in shared.request.plugins:
                register(plugin, agent, agent.wiring)
            agent.route = await agent.route_to(shared.options.model)
            await attach_plugins(agent, shared.request.plugins, plugins)
        finally:
            shared.recorder.listeners.remove(self._early.append)
            shared.recorder.add_listeners(agent.wiring.listeners, self._early)
        require_waiting_tools(
            shared.root, {*agent.wiring.undeclared, *(tool.name for tool in agent.wiring.tools)}
        )
        declare(agent)
        for event, path in self._answers:
            shared.recorder.record(event, path, sync=True)
        self._answers = []

    async def _interrupt(self) -> None:
        await self.interrupted.wait()
        await self._end(Ending("interrupted"))

    async def _time_out(self) -> None:
        clock = self._agent.clock
        if self._shared.request.prompt is None and not clock.budget.timeout:
            await self._opened.wait()
        await clock.times_out()
        await self._end(Ending("timed_out", f"The run timed out after {clock.budget.timeout:g} seconds."))

    async def _end(self, ending: Ending) -> None:
        if self._ending:
            # The run has its answer, and is only cleaning up.
            await asyncio.sleep(PLUGIN_GRACE)
        self._ending = self._ending or ending

    async def _read_mail(self) -> None:
        writer = self._shared.recorder.writer
        assert writer
        after = self._shared.root.mail_id
        with suppress(JournalError):
            while True:
                if not (arrived := await writer.receive(after)):
                    await asyncio.sleep(MAIL_POLL)
                for mail in arrived:
                    after = mail.id
                    if mail.kind == "stop":
                        self.interrupted.set()
                    elif mail.kind == "steer":
                        self.steer(mail.text, mail.id)

    async def _finish(self) -> Result:
        shared, agent = self._shared, self._agent
        assert self._ending
        await cancel(self._watchers, CLEANUP_GRACE)
        if not self._begun:
            with suppress(JournalError):
                await agent.flush()
            self._tell_unstored_end(finished_event(State(), self._ending, agent.clock.now()))
            return self.snapshot(self._ending)
        shared.waiting.clear()  # It is too late for their closing answers.
        shared.close_open_work(shared.root)
        if not shared.request.kept:
            close_open_calls(shared.recorder, shared.root)
            if self._ending.reason == "waiting":
                self._ending = Ending("failed", NO_JOURNAL, "settings")
        elif self._ending.reason != "waiting" and not self._answers:
            self._tell_of_open_calls()
        if shared.root.steering:
            agent.record(WarningRaised(UNDELIVERED))
        end = finished_event(shared.root, self._ending, agent.clock.now())
        if self._answers and shared.root.pending():
            # The caller hears of the failure. For everyone else, the run is waiting as it was.
            agent.record(WarningRaised(f"{NOT_RECORDED} {self._ending.error or ''}".strip()))
            agent.record(finished_event(shared.root, Ending("waiting"), agent.clock.now()), sync=True)
        else:
            agent.record(end, sync=True)
        try:
            await agent.flush()
        except JournalError as error:
            end = finished_event(shared.root, failure(error), agent.clock.now())
            if isinstance(error, ConversationBusy):
                shared.wiring.at_end.clear()  # Another process has the run, and will call its hooks.
        shared.recorder.closed = True
        result = self._result(shared.root, end)
        for hook in shared.wiring.at_end:
            try:
                await hook(result)
            except Exception as error:
                shared.recorder.tell(WarningRaised(f"A hook failed at the run's end. {failure(error).error}"))
        if shared.request.recent:
            shared.request.recent.keep(agent.conversation, agent.hand_over(shared.request.recent))
        return result

    def _tell_of_open_calls(self) -> None:
        """The journal keeps them open for a resume, but listeners expect each call to end with the run."""
        for state in self._shared.root.walk():
            for each in state.batch.unfinished():
                self._shared.recorder.tell(each.stopped(), state.path)

    def _repeat_result(self, why: str) -> Result:
        shared = self._shared
        assert shared.root.run.finished
        shared.recorder.tell(WarningRaised(why))
        self._tell_unstored_end(shared.root.run.finished)
        return self._result(shared.root, shared.root.run.finished)

    def _tell_unstored_end(self, end: RunFinished) -> None:
        """The end of a run that never began, and so has no place in the journal."""
        recorder = self._shared.recorder
        if self._steering:
            recorder.tell(WarningRaised(NOT_KEPT))
        recorder.tell(end)
        recorder.closed = True

    def _result(self, state: State, end: RunFinished) -> Result:
        return result_of(state, end, self._agent.conversation, self._shared.options.parse_output)
