"""The writing side of the SQLite journal: one conversation's writer, and what a journal's writers share."""

import asyncio
import weakref
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from sqlite3 import Connection as Db
from zlib import crc32

from msgspec import json

from tenuto.core.errors import JournalError
from tenuto.core.events import Event, encode_event
from tenuto.core.journal import InPlaceWriter, Mail
from tenuto.journal.sqlite import locks, schema
from tenuto.journal.sqlite.connection import Connection
from tenuto.journal.sqlite.mail import MailWatcher
from tenuto.journal.sqlite.schema import as_key
from tenuto.journal.store import Summary, busy, check_order, in_parts, summary_after


class Shared:
    """The connection, owner lock and mail watcher of one journal object's writers. Making one blocks."""

    def __init__(self, path: Path) -> None:
        self.owners = schema.beside(path, "owners")
        locks.sweep(self.owners)
        with schema.explained(path, "write"):
            self.connection = Connection(path)
            self.owner = locks.Owner(self.owners)
        self._release_lock = weakref.finalize(self, self.owner.release)
        self.mail_watcher = MailWatcher(path)
        self.writers: dict[str, SqliteWriter] = {}
        self.unreleased: set[int] = set()
        """Conversations that still name our owner, because the write that frees them failed."""

    def is_live(self, key: int, owner: str | None) -> bool:
        if owner == self.owner.name:
            return key not in self.unreleased
        return locks.is_alive(self.owners, owner)

    def close(self) -> None:
        self._release_lock()
        self.mail_watcher.close()
        self.connection.close()


class SqliteWriter(InPlaceWriter):
    def __init__(self, shared: Shared, conversation: str, on_close: Callable[[], None]) -> None:
        self._shared = shared
        self._transact = shared.connection.transact
        self._conversation = conversation
        self._on_close = on_close
        self._closed = self._was_unreleased = False
        self._key = 0
        self._summary = Summary()
        self.last = 0

    async def claim(self) -> None:
        try:
            await self._transact(self._claim)
        except JournalError:
            if self._was_unreleased:
                self._shared.unreleased.add(self._key)
            raise
        self._shared.writers[self._conversation] = self

    def _claim(self, db: Db) -> None:
        name, shared = as_key(self._conversation), self._shared
        db.execute("INSERT OR IGNORE INTO conversations (name, heading) VALUES (?, ?)", (name, b"{}"))
        self._key, owner, heading = db.execute(
            "SELECT id, owner, heading FROM conversations WHERE name = ?", (name,)
        ).fetchone()
        if shared.is_live(self._key, owner):
            raise busy(self._conversation)
        key = (self._key,)
        self._summary = json.decode(heading, type=Summary)
        self.last = db.execute("SELECT max(seq) FROM events WHERE conversation = ?", key).fetchone()[0] or 0
        db.execute("UPDATE conversations SET owner = ? WHERE id = ?", (shared.owner.name, self._key))
        db.execute("DELETE FROM mail WHERE conversation = ? AND kind = 'stop'", key)
        self._was_unreleased = self._key in shared.unreleased
        shared.unreleased.discard(self._key)

    async def append(self, events: Sequence[Event], *, sync: bool) -> None:
        if events:
            self._summary = await self._transact(self._insertion(events))
            self.last = events[-1].seq
        if sync:
            self._check_open()
            await self._shared.connection.sync()

    def append_now(self, events: Sequence[Event]) -> bool:
        try:
            self._summary = self._shared.connection.attempt(self._insertion(events))
        except Exception:
            return False  # `append` waits for a busy file, and explains any other fault.
        self.last = events[-1].seq
        return True

    def _insertion(self, events: Sequence[Event]) -> Callable[[Db], Summary]:
        """The events are encoded ahead of the transaction, which holds up other processes."""
        rows = []
        for event in events:
            body = encode_event(event)
            rows.append((self._key, event.seq, event.time, crc32(body), body))
        return partial(self._insert, events, rows)

    def _insert(self, events: Sequence[Event], rows: Iterable[Sequence[object]], db: Db) -> Summary:
        self._check_open()
        check_order(self.last, events)
        db.executemany("INSERT INTO events VALUES (?, ?, ?, ?, ?)", rows)
        heading = summary_after(self._summary, events)
        if heading is not self._summary:
            db.execute("UPDATE conversations SET heading = ? WHERE id = ?", (json.encode(heading), self._key))
        return heading

    async def save_output(self, name: str, chunks: Iterable[bytes]) -> None:
        # A transaction for each part keeps other writers moving. Readers see the output once `parts` is set.
        where = (self._key, as_key(name))

        def begin(db: Db) -> int | None:
            return db.execute("INSERT INTO outputs (conversation, name) VALUES (?, ?)", where).lastrowid

        def add(part: int, data: bytes, db: Db) -> None:
            db.execute("INSERT INTO output_parts VALUES (?, ?, ?, ?)", (output, part, crc32(data), data))

        def finish(db: Db) -> None:
            db.execute("UPDATE outputs SET parts = ? WHERE id = ?", (parts, output))
            delete_outputs(db, "conversation = ? AND name = ? AND id < ?", (*where, output))

        self._check_open()
        output, parts = await self._transact(begin), 0
        for parts, data in enumerate(in_parts(chunks), 1):
            if parts > 1:
                await asyncio.sleep(0)
            self._check_open()
            await self._transact(partial(add, parts - 1, data))
        self._check_open()
        await self._transact(finish)

    async def receive(self, after: int) -> Sequence[Mail]:
        def fetch(db: Db) -> list[Mail]:
            query = "SELECT id, kind, text FROM mail WHERE conversation = ? AND id > ? ORDER BY id"
            return [Mail(*row) for row in db.execute(query, (self._key, after))]

        with self._shared.mail_watcher.listening(self._key) as signal:
            while True:
                self._check_open()
                if mail := await self._transact(fetch, write=False):
                    return mail
                await signal.wait()
                signal.clear()

    async def close(self) -> None:
        if self._closed:
            return
        self._closed = True
        shared = self._shared
        del shared.writers[self._conversation]
        shared.unreleased.add(self._key)

        def release(db: Db) -> None:
            for key in shared.unreleased.copy():
                db.execute(
                    "UPDATE conversations SET owner = NULL WHERE id = ? AND owner = ?",
                    (key, shared.owner.name),
                )

        try:
            with suppress(JournalError):
                await self._transact(release)
                shared.unreleased.discard(self._key)
        finally:
            self._on_close()

    def _check_open(self) -> None:
        if self._closed:
            raise JournalError("This writer is closed.")


def delete_outputs(db: Db, condition: str, values: tuple[object, ...]) -> None:
    db.execute(f"DELETE FROM output_parts WHERE output IN (SELECT id FROM outputs WHERE {condition})", values)
    db.execute(f"DELETE FROM outputs WHERE {condition}", values)
