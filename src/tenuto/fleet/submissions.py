"""Jobs and their results in PostgreSQL, which keeps both out of Temporal's history."""

from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any

from msgspec import json

from tenuto.core.errors import ConversationBusy
from tenuto.core.result import Result
from tenuto.fleet.job import Job, digest, encode_job
from tenuto.journal.postgres import PostgresJournal
from tenuto.journal.postgres.server import Server, new_key
from tenuto.journal.postgres.writer import OWNED, PostgresWriter
from tenuto.util.errors import SettingsError
from tenuto.util.secrets import redact_json

_AT_ONCE = 500
_CHARS_AT_ONCE = 8_000_000
_KNOWN = """
    SELECT name, last_seq > 0, batch, digest, result IS NOT NULL
    FROM tenuto.conversations LEFT JOIN tenuto.submissions ON conversation = id
    WHERE name = ANY(%(names)b::text[])
"""
_BATCH = """
    WITH account AS (
        INSERT INTO tenuto.accounts (name, period) VALUES (%(batch)s::text, 'Infinity') ON CONFLICT DO NOTHING
    )
    INSERT INTO tenuto.batches AS b (id, cap) VALUES (%(batch)s, %(cap)s)
    ON CONFLICT (id) DO UPDATE SET cap = coalesce(excluded.cap, b.cap)
"""
_ADD = """
    WITH given (name, request, digest) AS (
        SELECT * FROM unnest(%(names)b::text[], %(requests)b::bytea[], %(digests)b::text[])
    ), named AS (
        INSERT INTO tenuto.conversations (name) SELECT name FROM given ORDER BY name
        ON CONFLICT (name) DO UPDATE SET name = excluded.name RETURNING id, name, last_seq
    )
    INSERT INTO tenuto.submissions AS s (conversation, batch, request, digest, queue, heartbeat)
    SELECT id, %(batch)s, request, digest, %(queue)s, %(heartbeat)s
    FROM named JOIN given USING (name) WHERE last_seq = 0
    ON CONFLICT (conversation) DO UPDATE
    SET batch = excluded.batch, request = excluded.request, digest = excluded.digest,
        counted = NULL, result = NULL, place = NULL
    WHERE s.result IS NOT NULL
"""
_ASSIGN = """
    UPDATE tenuto.submissions SET queue = %(queue)s, heartbeat = %(heartbeat)s FROM tenuto.conversations
    WHERE conversation = id AND name = ANY(%(names)b::text[]) AND (queue IS NULL OR result IS NULL)
        AND (queue, heartbeat) IS DISTINCT FROM (%(queue)s, %(heartbeat)s)
"""
_RESULTS = f"""
    SELECT place, result FROM tenuto.submissions
    WHERE batch = %(batch)s AND place > %(after)s ORDER BY place LIMIT {_AT_ONCE}
"""
_FIND = """
    SELECT request, result, batch, cap, due IS NOT NULL, CASE WHEN answers_seq = last_seq THEN answers END
    FROM tenuto.conversations AS c
    JOIN tenuto.submissions ON conversation = c.id JOIN tenuto.batches AS b ON batch = b.id
    WHERE name = %(name)s
"""
LOCKED = f"""
    SELECT s.conversation, s.batch, s.admitted, coalesce(s.counted, 0) AS counted, b.cap, b.running
    FROM ({OWNED}) AS owned, tenuto.batches AS b, tenuto.submissions AS s
    WHERE s.conversation = owned.id AND b.id = s.batch AND s.result IS NULL FOR NO KEY UPDATE OF b, s
"""
"""A writer's open submission and its batch, locked and read at their latest version."""
ACCOUNT = "(name, period) = (batch::text, 'Infinity')"
"""Joins a submission to the account of its batch's cap."""
# The batch's lock makes results commit in the order of their places, so a reader misses none.
# A run that wasn't under the cap is charged now, in case the batch is given one later.
_FINISH = f"""
    WITH old AS ({LOCKED}), numbered AS (
        UPDATE tenuto.batches AS b SET running = b.running - admitted::int, finished = b.finished + 1
        FROM old WHERE b.id = old.batch RETURNING b.finished
    ), charged AS (
        UPDATE tenuto.accounts SET spent = spent + greatest(%(cost)s - counted, 0)
        FROM old WHERE {ACCOUNT} AND NOT admitted
    ), stored AS (
        UPDATE tenuto.submissions AS s
        SET result = %(result)b, place = finished, counted = %(cost)s, admitted = false, answers = NULL,
            due = to_timestamp(%(due)s::float8)
        FROM old, numbered WHERE s.conversation = old.conversation
    )
    {OWNED}
"""


@dataclass(frozen=True, slots=True)
class Submission:
    request: bytes
    result: bytes | None
    batch: int
    cap: float | None
    """Its batch's."""
    requeued: bool
    answers: bytes | None
    """For its waiting calls, as JSON."""


@dataclass(frozen=True, slots=True)
class Submitted:
    batches: set[int]
    unfinished: list[str]
    repeats: int
    """How many of the jobs had been submitted before."""


async def add_jobs(
    server: Server, jobs: Sequence[Job], cap: float | None, queue: str, heartbeat: float
) -> Submitted:
    """New jobs join the batch of the known ones, so that a cap counts what was spent before.

    A job that ended before its run began is submitted again.
    """
    ids = [job.id for job in jobs]
    known = {row[0]: row[1:] for row in await server.run(_KNOWN, names=ids)}
    new, batches = [], []
    for job in jobs:
        began, batch, known_digest, ended = known.get(job.id, (False, None, None, False))
        if not began and (batch is None or ended):
            new.append(job)
        elif known_digest != digest(job):
            what = "a conversation" if batch is None else "a job with another prompt or workspace"
            raise SettingsError(f"The id '{job.id}' already names {what}. Nothing was submitted.")
        batches += [] if batch is None else [batch]
    if cap is not None and len(set(batches)) > 1:
        raise SettingsError("These ids belong to different batches, so one cost cap can't cover them.")
    batch = batches[0] if batches else new_key()
    await server.run(_BATCH, batch=batch, cap=cap)
    for group in _groups(new):
        requests, digests = list(map(encode_job, group)), list(map(digest, group))
        columns: dict[str, Any] = {
            "names": [job.id for job in group],
            "requests": requests,
            "digests": digests,
        }
        await server.run(_ADD, batch=batch, queue=queue, heartbeat=float(heartbeat), **columns)
    await server.run(_ASSIGN, names=ids, queue=queue, heartbeat=float(heartbeat))
    rows = await server.run(_KNOWN, names=ids)
    done = {row[0] for row in rows if row[4]}
    return Submitted({row[2] for row in rows}, [id for id in ids if id not in done], len(jobs) - len(new))


async def results_after(journal: PostgresJournal, batch: int, after: int) -> list[tuple[int, Result]]:
    rows = await journal.server.run(_RESULTS, batch=batch, after=after, retry_for=float("inf"))
    return [(place, decode_result(data)) for place, data in rows]


async def find(server: Server, conversation: str) -> Submission | None:
    rows = await server.run(_FIND, name=conversation)
    return Submission(*rows[0]) if rows else None


@asynccontextmanager
async def claimed(
    journal: PostgresJournal, conversation: str, rank: Sequence[int] = ()
) -> AsyncIterator[PostgresWriter]:
    writer = await journal.open(conversation, rank)
    try:
        yield writer
    finally:
        await writer.close()


async def is_queued(journal: PostgresJournal, conversation: str) -> bool:
    """Whether this is a job that has neither begun nor ended."""
    if not await journal.server.ready(create=False):
        return False
    rows = await journal.server.run(_KNOWN, names=[conversation])
    return any(batch is not None and not began and not ended for _, began, batch, _, ended in rows)


async def withdraw(journal: PostgresJournal, conversation: str) -> bool:
    """End a job that hasn't begun. False if it has, or a worker is looking at it just now."""
    answer = "The run never began: it was stopped while it was queued."
    result = Result(stop_reason="interrupted", answer=answer, conversation=conversation)
    try:
        async with claimed(journal, conversation) as writer:
            if queued := await is_queued(journal, conversation):
                await finish(writer, result)
            return queued
    except ConversationBusy:
        return False


async def finish(writer: PostgresWriter, result: Result) -> None:
    """Store the first result. A run that waits for a time is due again then."""
    due = min((each.until for each in result.pending if each.until is not None), default=None)
    await writer.write(_FINISH, result=encode_result(result), cost=result.cost_usd or 0.0, due=due)


def encode_result(result: Result) -> bytes:
    return redact_json(json.encode(result.to_dict() | {"error_kind": result.error_kind}))


def decode_result(data: bytes) -> Result:
    return json.decode(data, type=Result)


def _groups(jobs: list[Job]) -> Iterator[list[Job]]:
    group: list[Job] = []
    chars = 0
    for job in jobs:
        group.append(job)
        chars += len(job.prompt)
        if len(group) == _AT_ONCE or chars > _CHARS_AT_ONCE:
            yield group
            group, chars = [], 0
    if group:
        yield group
