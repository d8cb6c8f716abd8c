"""One long-lived connection for all the writers of an event loop.

It holds an advisory lock, which marks them as live until their process ends, and listens for their mail.
"""

import asyncio
from contextlib import suppress

import psycopg

from tenuto.core.errors import JournalError
from tenuto.journal.postgres.server import RETRY_SECONDS, Server, new_key
from tenuto.util.tasks import cancel

_RELEASE = """
    UPDATE tenuto.conversations SET token = NULL, owner = NULL WHERE name = %(name)s AND token = %(token)s
"""
# So that the server drops the lock of a machine that has vanished.
_KEEPALIVE = "SET tcp_keepalives_idle = 10; SET tcp_keepalives_interval = 5; SET tcp_keepalives_count = 3"


class Listener:
    def __init__(self, server: Server) -> None:
        self._server = server
        self.owner = new_key()
        self.mail_signals: dict[int, asyncio.Event] = {}
        """By each writer's token: set when it may have mail."""
        self._unreleased: dict[int, str] = {}
        self._locked = asyncio.Event()
        self._fault = JournalError(f"{server.name} doesn't answer.")
        self._task: asyncio.Task[None] | None = None

    async def register(self, token: int) -> None:
        self.mail_signals[token] = asyncio.Event()
        if not self._task:
            self._task = asyncio.create_task(self._keep_listening())
        try:
            async with asyncio.timeout(RETRY_SECONDS):
                await self._locked.wait()
        except TimeoutError:
            raise self._fault from None

    async def unregister(self, token: int, conversation: str | None = None) -> None:
        """If the server is away, the conversation is freed when it is back."""
        self.mail_signals.pop(token).set()
        if conversation is not None:
            self._unreleased[token] = conversation
            await self._release(token)

    async def aclose(self) -> None:
        if self._task and not self.mail_signals:
            task, self._task = self._task, None
            self._locked.clear()
            await cancel([task], 1.0)

    async def _release(self, token: int) -> None:
        if (conversation := self._unreleased.get(token)) is not None:
            with suppress(JournalError):
                await self._server.run(_RELEASE, retry_for=1.0, name=conversation, token=token)
                self._unreleased.pop(token, None)

    async def _keep_listening(self) -> None:
        while self._task is asyncio.current_task():
            try:
                await self._listen()
            except (psycopg.Error, OSError) as error:
                self._fault = self._server.explained(error)
            if self._task is asyncio.current_task():
                self._locked.clear()
                await asyncio.sleep(0.3)

    async def _listen(self) -> None:
        connection = await self._server.connect()
        try:
            # A shared lock, since our last connection may still seem alive to the server.
            lock = f"SELECT pg_advisory_lock_shared({self.owner})"
            await connection.execute(f"{_KEEPALIVE}; {lock}; LISTEN tenuto_{self.owner}")
            self._locked.set()
            for signal in self.mail_signals.values():
                signal.set()
            while True:
                async for notice in connection.notifies(timeout=2.0):
                    if addressed := self.mail_signals.get(int(notice.payload)):
                        addressed.set()
                for token in list(self._unreleased):
                    await self._release(token)
        finally:
            await connection.close()
