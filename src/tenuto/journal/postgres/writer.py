"""One conversation's writer. Each write checks its token in the same statement, so one that lost its
conversation can write nothing more."""

from collections.abc import Iterable, Sequence
from typing import Any

from msgspec import json

from tenuto.core.errors import ConversationBusy, JournalError
from tenuto.core.events import Event, encode_event
from tenuto.core.journal import Mail
from tenuto.journal.postgres.listener import Listener
from tenuto.journal.postgres.server import Rows, Server, new_key
from tenuto.journal.store import Summary, busy, check_order, in_parts, summary_after
from tenuto.util.text import encodable, one_line

OWNED = "SELECT id FROM tenuto.conversations WHERE id = %(key)s AND token = %(token)s FOR SHARE"
"""The writer's conversation, if it still has it. The row lock keeps a takeover out during the statement."""

_CLAIM = """
    WITH claimed AS (
        INSERT INTO tenuto.conversations AS c (name, token, owner, claimed, in_fleet, rank)
        VALUES (%(name)s, %(token)s, %(owner)s, now(), %(in_fleet)s, %(rank)s::bigint[])
        ON CONFLICT (name) DO UPDATE
        SET token = excluded.token, owner = excluded.owner, claimed = now(), in_fleet = excluded.in_fleet,
            rank = greatest(c.rank, excluded.rank)
        WHERE c.token = excluded.token OR (
            (NOT excluded.in_fleet OR excluded.rank > c.rank)
            AND (excluded.in_fleet AND c.in_fleet OR NOT tenuto.is_live(c.owner, c.claimed))
        )
        RETURNING id, last_seq, heading
    ), old_stops AS (
        DELETE FROM tenuto.mail USING claimed
        WHERE conversation = claimed.id AND kind = 'stop' AND NOT %(in_fleet)s
    )
    SELECT * FROM claimed
"""
_APPEND = """
    WITH moved AS (
        UPDATE tenuto.conversations
        SET last_seq = %(last)s, updated = %(time)s, heading = coalesce(%(heading)b, heading)
        WHERE id = %(key)s AND token = %(token)s AND last_seq = %(before)s
        RETURNING id
    ), stored AS (
        INSERT INTO tenuto.events
        SELECT id, %(before)s + n, body FROM moved, unnest(%(bodies)b::bytea[]) WITH ORDINALITY AS e (body, n)
    )
    SELECT id FROM moved
"""
_ADD_PART = f"""
    INSERT INTO tenuto.output_parts SELECT id, %(version)s, %(part)s, %(data)b FROM ({OWNED}) AS owned
    ON CONFLICT (conversation, version, part) DO UPDATE SET part = excluded.part RETURNING part
"""
_PUBLISH = f"""
    WITH owned AS ({OWNED}), replaced AS (
        DELETE FROM tenuto.output_parts AS p USING tenuto.outputs AS o, owned
        WHERE o.conversation = owned.id AND o.name = %(name)s AND o.version <> %(version)s
            AND (p.conversation, p.version) = (o.conversation, o.version)
    )
    INSERT INTO tenuto.outputs SELECT id, %(name)s, %(version)s, %(parts)s FROM owned
    ON CONFLICT (conversation, name) DO UPDATE SET version = excluded.version, parts = excluded.parts
    RETURNING parts
"""
_MAIL = "SELECT id, kind, text FROM tenuto.mail WHERE conversation = %(key)s AND id > %(after)s ORDER BY id"


class PostgresWriter:
    def __init__(self, server: Server, listener: Listener, conversation: str) -> None:
        self._server, self._listener, self._conversation = server, listener, encodable(conversation)
        self._token = new_key()
        self._key = self._last = 0
        self._summary = Summary()
        self._closed = False

    async def claim(self, rank: Sequence[int]) -> None:
        try:
            await self._listener.register(self._token)
            who = {"name": self._conversation, "owner": self._listener.owner}
            if not (rows := await self.run(_CLAIM, **who, in_fleet=bool(rank), rank=list(rank))):
                raise busy(self._conversation)
        except BaseException:
            await self.close()
            raise
        self._key, self._last, heading = rows[0]
        self._summary = json.decode(heading, type=Summary)

    async def append(self, events: Sequence[Event], *, sync: bool) -> None:
        """Every append is synced."""
        if not events:
            return
        check_order(self._last, events)
        heading, last = summary_after(self._summary, events), events[-1]
        stored = await self.run(
            _APPEND,
            before=self._last,
            last=last.seq,
            time=last.time,
            heading=None if heading is self._summary else json.encode(heading),
            bodies=[encode_event(event) for event in events],
        )
        if not stored:
            # An earlier try may have been stored, with its acknowledgement lost.
            query = "SELECT last_seq FROM tenuto.conversations WHERE id = %(key)s AND token = %(token)s"
            if await self.write(query) != [(last.seq,)]:
                raise JournalError(f"{self._server.name} has lost events. Resume the run from what it has.")
        self._summary, self._last = heading, last.seq

    async def save_output(self, name: str, chunks: Iterable[bytes]) -> None:
        version, parts = new_key(), 0
        for parts, data in enumerate(in_parts(chunks), 1):
            await self.write(_ADD_PART, version=version, part=parts - 1, data=data)
        await self.write(_PUBLISH, name=encodable(name), version=version, parts=parts)

    async def receive(self, after: int) -> Sequence[Mail]:
        while True:
            self._check_open()
            signal = self._listener.mail_signals[self._token]
            signal.clear()
            if rows := await self.run(_MAIL, after=after, retry_for=float("inf")):
                return [Mail(*row) for row in rows]
            await signal.wait()

    async def close(self) -> None:
        if not self._closed:
            self._closed = True
            await self._listener.unregister(self._token, self._conversation)

    async def run(self, statement: str, **values: Any) -> Rows:
        """The statement may use `key`, the conversation's row, and `token`."""
        self._check_open()
        return await self._server.run(statement, key=self._key, token=self._token, **values)

    async def write(self, statement: str, **values: Any) -> Rows:
        """For a statement that returns rows as long as this writer holds its conversation."""
        if rows := await self.run(statement, **values):
            return rows
        raise ConversationBusy(f"Another run has taken over '{one_line(self._conversation)}'.")

    def _check_open(self) -> None:
        if self._closed:
            raise JournalError("This writer is closed.")
