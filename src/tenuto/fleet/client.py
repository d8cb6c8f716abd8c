"""Submitting jobs, and waiting for their results."""

import asyncio
import inspect
import logging
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import nullcontext, suppress
from itertools import islice

from temporalio.api.enums.v1 import TaskQueueType
from temporalio.api.taskqueue.v1 import TaskQueue
from temporalio.api.workflowservice.v1 import DescribeTaskQueueRequest
from temporalio.client import Client, WorkflowExecution, WorkflowFailureError
from temporalio.client import WorkflowExecutionStatus as Status
from temporalio.service import RPCError, RPCStatusCode

from tenuto.core.errors import ConversationBusy, JournalError
from tenuto.core.result import Result
from tenuto.fleet import submissions
from tenuto.fleet.connect import QUEUE, RPC_TIMEOUT, connected, explained, start_workflow
from tenuto.fleet.job import Job
from tenuto.fleet.previous_attempts import PreviousAttempts
from tenuto.fleet.workflow import HEARTBEAT, LASTING_FAULT, RunInput
from tenuto.journal.postgres import PostgresJournal
from tenuto.loop.lifecycle.result import Ending
from tenuto.util.errors import SettingsError
from tenuto.util.tasks import race
from tenuto.util.validate import require_positive

STARTS_AT_ONCE = 16
POLL = 0.2
AUDIT_EVERY, AUDITED = 5.0, 20
"""Every so many seconds, this many open workflows are checked, in case one ended with no result."""
_TRANSIENT = (
    *(RPCStatusCode.UNAVAILABLE, RPCStatusCode.DEADLINE_EXCEEDED, RPCStatusCode.RESOURCE_EXHAUSTED),
    *(RPCStatusCode.CANCELLED, RPCStatusCode.UNKNOWN, RPCStatusCode.ABORTED, RPCStatusCode.INTERNAL),
)
_OTHER_JOURNAL = "A worker on this queue doesn't have the job. Give workers and submitters one --journal."
_GIVEN_UP = (
    "The workers gave up, since they can't read or write this run's journal. Their logs have the cause."
)
log = logging.getLogger("tenuto.fleet")


async def submit(
    jobs: Iterable[Job | str] | Job | str,
    *,
    journal: str,
    temporal: str | None = None,
    queue: str = QUEUE,
    max_batch_cost: float | None = None,
    heartbeat: float = HEARTBEAT,
    on_result: Callable[[Result], object] | None = None,
) -> list[Result]:
    """Run jobs on a fleet, and return their results in the same order. Cancelling this stops no run.

    Args:
        jobs: A plain string is a prompt.
        journal: The PostgreSQL URL that the workers use.
        temporal: `HOST:PORT`. By default, that of Temporal's own settings, or else `localhost:7233`.
        queue: The workers' task queue.
        max_batch_cost: The most that all the runs may spend together, in US dollars.
        heartbeat: Seconds of silence after which a worker has lost its run.
        on_result: A plain or async function, called with each result as it comes.
    """
    given = [jobs] if isinstance(jobs, Job | str) else jobs
    batch = [job if isinstance(job, Job) else Job(job) for job in given]
    for name, count in Counter(job.id for job in batch).items():
        if count > 1:
            raise SettingsError(f"{count} jobs have the id '{name}'. Nothing was submitted.")
    if max_batch_cost is not None:
        require_positive("The batch's cost cap", max_batch_cost)
    require_positive("The heartbeat", heartbeat)
    if not 1 <= heartbeat <= 86_400:
        raise SettingsError(f"The heartbeat must be between a second and a day, not {heartbeat:g} seconds.")
    if not batch:
        return []
    async with connected(journal, temporal) as (store, client):
        added = await submissions.add_jobs(store.server, batch, max_batch_cost, queue, heartbeat)
        known = f" {added.repeats:,} had been before, and won't run again." if added.repeats else ""
        log.info("Submitted %s.%s", f"{len(batch):,} jobs" if batch[1:] else batch[0].id, known)
        watcher = _BatchWatcher(store, client, queue, heartbeat, [job.id for job in batch])
        await race(watcher.collect(added.batches, on_result), watcher.supervise(added.unfinished), grace=2.0)
        return [watcher.results[job.id] for job in batch]


class _BatchWatcher:
    """Results come from PostgreSQL. Temporal is only asked to run the jobs that have none."""

    def __init__(
        self, journal: PostgresJournal, client: Client, queue: str, heartbeat: float, ids: list[str]
    ) -> None:
        self._journal, self._client, self._queue, self._heartbeat = journal, client, queue, heartbeat
        self._pending = dict.fromkeys(ids)
        self._unstored: list[Result] = []
        self.results: dict[str, Result] = {}

    async def collect(self, batches: set[int], on_result: Callable[[Result], object] | None) -> None:
        places = dict.fromkeys(batches, 0)
        while self._pending:
            before = dict(places)
            results, self._unstored = self._unstored, []
            for batch in batches:
                for place, result in await submissions.results_after(self._journal, batch, places[batch]):
                    places[batch] = place
                    results.append(result)
            for result in results:
                if result.conversation in self._pending:
                    del self._pending[result.conversation]
                    self.results[result.conversation] = result
                    if on_result and inspect.isawaitable(pending := on_result(result)):
                        await pending
            if places == before:
                await asyncio.sleep(POLL)

    async def supervise(self, unfinished: list[str]) -> None:
        """Goes on until it is cancelled, or Temporal refuses for good."""
        names = iter(unfinished)

        async def start_some() -> None:
            for name in names:
                await self._start(name)

        starters = [asyncio.create_task(start_some()) for _ in range(STARTS_AT_ONCE)]
        try:
            await asyncio.gather(*starters)
        finally:
            for starter in starters:
                starter.cancel()
        said = ""
        while True:
            await asyncio.sleep(AUDIT_EVERY)
            try:
                served = await self._has_workers()
                trouble = "" if served else f"No worker serves the queue '{self._queue}' yet."
                for name in list(islice(self._pending, AUDITED)):
                    await self._audit(name)
            except RPCError as error:
                trouble = f"{self._explained(error)}. Still waiting."
            if trouble and trouble != said:
                log.warning("%s", trouble)
            said = trouble

    async def _start(self, name: str) -> None:
        while True:
            try:
                return await start_workflow(self._client, self._queue, RunInput(name, self._heartbeat))
            except RPCError as error:
                if error.status not in _TRANSIENT:
                    raise self._explained(error) from None
            await asyncio.sleep(1)

    async def _audit(self, name: str) -> None:
        if name in self._pending:
            self._pending[name] = self._pending.pop(name)  # To the back of the line.
        try:
            handle = self._client.get_workflow_handle(f"{self._queue}/{name}")
            workflow = await handle.describe(rpc_timeout=RPC_TIMEOUT)
        except RPCError as error:
            if error.status != RPCStatusCode.NOT_FOUND:
                raise
            workflow = None
        with suppress(JournalError):
            if workflow and workflow.status == Status.RUNNING:
                return
            if not (submission := await submissions.find(self._journal.server, name)) or submission.result:
                return
            if not workflow or not workflow.close_time or workflow.status == Status.COMPLETED:
                await self._start(name)
            else:
                cancelled = workflow.raw_description.workflow_extended_info.cancel_requested
                failed = workflow.status == Status.FAILED and not cancelled
                ending = await _failure(self._client, workflow) if failed else Ending("interrupted")
                await self._end(name, ending, int(workflow.close_time.timestamp() * 1000))

    async def _end(self, name: str, ending: Ending, closed_at: int) -> None:
        """Give a result to a job whose workflow has ended without one."""
        given_up = ending.kind == "journal"
        result = PreviousAttempts(name).result(ending)
        try:
            async with submissions.claimed(self._journal, name, (closed_at, 0)) as writer:
                with suppress(Exception) if given_up else nullcontext():
                    previous = await PreviousAttempts.read(self._journal, name)
                    result = previous.result(None if previous.is_over else ending)
                await submissions.finish(writer, result)
        except JournalError as error:
            if not given_up or isinstance(error, ConversationBusy):
                raise
            self._unstored.append(result)

    async def _has_workers(self) -> bool:
        request = DescribeTaskQueueRequest(
            namespace=self._client.namespace,
            task_queue=TaskQueue(name=self._queue),
            task_queue_type=TaskQueueType.TASK_QUEUE_TYPE_WORKFLOW,
        )
        answer = await self._client.workflow_service.describe_task_queue(request, timeout=RPC_TIMEOUT)
        return bool(answer.pollers)

    def _explained(self, error: RPCError) -> Exception:
        return explained(error, self._client.service_client.config.target_host)


async def _failure(client: Client, workflow: WorkflowExecution) -> Ending:
    handle = client.get_workflow_handle(workflow.id, run_id=workflow.run_id)
    try:
        await handle.result(rpc_timeout=RPC_TIMEOUT)
    except WorkflowFailureError as error:
        if getattr(error.cause.__cause__, "type", None) == LASTING_FAULT:
            return Ending("failed", _GIVEN_UP, "journal")
    return Ending("failed", _OTHER_JOURNAL, "settings")
