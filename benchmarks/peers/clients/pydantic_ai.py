from openai import AsyncOpenAI
from pydantic_ai import Agent, UsageLimits
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

from benchmarks.peers.job import MODEL


def remedies():
    from pydantic_ai.capabilities import AbstractCapability, RetryOnModelErrors
    from pydantic_ai.exceptions import ToolFailed

    class ReportErrors(AbstractCapability):
        async def on_tool_execute_error(self, ctx, *, error, **_):
            raise ToolFailed(str(error))

    return [RetryOnModelErrors(), ReportErrors()]


async def build(job, read_file, capabilities=(), recall=None):
    provider = OpenAIProvider(openai_client=AsyncOpenAI(base_url=job.url, api_key="none"))
    profile = {"openai_chat_streaming_requires_finish_reason": True} if job.remedies else None
    agent = Agent(
        OpenAIChatModel(MODEL, provider=provider, profile=profile),
        tools=[read_file],
        capabilities=[*capabilities, *(remedies() if job.remedies else ())],
        **{"retries": 3} if job.remedies else {},
    )
    options = {"usage_limits": UsageLimits(request_limit=job.limit)} if job.limit else {}

    async def listen(_, events):
        async for _ in events:
            pass

    if job.stream:
        options["event_stream_handler"] = listen

    async def run(prompt):
        if recall:
            return (await agent.run(message_history=await recall(), **options)).output
        return (await agent.run(prompt, **options)).output

    return run
