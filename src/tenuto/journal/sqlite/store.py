"""The journal on one machine: a SQLite file that any number of processes share."""

import asyncio
import os
import threading
import time
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import asynccontextmanager, closing
from functools import cached_property, partial
from pathlib import Path
from sqlite3 import Connection as Db

from tenuto.core.events import Event
from tenuto.core.journal import JournalWriter, MailKind
from tenuto.journal.spending import Account, Entry, Post
from tenuto.journal.sqlite import ledger, locks, queries, schema
from tenuto.journal.sqlite.group_commit import SharedCall
from tenuto.journal.sqlite.schema import as_key
from tenuto.journal.sqlite.writer import Shared, SqliteWriter, delete_outputs
from tenuto.journal.store import Conversation
from tenuto.util.tasks import in_thread
from tenuto.util.text import encodable


class SqliteJournal:
    """Any thread or event loop may use it."""

    def __init__(self, where: Path) -> None:
        self._where = where
        self._reset()

    def _reset(self) -> None:
        self._pid = os.getpid()
        self._shared: Shared | None = None
        self._users = 0
        self._checked = False
        self._opening = SharedCall()
        self._counting = threading.Lock()
        self._open_or_close = threading.Lock()

    @cached_property
    def path(self) -> Path:
        return schema.locate(self._where)

    @property
    def files(self) -> list[Path]:
        """All that it keeps on disk."""
        return [self.path, *(schema.beside(self.path, suffix) for suffix in ("wal", "shm", "owners"))]

    async def open(self, conversation: str) -> JournalWriter:
        async with self._using_shared() as shared:
            writer = SqliteWriter(shared, conversation, partial(self._count, -1))
            await writer.claim()
            self._count(1)
            return writer

    async def read(self, conversation: str, after: int = 0) -> AsyncIterator[Sequence[Event]]:
        shared = self._shared
        if shared and (writer := shared.writers.get(conversation)) and not writer.last:
            return
        more = True
        while more:
            page, more = await in_thread(queries.events, self.path, conversation, after)
            if page:
                after = page[-1].seq
                yield page

    async def read_output(self, conversation: str, name: str) -> AsyncIterator[bytes]:
        output, parts = await in_thread(queries.output, self.path, conversation, name)
        for part in range(parts):
            yield await in_thread(queries.output_part, self.path, output, part)

    async def is_live(self, conversation: str) -> bool:
        return await in_thread(queries.is_live, self.path, conversation)

    async def conversations(self, limit: int | None = None) -> list[Conversation]:
        return await in_thread(queries.conversations, self.path, None, limit)

    async def find(self, conversation: str) -> Conversation | None:
        return next(iter(await in_thread(queries.conversations, self.path, conversation, 1)), None)

    async def send(self, conversation: str, kind: MailKind, text: str = "") -> bool:
        def post(db: Db) -> int | None:
            key, owner = _row(db, conversation)
            if not shared.is_live(key, owner):
                return None
            db.execute("INSERT INTO mail VALUES (NULL, ?, ?, ?)", (key, kind, encodable(text)))
            return key

        if not os.path.exists(self.path):
            return False
        async with self._using_shared() as shared:
            if (key := await shared.connection.transact(post)) is None:
                return False
            shared.mail_watcher.wake({key})
            await shared.connection.sync()
            return True

    async def prune(self, conversations: Iterable[str]) -> list[str]:
        def delete(conversation: str, db: Db) -> bool:
            key, owner = _row(db, conversation)
            if not key or shared.is_live(key, owner):
                return False
            delete_outputs(db, "conversation = ?", (key,))
            db.execute("DELETE FROM mail WHERE conversation = ?", (key,))
            db.execute("DELETE FROM conversations WHERE id = ?", (key,))
            return db.execute("DELETE FROM events WHERE conversation = ?", (key,)).rowcount > 0

        if not os.path.exists(self.path):
            return []
        async with self._using_shared() as shared:
            gone = [name for name in conversations if await shared.connection.transact(partial(delete, name))]
            await in_thread(_shrink, self.path)
        return gone

    @asynccontextmanager
    async def ledger(self) -> AsyncIterator[Post]:
        now = getattr(asyncio.get_running_loop(), "wall_time", time.time)

        async def post(account: Account, entry: Entry) -> tuple[float, bool]:
            is_alive = partial(locks.is_alive, shared.owners)
            work = partial(ledger.post, account, entry, shared.owner.name, is_alive, now())
            return await shared.connection.transact(work)

        async with self._using_shared() as shared:
            await shared.connection.transact(schema.migrate)
            yield post

    async def aclose(self) -> None:
        """Writers that are still open, as another thread's may be, keep the connection."""
        if self._shared and not self._users and self._pid == os.getpid():
            await in_thread(self._close_shared)

    @asynccontextmanager
    async def _using_shared(self) -> AsyncIterator[Shared]:
        if self._pid != os.getpid():
            # SQLite forbids using, or even closing, a connection that came through a fork.
            _inherited.append(self._shared)
            self._reset()
        self._count(1)
        try:
            while not (shared := self._shared):
                await self._opening.join(self._open_shared)
            yield shared
        finally:
            self._count(-1)

    def _count(self, change: int) -> None:
        with self._counting:
            self._users += change

    def _open_shared(self) -> None:
        with self._open_or_close:
            if not self._shared:
                schema.prepare(self.path, check=not self._checked)
                self._shared, self._checked = Shared(self.path), True

    def _close_shared(self) -> None:
        with self._open_or_close:
            with self._counting:
                if self._users or not (shared := self._shared):
                    return
                self._shared = None
            shared.close()


_inherited: list[Shared | None] = []


def _row(db: Db, conversation: str) -> tuple[int, str | None]:
    query = "SELECT id, owner FROM conversations WHERE name = ?"
    return db.execute(query, (as_key(conversation),)).fetchone() or (0, None)


def _shrink(path: Path) -> None:
    """Give free pages back in small steps, so that live runs get their turns and the log stays short."""
    with schema.explained(path, "write"), closing(schema.connect(path, schema.BUSY_TIMEOUT)) as db:
        for _ in range(0, db.execute("PRAGMA freelist_count").fetchone()[0], 1000):
            db.executescript("PRAGMA wal_checkpoint(PASSIVE); PRAGMA incremental_vacuum(1000);")
        db.executescript("PRAGMA busy_timeout = 1000; PRAGMA wal_checkpoint(TRUNCATE);")
