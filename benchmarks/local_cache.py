"""The embedded model's own count of cached tokens, in a run through a summary and one under budget pressure.

    .venv/bin/python benchmarks/local_cache.py [summary] [pressure]

Each run takes a few minutes of every core. It fails if the run never met the case that it is named for.
"""

import asyncio
import sys

from tenuto import Agent, Budget, tool
from tenuto.core.events import ContextRewritten, ReplyReceived, RequestStarted

PAGES = 8
INSTRUCTIONS = "Call a tool first. Never ask the user. Answer briefly."
TASK = f"Read the ship's log with read_page, one page at a time, from 1 to {PAGES}. Then name the last port."
PORTS = ["Bergen", "Leith", "Dover", "Brest", "Vigo", "Porto", "Cadiz", "Genoa"]
CASES = {"summary": (2048, Budget(iterations=40)), "pressure": (4096, Budget(iterations=6))}


@tool(read_only=True)
def read_page(number: int) -> str:
    """Read one page of the log."""
    if not 1 <= number <= PAGES:
        return f"The pages are 1 to {PAGES}."
    watches = " ".join(f"At {hour}:00 the wind was {hour + number} knots." for hour in range(0, 24, 4))
    then = f"Not finished. Call read_page with number {number + 1} now." if number < PAGES else "The end."
    return f"Page {number}. The ship reached {PORTS[number - 1]}. {watches}\n{then}"


async def measure(case: str) -> bool:
    window, budget = CASES[case]
    agent = Agent("local", tools=[read_page], instructions=INSTRUCTIONS, context_window=window, budget=budget)
    print(f"\n{case}: window {window}, {budget.iterations} iterations\npurpose  notice  input  cached  calls")
    noticed = summarised = met = False
    async with agent, agent.start(TASK) as run:
        async for event in run:
            match event:
                case RequestStarted():
                    noticed = event.notice is not None
                case ReplyReceived(usage=usage, message=message):
                    calls = [call.arguments for call in message.tool_calls]
                    row = (
                        f"{event.purpose:8} {noticed!s:6} {usage.input_tokens:6} {usage.cache_read_tokens:7}"
                    )
                    print(row, calls or repr(message.content), flush=True)
                    met |= summarised and event.purpose == "step" if case == "summary" else noticed
                case ContextRewritten():
                    summarised |= event.kind == "summary"
                    print(f"-- {event.kind}: {event.tokens_before} -> {event.tokens_after} tokens")
        result = await run.result()
    cached, total = result.usage.cache_read_tokens, result.usage.input_tokens
    print(f"{result.stop_reason}: {cached:,} of {total:,} input tokens cached ({cached / max(total, 1):.0%})")
    return met and result.error is None


if __name__ == "__main__":
    missed = [case for case in sys.argv[1:] or CASES if not asyncio.run(measure(case))]
    sys.exit(f"These runs never met their case: {', '.join(missed)}" if missed else 0)
