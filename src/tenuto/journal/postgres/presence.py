"""The one connection that stands for all the writers of an event loop.

Its advisory lock says that they are live, and ends with their process. It also hears of their mail.
"""

import asyncio
from contextlib import suppress

import psycopg

from tenuto.core.errors import JournalError
from tenuto.journal.postgres.server import PATIENCE, Server, new_key
from tenuto.util.tasks import cancel

_RELEASE = """
    UPDATE tenuto.conversations SET token = NULL, owner = NULL WHERE name = %(name)s AND token = %(token)s
"""
# So that the server drops the lock of a machine that has vanished.
_KEEPALIVE = "SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3"


class Presence:
    def __init__(self, server: Server) -> None:
        self._server = server
        self.owner = new_key()
        self.bells: dict[int, asyncio.Event] = {}
        """By each writer's token: set when it may have mail."""
        self._unreleased: dict[int, str] = {}
        self._held = asyncio.Event()
        self._fault = JournalError(f"{server.name} doesn't answer.")
        self._task: asyncio.Task[None] | None = None

    async def enter(self, token: int) -> None:
        self.bells[token] = asyncio.Event()
        if not self._task:
            self._task = asyncio.create_task(self._stay())
        try:
            async with asyncio.timeout(PATIENCE):
                await self._held.wait()
        except TimeoutError:
            raise self._fault from None

    async def leave(self, token: int, conversation: str) -> None:
        """If the server is away, the conversation is freed when it is back."""
        self.bells.pop(token).set()
        self._unreleased[token] = conversation
        await self._release(token)

    async def aclose(self) -> None:
        if self._task and not self.bells:
            task, self._task = self._task, None
            self._held.clear()
            await cancel([task], 1.0)

    async def _release(self, token: int) -> None:
        if (conversation := self._unreleased.get(token)) is not None:
            with suppress(JournalError):
                await self._server.run(_RELEASE, patience=1.0, name=conversation, token=token)
                self._unreleased.pop(token, None)

    async def _stay(self) -> None:
        while self._task is asyncio.current_task():
            try:
                await self._listen()
            except (psycopg.Error, OSError) as error:
                self._fault = self._server.explained(error)
            if self._task is asyncio.current_task():
                self._held.clear()
                await asyncio.sleep(0.3)

    async def _listen(self) -> None:
        connection = await self._server.connect()
        try:
            # A shared lock, since our last connection may still seem alive to the server.
            lock = f"SELECT pg_advisory_lock_shared({self.owner})"
            await connection.execute(f"{_KEEPALIVE}; {lock}; LISTEN tenuto_{self.owner}")
            self._held.set()
            for bell in self.bells.values():
                bell.set()
            while True:
                async for notice in connection.notifies(timeout=2.0):
                    if rung := self.bells.get(int(notice.payload)):
                        rung.set()
                for token in list(self._unreleased):
                    await self._release(token)
        finally:
            await connection.close()
