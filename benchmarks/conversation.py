"""What a new run costs in a conversation of 500 runs, against one of 50.

    python -m benchmarks.conversation

A run is a prompt, a tool call and an answer, with the default settings and the journal on disk. The model is
the peers' scripted server, whose CPU isn't counted. The two conversations take turns, and each figure is a
median. "A new Agent" goes on from the state that its process remembers, and encodes the history again.
In "A cold read" the process remembers nothing, so it reads the whole conversation from the journal.
"""

import asyncio
import multiprocessing
import statistics
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import count

from benchmarks.peers.job import ANSWER, MODEL, WIDE_WINDOW
from benchmarks.peers.server import Reply, Server, reading
from tenuto import Agent, tool
from tenuto.loop import recent

SIZES, ROUNDS = (50, 500), 11


@tool(read_only=True)
async def read_file(path: str) -> str:
    """Read a file."""
    return f"This is the one line of {path}."


def agent_for(url: str, folder: str) -> Agent:
    model = f"openai-chat:{MODEL}"
    return Agent(model, base_url=url, context_window=WIDE_WINDOW, tools=[read_file], journal=folder)


async def cpu_of_a_run(agent: Agent, size: int) -> float:
    began = time.process_time()
    result = await agent.run("Read the next file.", conversation=f"of-{size}")
    assert result.answer == ANSWER and result.iterations == 2, result
    return time.process_time() - began


async def cpu_with_a_new_agent(url: str, folder: str, size: int) -> float:
    async with agent_for(url, folder) as agent:
        return await cpu_of_a_run(agent, size)


async def cpu_of_a_cold_read(url: str, folder: str, size: int) -> float:
    recent.forget_all()
    return await cpu_with_a_new_agent(url, folder, size)


async def measure(url: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        async with agent_for(url, folder) as agent:
            for size in SIZES:
                for _ in range(size - ROUNDS):
                    await cpu_of_a_run(agent, size)
            same = [[await cpu_of_a_run(agent, size) for size in SIZES] for _ in range(ROUNDS)]
        new = [[await cpu_with_a_new_agent(url, folder, size) for size in SIZES] for _ in range(ROUNDS)]
        cold = [[await cpu_of_a_cold_read(url, folder, size) for size in SIZES] for _ in range(ROUNDS)]
    for name, rounds in (("The same Agent", same), ("A new Agent", new), ("A cold read", cold)):
        short, long = (1000 * statistics.median(each) for each in zip(*rounds, strict=True))
        print(f"{name}: {short:.1f} ms at 50 runs and {long:.1f} ms at 500, or {long / short:.2f} times")


def run(url: str) -> None:
    asyncio.run(measure(url))


if __name__ == "__main__":
    numbers = count()

    def script(_: bytes) -> Reply:
        return Reply([ANSWER]) if (number := next(numbers)) % 2 else Reply(calls=[reading(number)])

    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        pool.submit(run, Server().add("conversation", script)).result()
