from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool
from openai import AsyncOpenAI

from benchmarks.peers.job import MODEL


def remedies(job):
    from agents import ModelRetrySettings, ModelSettings, RunConfig, SQLiteSession, retry_policies
    from agents.extensions import ToolOutputTrimmer

    policy = retry_policies.any(retry_policies.network_error(), retry_policies.provider_suggested())
    config = RunConfig(
        model_settings=ModelSettings(retry=ModelRetrySettings(max_retries=3, policy=policy)),
        tool_not_found_behavior="return_error_to_model",
        call_model_input_filter=ToolOutputTrimmer(recent_turns=1),
    )
    return {
        "run_config": config,
        "error_handlers": {"max_turns": lambda _: "Out of turns."},
        "session": SQLiteSession("only", f"{job.folder}/session.db") if job.durable else None,
    }


async def build(job, read_file):
    model = OpenAIChatCompletionsModel(MODEL, AsyncOpenAI(base_url=job.url, api_key="none"))
    report = {"failure_error_function": lambda _, error: str(error)} if job.remedies else {}
    agent = Agent(name="bench", model=model, tools=[function_tool(read_file, **report)])
    options = ({"max_turns": job.limit} if job.limit else {}) | (remedies(job) if job.remedies else {})

    async def run(prompt):
        return (
            await Runner.run(agent, [] if job.resume and job.remedies else prompt, **options)
        ).final_output

    async def watch(prompt):
        result = Runner.run_streamed(agent, prompt, **options)
        async for _ in result.stream_events():
            pass
        return result.final_output

    return watch if job.stream else run
