"""One worker's attempt at one run: take it over, start or resume it, and store its result."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from msgspec import json

from tenuto import hosting
from tenuto.agent import Agent
from tenuto.config.settings import MODEL_SETTINGS
from tenuto.core.budget import Budget
from tenuto.core.errors import JournalError
from tenuto.core.result import Result
from tenuto.fleet import submissions, waiting
from tenuto.fleet.agents import Agents
from tenuto.fleet.batch_budget import admit, batch_account, described_models, first_step
from tenuto.fleet.handover import Handover
from tenuto.fleet.job import Job, decode_job
from tenuto.fleet.limits import budget_for
from tenuto.fleet.previous_attempts import TRANSIENT, PreviousAttempts
from tenuto.journal.postgres import PostgresJournal
from tenuto.journal.postgres.writer import PostgresWriter
from tenuto.journal.spending import SharedFunds
from tenuto.loop.lifecycle.result import Ending, failure

OUTAGE_WAITS = (2.0, 8.0, 32.0)
"""Seconds before each new attempt, when the loop has given up on the provider. Then the failure stands."""
MOST_WITHOUT_REPLY = 12
"""A run fails after this many workers in a row got no reply for it, since it may be crashing them."""


class Postponed(Exception):
    """The run should have another attempt. The message goes into Temporal's history."""

    def __init__(self, reason: str, seconds: float | None = None) -> None:
        super().__init__(reason)
        self.seconds = seconds


class NotSubmitted(Exception):
    """This worker's journal has no such job."""


class Attempt:
    def __init__(
        self, journal: PostgresJournal, agents: Agents, conversation: str, is_leaving: Callable[[], bool]
    ) -> None:
        self._journal, self._agents, self._conversation = journal, agents, conversation
        self._is_leaving = is_leaving
        self._handover: Handover | None = None
        self._funds: SharedFunds | None = None

    @property
    def got_reply(self) -> bool:
        return self._handover is not None and self._handover.got_reply

    def release(self) -> None:
        """Call this before cancelling `run`, or the run would end as interrupted."""
        if self._handover:
            self._handover.release()
            if self._funds:
                self._funds.request_lost = self._handover.in_request

    async def run(self, rank: Sequence[int]) -> Result:
        """Raises Postponed, NotSubmitted or JournalError."""
        if not (submission := await submissions.find(self._journal.server, self._conversation)):
            raise NotSubmitted
        if submission.result:
            return submissions.decode_result(submission.result)
        async with submissions.claimed(self._journal, self._conversation, rank) as writer:
            # It may have been stopped, or submitted again, before the claim.
            submission = await submissions.find(self._journal.server, self._conversation) or submission
            if submission.result:
                return submissions.decode_result(submission.result)
            if submission.requeued:
                await waiting.taken_up(writer)
            previous = await PreviousAttempts.read(self._journal, self._conversation)
            try:
                job = decode_job(submission.request)
                async with self._agents.lend(job) as agent:
                    result = await self._start_or_resume(agent, job, submission, previous, writer)
            except (JournalError, Postponed):
                raise
            except Exception as error:
                result = previous.result(None if previous.is_over else failure(error))
            if result.error_kind == "outage" and previous.outages < len(OUTAGE_WAITS):
                raise Postponed("The provider is unavailable.", OUTAGE_WAITS[previous.outages])
            await submissions.finish(writer, result)
            return result

    async def _start_or_resume(
        self,
        agent: Agent,
        job: Job,
        submission: submissions.Submission,
        previous: PreviousAttempts,
        writer: PostgresWriter,
    ) -> Result:
        options, started = hosting.options_of(agent), previous.state.run.started is not None
        own, cap = options.budget or Budget(), submission.cap
        # A job could otherwise evade the worker's cost cap, by naming a model with no price.
        needs_prices = cap is not None or (
            own.cost_usd is not None and bool(job.settings.keys() & MODEL_SETTINGS)
        )
        infos = await described_models(options) if needs_prices else {}
        if previous.is_over:
            return previous.result(parse=options.parse_output)
        if previous.without_reply >= MOST_WITHOUT_REPLY:
            error = f"{previous.without_reply} workers in a row got no reply for this run. See their logs."
            return previous.result(Ending("failed", error, "internal"))
        budget, accounts = budget_for(job.settings, own, cap), []
        if cap is not None and budget.cost_usd is not None:
            accounts.append(batch_account(submission.batch, cap))
            least, most = first_step(options, infos[options.model.name], job.prompt, budget.cost_usd)
            left = await admit(writer, previous.state.cost_usd or 0.0, min(most, budget.cost_usd))
            if left is None:
                raise Postponed("The run waits for room under its batch's cost cap.", 2.0)
            if not started and left < min(least, budget.cost_usd * 0.999):
                answer = f"The run never began: too little was left of its batch's cap of ${cap:g}."
                return replace(
                    previous.result(Ending("cost_capped")), answer=answer, limits_hit=["cost_capped"]
                )
        self._handover = Handover(self._journal, writer, self._is_leaving)
        self._funds = hosting.funds_for(agent, self._handover, accounts)
        async with hosting.start(
            agent,
            None if started else job.prompt,
            conversation=self._conversation,
            budget=budget,
            started_at=time.monotonic() - previous.seconds,
            answers=json.decode(submission.answers or b"{}"),
            journal=self._handover,
            funds=self._funds,
        ) as run:
            async for _ in run:  # Unread events would pile up.
                pass
            result = await run.result()
        if result.error_kind in TRANSIENT and result.error_kind != "outage":
            raise JournalError(result.error)
        if not result.run_id:  # It failed before it had read its history, so the result lacks its spend.
            return previous.result(Ending(result.stop_reason, result.error, result.error_kind))
        return result
