"""The contender's process: `python -m benchmarks.peers.drive CLIENT JOBS [--fence]`.

JOBS is a JSON list. Each job's outcome is printed as a line of JSON.
"""

import asyncio
import json
import os
import signal
import sys
import time
from importlib import import_module

from benchmarks.peers.job import DETAIL, PROMPT, Job, file_text

TICK = 0.01


def tell(outcome: dict) -> None:
    print(json.dumps(outcome), file=sys.__stdout__, flush=True)


def tool_for(job: Job):
    async def read_file(path: str) -> str:
        """Read a file."""
        return file_text(path)

    async def faulty(path: str) -> str:
        """Read a file."""
        with open(os.path.join(job.folder, "executions"), "a") as log:
            print(path, file=log)
        if path == "broken.txt":
            raise OSError(DETAIL)
        if path == "3.txt" and job.durable and not job.resume:
            os.kill(os.getpid(), signal.SIGKILL)
        return file_text(path) * (2_500 if path == "huge.txt" else 1)

    faulty.__name__ = "read_file"
    return faulty if "/fault/" in job.url else read_file


async def report_lag() -> None:
    """Print each new worst delay of the event loop, as the process may be stopped before its end."""
    worst = 0.0
    while True:
        before = time.monotonic()
        await asyncio.sleep(TICK)
        if (lag := time.monotonic() - before - TICK) > worst:
            tell({"lag": (worst := lag)})


async def perform(client, job: Job) -> dict:
    run = await client.build(job, tool_for(job))
    if job.runs > 1 or "/deltas/" in job.url:
        # One run first, so that lazy imports count neither as lag nor as the cost of a delta.
        await run("Warm up.")
    watcher = asyncio.create_task(report_lag()) if job.runs > 1 else None
    await asyncio.sleep(0)
    began = time.process_time()
    answers = await asyncio.gather(*(run(PROMPT) for _ in range(job.runs)))
    if watcher:
        watcher.cancel()
    return {"answer": answers[0][:200], "chars": len(answers[0]), "run_cpu": time.process_time() - began}


def fence(event: str, arguments: tuple) -> None:
    """End the process before it looks up or reaches any address but loopback."""
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if host not in ("127.0.0.1", b"127.0.0.1"):
        print(f"Stopped before it reached {host!r}. Switch that off.", file=sys.stderr, flush=True)
        os._exit(1)


async def main(name: str, jobs: list[dict]) -> None:
    client = import_module(f"benchmarks.peers.clients.{name}")
    for job in jobs:
        try:
            outcome = await perform(client, Job(**job))
        except Exception as error:
            outcome = {"raised": type(error).__name__, "message": str(error)[:300]}
        tell(outcome)


if __name__ == "__main__":
    sys.stdout = sys.stderr  # Some contenders log there.
    if "--fence" in sys.argv:
        sys.addaudithook(fence)
    asyncio.run(main(sys.argv[1], json.loads(sys.argv[2])))
