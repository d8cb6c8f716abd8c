"""Tenuto, with its default guards and its journal on disk. It always asks for a stream."""

from benchmarks.peers.job import MODEL, WIDE_WINDOW
from tenuto import Agent, Budget, Compaction, TextDelta, TextDiscarded, tool


async def build(job, read_file):
    agent = Agent(
        f"openai-chat:{MODEL}",
        base_url=job.url,
        context_window=WIDE_WINDOW,
        tools=[tool(read_only=not job.effects)(read_file)],
        budget=Budget(iterations=job.limit) if job.limit else None,
        # Masking would shorten the history, and the others send all of it.
        compaction=Compaction(mask=job.mask),
        journal=job.folder,
    )

    async def run(prompt):
        conversation = "only" if job.durable else None
        result = await (agent.resume("only") if job.resume else agent.run(prompt, conversation=conversation))
        return result.answer if result.ok else f"[{result.stop_reason}] {result.error or result.answer}"

    async def watch(prompt):
        pieces = []
        async with agent.start(prompt) as started:
            async for event in started:
                if isinstance(event, TextDelta):
                    pieces.append(event.text)
                elif isinstance(event, TextDiscarded):
                    pieces.clear()
        return "".join(pieces)

    return watch if job.stream else run
