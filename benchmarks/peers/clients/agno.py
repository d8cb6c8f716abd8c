from agno.agent import Agent
from agno.models.openai import OpenAIChat
from agno.run.agent import RunOutput

from benchmarks.peers.job import LIFTED, MODEL


def remedies(job):
    from agno.compaction import Compaction
    from agno.db.sqlite import SqliteDb

    return {
        "db": SqliteDb(db_file=f"{job.folder}/agno.db"),
        "checkpoint": "tool-batch",
        "compaction": Compaction(on_context_overflow=True),
        # Compaction never folds the current turn. Compression does, but excludes offloading.
        "compress_tool_results": "overflow" in job.url,
        "offload_tool_results": "overflow" not in job.url,
        "tool_call_limit": job.limit or 50,
    }


async def build(job, read_file):
    model = OpenAIChat(id=MODEL, base_url=job.url, api_key="none", retries=3 if job.remedies else 0)
    options = (
        remedies(job) if job.remedies else {"tool_call_limit": None if job.limit == LIFTED else job.limit}
    )
    agent = Agent(id="bench", model=model, tools=[read_file], telemetry=False, **options)
    names = {"run_id": "only", "session_id": "only"} if job.durable else {}

    def answer(output):
        status = output.status.value.lower()
        return (output.content or "") if status == "completed" else f"[{status}] {output.content}"

    async def run(prompt):
        resumes = job.resume and job.remedies
        return answer(await (agent.acontinue_run(**names) if resumes else agent.arun(prompt, **names)))

    async def watch(prompt):
        last = "[error] The stream ended with no output."
        async for item in agent.arun(prompt, stream=True, yield_run_output=True):
            if isinstance(item, RunOutput):
                last = answer(item)
        return last

    return watch if job.stream else run
