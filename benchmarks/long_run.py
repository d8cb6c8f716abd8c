"""10,000 steps in a 16,000-token window, with the journal on disk, against a server that refuses overflows.

    .venv/bin/python benchmarks/long_run.py [STEPS]

The server runs in another process. It also refuses a request that lacks the task, the steering or the newest
result, or has an unpaired call.
"""

import asyncio
import json
import multiprocessing
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil

from tenuto import Agent, Budget, ContextRewritten, RequestFailed, ToolFinished, tool

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from tests.support.chat_server import ChatServer, calls

WINDOW = 16_000
TASK, STEERING = "Read every page.", "Mind the footnotes."


def serve(steps, connection):
    made = 0

    def script(body):
        nonlocal made
        server.requests.clear()
        text = json.dumps(body)
        if len(text) // 4 + body.get("max_completion_tokens", body.get("max_tokens", 0)) > WINDOW:
            return {
                "status": 400,
                "body": {"error": {"code": "context_length_exceeded", "message": "Too long."}},
            }
        wanted = [TASK, *[f"Page {made}."] * (made > 0), *[STEERING] * (made > 20)]
        if missing := [part for part in wanted if part not in text]:
            return {"status": 400, "body": {"error": {"message": f"The request lacks {missing}."}}}
        if body.get("tool_choice") == "none":
            return "Done: many pages. Next: more pages."
        made += 1
        return calls(("page", {"number": made})) if made <= steps else "All read."

    with ChatServer(script) as server:
        connection.send(server.url)
        connection.recv()


@tool(read_only=True)
async def page(number: int) -> str:
    return f"Page {number}. " + "Some words to fill it. " * 86


async def measure(steps, url):
    counts, marks, me = Counter(), [(0, time.process_time(), 0)], psutil.Process()
    with tempfile.TemporaryDirectory() as home:
        agent = Agent("openai-chat:test", base_url=url, context_window=WINDOW, tools=[page], journal=home)
        async with agent, agent.start(TASK, budget=Budget(iterations=None)) as run:
            async for event in run:
                counts[event.kind if isinstance(event, ContextRewritten) else type(event)] += 1
                if isinstance(event, ToolFinished) and (done := counts[ToolFinished]) == 10:
                    run.steer(STEERING)
                elif isinstance(event, ToolFinished) and done % (steps // 10) == 0:
                    marks.append((done, time.process_time(), me.memory_info().rss))
            result = await run.result()
    assert result.ok and not counts[RequestFailed], result.error
    print(f"{steps:,} steps, none refused: {counts['mask']} masks, {counts['summary']} summaries")
    for (start, before, _), (end, cpu, memory) in (marks[1:3], marks[-2:]):
        each = (cpu - before) / (end - start) * 1_000
        print(f"steps {start:,} to {end:,}: {each:.2f} ms of CPU a step, {memory / 2**20:.1f} MB")


if __name__ == "__main__":
    steps = int(sys.argv[1]) if len(sys.argv) > 1 else 10_000
    ours, theirs = multiprocessing.Pipe()
    multiprocessing.Process(target=serve, args=(steps, theirs), daemon=True).start()
    asyncio.run(measure(steps, ours.recv()))
