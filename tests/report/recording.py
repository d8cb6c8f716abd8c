"""Real runs of a scripted model, recorded where the commands look for them."""

import asyncio
import os

from tenuto import Agent, Prices, ToolError, tool
from tenuto.journal.opening import open_journal
from tenuto.testing import ScriptedModel, VirtualClock

PRICES = Prices(2, 10, cache_read=0.5)


@tool(read_only=True)
async def look(at: str, chars: int = 0, seconds: float = 0) -> str:
    """Look at something."""
    await asyncio.sleep(seconds)
    if at == "nothing":
        raise ToolError("There is nothing.")
    return f"saw {at}" + " word" * (chars // 5)


def agent(script, *, name="scripted", prices=PRICES, window=128_000, latency=0, **options):
    model = ScriptedModel(script, name=name, prices=prices, context_window=window, latency=latency)
    return Agent(model, **{"tools": [look], "journal": os.environ["TENUTO_HOME"]} | options)


def record(conversation, script, prompt="Go.", **options):
    """With no prompt, it resumes."""

    async def run():
        async with agent(script, **options) as made, made.start(prompt, conversation=conversation) as live:
            return await live.result()

    return VirtualClock().run(run())


def events_of(conversation):
    async def read():
        store = open_journal(None)
        try:
            return [event async for page in store.read(conversation) for event in page]
        finally:
            await store.aclose()

    return asyncio.run(read())


def store(conversation, events):
    """The first events of a run, stored alone, are what a crash leaves."""

    async def write():
        journal = open_journal(None)
        writer = await journal.open(conversation)
        await writer.append(events, sync=False)
        await writer.close()
        await journal.aclose()

    asyncio.run(write())


def until(events, kind, number=1):
    places = [at for at, event in enumerate(events) if isinstance(event, kind)]
    return events[: places[number - 1] + 1]
