"""pydantic-ai with the four guards that the harness's `Coder` bundles, at its settings."""

from pydantic_ai_harness import ClearToolResults, ToolOutputLimits, WarnNearLimits
from pydantic_ai_harness.repair_tool_arguments import RepairToolArguments
from pydantic_ai_harness.tool_output_limits import Band, Truncate

from benchmarks.peers.clients import pydantic_ai
from benchmarks.peers.job import WIDE_WINDOW


async def build(job, read_file):
    # By its share of the window alone, it clears only every other request, and the rest overflow.
    sooner = {"max_messages": 12} if job.remedies and "overflow" in job.url else {}
    turns = {"max_iterations": job.limit or 50} if job.remedies else {}
    capabilities = [
        ClearToolResults(max_fraction=0.7, context_window=WIDE_WINDOW, **sooner),
        WarnNearLimits(max_context_fraction=0.9, context_window=WIDE_WINDOW, **turns),
        ToolOutputLimits(bands=[Band(over=64_000, action=Truncate(max_chars=64_000))]),
        RepairToolArguments(),
    ]
    if not (job.remedies and job.durable):
        return await pydantic_ai.build(job, read_file, capabilities)

    from pydantic_ai_harness.step_persistence import SqliteStepStore, StepPersistence, continue_run

    store = SqliteStepStore(database=f"{job.folder}/steps.db")
    capabilities.append(StepPersistence(store=store, run_id="second" if job.resume else "first"))

    async def recall():
        return await continue_run(store, run_id="first", include_interrupted=True)

    return await pydantic_ai.build(job, read_file, capabilities, recall if job.resume else None)
