"""Recording an event: apply it to the state, tell the listeners, and store it in the background."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable
from typing import Any

from msgspec.structs import replace

from tenuto.core.errors import JournalError
from tenuto.core.events import TRANSIENT, Event, version_of
from tenuto.core.journal import InPlaceWriter, Journal, JournalWriter
from tenuto.core.state import State
from tenuto.util.secrets import without_password

Listener = Callable[[Event], None]


class Recorder:
    def __init__(self, state: State, listeners: list[Listener]) -> None:
        self.listeners = listeners
        self.writer: JournalWriter | None = None
        self.closed = False
        self.state = state
        self._loop = asyncio.get_running_loop()
        self.now: Callable[[], float] = getattr(self._loop, "wall_time", time.time)
        self._events: list[Event] = []
        self._outputs: list[tuple[str, Iterable[bytes]]] = []
        self._sync = False
        self._draining: asyncio.Task[None] | None = None
        self._drained = asyncio.Event()
        self._fault: JournalError | None = None

    async def open(self, journal: Journal, conversation: str) -> None:
        """Become the conversation's writer, and fold its events into the state."""
        self.writer = await journal.open(conversation)
        await self.catch_up(journal, conversation)

    async def catch_up(self, journal: Any, conversation: str) -> None:
        """Fold in the stored events that the state lacks. Only our own journals are read from the middle."""
        seen = self.state.seq
        async for page in journal.read(conversation, seen) if seen else journal.read(conversation):
            for event in page:
                try:
                    self.state.apply(event)
                except (LookupError, AssertionError) as error:
                    damaged = f"Event {event.seq} of the conversation {conversation} is damaged."
                    raise JournalError(damaged) from error

    def record(self, event: Event, agent: str = "", sync: bool = False) -> None:
        """With `sync`, the next flush returns only once the event would survive a power cut."""
        if self.closed:
            return None
        if type(event) in TRANSIENT:
            return self.tell(event, agent)
        event = replace(
            event, seq=self.state.seq + 1, time=self.now(), agent=agent, version=version_of(event)
        )
        self.state.apply(event)
        self._events.append(event)
        self._sync |= sync
        if not isinstance(self.writer, InPlaceWriter):
            self._store()
        elif len(self._events) == 1:
            self._loop.call_soon(self._store)  # The events that follow at once share its transaction.
        return self._publish(event, self.listeners)

    def tell(self, event: Event, agent: str = "") -> None:
        """For listeners only."""
        self._publish(replace(event, seq=0, time=self.now(), agent=agent), self.listeners)

    def add_listeners(self, listeners: list[Listener], missed: list[Event]) -> None:
        for event in missed:
            self._publish(event, listeners)
        self.listeners += listeners

    def save_output(self, name: str, chunks: Iterable[bytes]) -> None:
        """Stored ahead of the next event."""
        self._outputs.append((name, chunks))

    async def flush(self) -> None:
        """Raises if anything is unrecorded, so that nothing is sent or done which a resume wouldn't know."""
        self._store()
        if self._draining:
            await self._drained.wait()
        if self._fault or self.closed:
            raise self._fault or JournalError("The run has ended.")

    def _store(self) -> None:
        if self._draining or self._fault or not self._events:
            return
        is_quick = not (self._sync or self._outputs)
        if is_quick and isinstance(self.writer, InPlaceWriter) and self.writer.append_now(self._events):
            self._events = []
        else:
            self._drained.clear()
            self._draining = self._loop.create_task(self._drain())

    async def _drain(self) -> None:
        assert self.writer, "events are only recorded in an open conversation"
        try:
            while self._events:
                events, outputs, sync = self._events, self._outputs, self._sync
                self._events, self._outputs, self._sync = [], [], False
                for name, chunks in outputs:
                    await self.writer.save_output(name, chunks)
                await self.writer.append(events, sync=sync)
        except JournalError as error:
            self._fault = error
        except Exception as error:
            self._fault = JournalError(without_password(f"The journal can't be written: {error!r}"))
        except asyncio.CancelledError:
            self._fault = JournalError("The write to the journal was cancelled.")
            raise
        finally:
            self._draining = None
            self._drained.set()

    def _publish(self, event: Event, listeners: list[Listener]) -> None:
        for listener in listeners:
            try:
                listener(event)
            except Exception:
                logging.getLogger("tenuto").debug("A listener failed.", exc_info=True)
