"""The worker: Temporal's, with one heartbeating activity that starts or resumes a conversation.

A run that needs another attempt may wait behind the jobs that are queued.
"""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import suppress
from datetime import timedelta

from temporalio import activity
from temporalio.client import Client
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.service import RPCError
from temporalio.worker import Worker

from tenuto.core.errors import ConversationBusy, JournalError
from tenuto.core.result import Result
from tenuto.fleet import waiting
from tenuto.fleet.agents import Agents
from tenuto.fleet.attempt import Attempt, NotSubmitted, Postponed
from tenuto.fleet.connect import start_workflow
from tenuto.fleet.workflow import ACTIVITY, LASTING_FAULT, RunInput, RunWorkflow
from tenuto.journal.postgres import PostgresJournal
from tenuto.session.notify import notify
from tenuto.util.secrets import without_password
from tenuto.util.tasks import cancel, in_thread

BEATS_IN_A_TIMEOUT = 4
SECONDS_TO_RELEASE = 8.0
MOST_FAULTS = 6
"""Attempts that may break, with no reply between them, while PostgreSQL is up. Its outages are waited out."""
log = logging.getLogger("tenuto.fleet")


def make_worker(
    client: Client,
    journal: PostgresJournal,
    agents: Agents,
    *,
    queue: str,
    concurrency: int,
    grace: float,
    notify_urls: Sequence[str] = (),
) -> Worker:
    return Worker(
        client,
        task_queue=queue,
        workflows=[RunWorkflow],
        activities=[_Activity(journal, agents, notify_urls).run],
        max_concurrent_activities=concurrency,
        graceful_shutdown_timeout=timedelta(seconds=grace),
        # The activity paces its own heartbeats.
        max_heartbeat_throttle_interval=timedelta(seconds=0.25),
        # A workflow has two tasks in its life, so none is worth caching or tying to this worker.
        max_cached_workflows=0,
        # A busy worker that took more would let them time out.
        max_concurrent_workflow_tasks=8,
        disable_eager_activity_execution=True,
    )


async def wake_due_jobs(client: Client, journal: PostgresJournal, queue: str) -> None:
    """Goes on until it is cancelled. A job that can't be started now stays due."""
    while True:
        with suppress(JournalError, RPCError):
            for run in await waiting.due_jobs(journal, queue):
                await start_workflow(client, queue, run)
        await asyncio.sleep(waiting.POLL)


class _Activity:
    def __init__(self, journal: PostgresJournal, agents: Agents, notify_urls: Sequence[str]) -> None:
        self._journal, self._agents, self._notify = journal, agents, notify_urls

    @activity.defn(name=ACTIVITY)
    async def run(self, run: RunInput) -> str:
        """Temporal stores what this raises, so no error that could quote a prompt or a key gets out."""
        name, info = run.conversation, activity.info()
        # Attempts count from 1 again if the job gets a new workflow.
        rank = (int(info.scheduled_time.timestamp() * 1000), info.attempt)
        attempt = Attempt(self._journal, self._agents, name, activity.is_worker_shutdown)
        # Temporal gives each attempt what the last one sent with its heartbeats.
        faults = sum(info.heartbeat_details)
        try:
            result = await self._heartbeating(attempt, rank, run, faults)
        except NotSubmitted:
            log.error("%s: not in this worker's journal. Its submitter uses another.", name)
            raise ApplicationError("The worker's journal has no such job.", non_retryable=True) from None
        except Postponed as why:
            log.debug("%s: %s", name, why)
            raise _retry(str(why), why.seconds) from None
        except Exception as error:
            if activity.is_worker_shutdown():
                log.info("%s: handed over", name)
                raise _retry("The worker is shutting down.", 0.01) from None
            cause = str(error) if isinstance(error, JournalError) else repr(error)
            if not isinstance(error, ConversationBusy) and await self._journal_is_up():
                faults = 0 if attempt.got_reply else faults
                if faults + 1 >= MOST_FAULTS:
                    log.error("%s: given up. %s", name, without_password(cause))
                    raise ApplicationError(
                        "Too many attempts broke. See the worker's log.",
                        type=LASTING_FAULT,
                        non_retryable=True,
                    ) from None
                activity.heartbeat(faults + 1)
            log.warning("%s: left for another attempt. %s", name, without_password(cause))
            raise _retry(f"The attempt ended with {type(error).__name__}. See the worker's log.") from None
        log.info("%s: %s%s", name, result.stop_reason, f". {result.error}" if result.error else "")
        return result.stop_reason

    async def _run_and_notify(self, attempt: Attempt, rank: tuple[int, int]) -> Result:
        result = await attempt.run(rank)
        for warning in await in_thread(notify, self._notify, result) if self._notify else ():
            log.warning("%s: %s", result.conversation, warning)
        return result

    async def _journal_is_up(self) -> bool:
        with suppress(JournalError):
            return bool(await self._journal.server.run("SELECT 1", retry_for=0))
        return False

    async def _heartbeating(
        self, attempt: Attempt, rank: tuple[int, int], run: RunInput, faults: int
    ) -> Result:
        work = asyncio.create_task(self._run_and_notify(attempt, rank))
        try:
            while not work.done():
                try:
                    await asyncio.wait([work], timeout=run.heartbeat / BEATS_IN_A_TIMEOUT)
                    if not work.done():
                        activity.heartbeat(0 if attempt.got_reply else faults)
                except asyncio.CancelledError:
                    if not ((why := activity.cancellation_details()) and why.cancel_requested):
                        raise ConversationBusy("Temporal has taken the run from this worker.") from None
                    await self._journal.send(run.conversation, "stop")
            return work.result()
        finally:
            attempt.release()
            await cancel([work], SECONDS_TO_RELEASE)


def _retry(reason: str, seconds: float | None = None) -> ApplicationError:
    delay = None if seconds is None else timedelta(seconds=seconds)
    return ApplicationError(reason, next_retry_delay=delay, category=ApplicationErrorCategory.BENIGN)
