"""The journal's disk: slow, at times full, and forgetful in a power cut. Events pass through the codec."""

import asyncio
from collections import defaultdict

from tenuto import JournalError
from tenuto.core.events import decode_event, encode_event
from tenuto.core.journal import Mail
from tenuto.core.state import State
from tenuto.journal.sqlite.store import SqliteJournal
from tenuto.journal.store import check_order

CONVERSATION = "simulated"


class Disk:
    def __init__(self, path):
        self.path = path
        """Of a real SQLite journal that Tenuto reads and writes, while this object keeps a copy."""
        self.events, self.outputs, self.mail = [], {}, []
        self.synced = 0
        self._fold([])

    def store(self, events):
        check_order(len(self.events), events)
        for event in events:
            self.events.append(stored := decode_event(encode_event(event)))
            self.by_agent[stored.agent].append(stored)
            self.state.apply(stored)

    def lose_power(self, rng):
        self._fold(self.events[: rng.choice((self.synced, rng.randint(self.synced, len(self.events))))])

    def history(self, agent):
        state = self.state
        for call_id in filter(None, agent.split("/")):
            state = state.children[call_id]
        return state.messages

    def _fold(self, events):
        self.events, self.state, self.by_agent = [], State(), defaultdict(list)
        self.store(events)


class SimulatedJournal:
    """One process's way to the disk. It is its own writer."""

    def __init__(self, life):
        self._life, self._disk = life, life.world.disk
        self._real = self._disk.path and SqliteJournal(self._disk.path)
        self._writer, self._doorbell = None, asyncio.Event()
        self._old_mail = len(self._disk.mail)
        self.is_open = False

    def post(self, kind, text=""):
        self._disk.mail.append(Mail(len(self._disk.mail) + 1, kind, text))
        self._doorbell.set()

    async def open(self, conversation):
        await self._wait()
        self._writer = self._real and await self._real.open(conversation)
        self.is_open = True
        return self

    async def read(self, conversation):
        await self._wait()
        if self._real:
            async for page in self._real.read(conversation):
                yield page
        else:
            yield list(self._disk.events)

    async def read_output(self, conversation, name):
        yield self._disk.outputs[name]

    async def append(self, events, *, sync):
        await self._wait()
        if self._can_write():
            self._disk.store(events)
            if self._writer:
                await self._writer.append(events, sync=sync)
        if sync:
            await self._wait()
            if self._life.touch():
                self._disk.synced = len(self._disk.events)

    async def save_output(self, name, chunks):
        if self._can_write():
            self._disk.outputs[name] = b"".join(chunks)
            if self._writer:
                await self._writer.save_output(name, [self._disk.outputs[name]])

    async def receive(self, after):
        while True:
            unread = self._disk.mail[after:]
            if mail := [item for item in unread if item.kind == "steer" or item.id > self._old_mail]:
                return mail
            self._doorbell.clear()
            await self._doorbell.wait()

    async def close(self):
        self.is_open = False
        if self._writer:
            await self._writer.close()

    async def aclose(self):
        if self._real:
            await self._real.aclose()

    async def _wait(self):
        if seconds := self._life.world.scenario.disk_seconds:
            await self._life.pause(seconds)

    def _can_write(self):
        if self._life.touch() and self._life.disk_full:
            raise JournalError("The disk is full.")
        return not self._life.death
