"""All that Temporal sees of a run: its id going in, and its stop reason coming out.

Open workflows are replayed against this code, so it must go on issuing the same one command.
"""

from dataclasses import dataclass
from datetime import timedelta

from temporalio import workflow
from temporalio.common import RetryPolicy

WORKFLOW, ACTIVITY = "tenuto.run", "tenuto.attempt"
HEARTBEAT = 30.0
LASTING_FAULT = "tenuto.lasting_fault"
"""The type of the error with which the workers give a run up."""


@dataclass(frozen=True)
class RunInput:
    conversation: str
    heartbeat: float = HEARTBEAT
    """Seconds of silence after which a worker has lost the run."""


@workflow.defn(name=WORKFLOW, sandboxed=False)
class RunWorkflow:
    @workflow.run
    async def run(self, run: RunInput) -> str:
        stop_reason: str = await workflow.execute_activity(
            ACTIVITY,
            run,
            result_type=str,
            # The run's own budget bounds it.
            start_to_close_timeout=timedelta(days=365),
            heartbeat_timeout=timedelta(seconds=run.heartbeat),
            retry_policy=RetryPolicy(backoff_coefficient=1.5, maximum_interval=timedelta(seconds=10)),
            cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
        )
        return stop_reason
