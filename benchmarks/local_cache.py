"""The embedded model's own count of cached tokens, in a run through a summary and one under budget pressure.

    .venv/bin/python benchmarks/local_cache.py [summary] [pressure]

Each run takes a few minutes of every core. It fails if the run never met the case that it is named for.
"""

import asyncio
import sys

from tenuto import Agent, Budget, tool
from tenuto.core.events import ContextRewritten, ReplyReceived, RequestStarted

INSTRUCTIONS = "Call one tool at a time. Never ask the user. Answer briefly."
TASK = (
    "Call read_log for Bergen. Keep calling it for each next port, until a page says that the voyage ended."
)
PORTS = ["Bergen", "Leith", "Dover", "Brest", "Vigo", "Porto", "Cadiz"]
CASES = {"summary": (1536, Budget(iterations=20)), "pressure": (4096, Budget(iterations=5))}


@tool(read_only=True)
def read_log(port: str) -> str:
    """Read the ship's log for one port."""
    # Only a page names the next port, so the model can't ask for them all in one step.
    if port not in PORTS:
        return f"The ship never called at {port}."
    day = PORTS.index(port) + 1
    watches = " ".join(f"At {hour}:00 the wind was {hour + day} knots." for hour in range(0, 24, 4))
    then = f"Not finished. Call read_log for {PORTS[day]} now." if day < len(PORTS) else "The voyage ended."
    return f"Day {day}, {port}. {watches}\n{then}"


async def measure(case: str) -> bool:
    window, budget = CASES[case]
    agent = Agent("local", tools=[read_log], instructions=INSTRUCTIONS, context_window=window, budget=budget)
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
