"""Jobs that wait. Their workflow has ended, so they hold no worker, and PostgreSQL says when they are due.

An answer only writes to PostgreSQL. The workers look there, and start a workflow for each job that is due.
"""

import asyncio
from collections.abc import Mapping
from typing import Any

from msgspec import json

from tenuto.conversations import stop_waiting
from tenuto.core.errors import ConversationBusy
from tenuto.core.result import Result
from tenuto.fleet import submissions
from tenuto.fleet.previous_attempts import PreviousAttempts
from tenuto.fleet.workflow import RunInput
from tenuto.journal.postgres import PostgresJournal
from tenuto.journal.postgres.writer import OWNED, PostgresWriter
from tenuto.journal.store import Store
from tenuto.loop.lifecycle.answers import answer_events
from tenuto.util.errors import SettingsError
from tenuto.util.secrets import redact_json
from tenuto.util.text import one_line

POLL = 0.5
_REQUEUE = """
    UPDATE tenuto.submissions AS s
    SET result = NULL, place = NULL, due = now(), answers = %(answers)b, answers_seq = %(seq)s
    FROM tenuto.conversations AS c
    WHERE c.id = s.conversation AND name = %(name)s AND last_seq = %(seq)s
        AND (result IS NOT NULL OR answers = %(answers)b AND answers_seq = %(seq)s)
    RETURNING 1
"""
# A job stays due until an attempt has it, in case its workflow can't be started now.
_DUE = """
    WITH ready AS (
        SELECT conversation FROM tenuto.submissions WHERE queue = %(queue)s AND due <= now()
        ORDER BY due LIMIT 100 FOR NO KEY UPDATE SKIP LOCKED
    )
    UPDATE tenuto.submissions AS s SET result = NULL, place = NULL, due = now() + interval '5 s'
    FROM ready JOIN tenuto.conversations ON id = conversation WHERE s.conversation = ready.conversation
    RETURNING name, heartbeat
"""
# A job that is queued already gets its result from the worker that finds it stopped.
_STOPPED = """
    UPDATE tenuto.submissions SET result = %(result)b, due = NULL FROM tenuto.conversations
    WHERE conversation = id AND name = %(name)s AND result IS NOT NULL
"""
_TAKEN_UP = f"UPDATE tenuto.submissions SET due = NULL WHERE conversation IN ({OWNED})"


async def is_job(store: Store, conversation: str) -> bool:
    if not (isinstance(store, PostgresJournal) and await store.server.ready(create=False)):
        return False
    await store.server.ready(create=True)
    return await submissions.find(store.server, conversation) is not None


async def requeue(store: Store, conversation: str, answers: Mapping[str, Any]) -> bool:
    """Queue a waiting job again, with these answers. False if the conversation isn't a fleet's job."""
    if not await is_job(store, conversation):
        return False
    assert isinstance(store, PostgresJournal)
    state = (await PreviousAttempts.read(store, conversation)).state
    if not state.pending():
        raise SettingsError(f"The job '{one_line(conversation)}' isn't waiting, so nothing was changed.")
    answer_events(state, answers)  # It refuses those that don't fit.
    stored = redact_json(json.encode(dict(answers)))
    if not await store.server.run(_REQUEUE, name=conversation, seq=state.seq, answers=stored):
        raise ConversationBusy(f"The job '{one_line(conversation)}' already has an answer, and is queued.")
    return True


async def stop(store: Store, conversation: str) -> bool:
    """As `conversations.stop_waiting`, and a job's stored result says so too."""
    if (stopped := await stop_waiting(store, conversation)) and await is_job(store, conversation):
        assert isinstance(store, PostgresJournal)
        await store.server.run(_STOPPED, name=conversation, result=submissions.encode_result(stopped))
    return stopped is not None


async def result(store: Store, conversation: str) -> Result:
    """Wait for a job's next result."""
    assert isinstance(store, PostgresJournal)
    while submission := await submissions.find(store.server, conversation):
        if submission.result:
            return submissions.decode_result(submission.result)
        await asyncio.sleep(POLL)
    raise SettingsError(f"The job '{one_line(conversation)}' has been deleted.")


async def due_jobs(journal: PostgresJournal, queue: str) -> list[RunInput]:
    return [RunInput(*row) for row in await journal.server.run(_DUE, queue=queue)]


async def taken_up(writer: PostgresWriter) -> None:
    await writer.run(_TAKEN_UP)
