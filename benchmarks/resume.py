"""The time from `Agent.resume` to the next request, after 10,000 steps. The target is under a second.

    .venv/bin/python benchmarks/resume.py [STEPS]

The baseline reads the same rows and parses them with `json.loads`, building no state.
"""

import asyncio
import gc
import json
import sqlite3
import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from statistics import median

from tenuto import Agent, Budget, tool
from tenuto.core.errors import ModelError
from tenuto.loop import recent
from tenuto.testing import ScriptedModel, call

TRIES = 5
TARGET = 1.0


@tool(read_only=True)
async def look(number: int) -> str:
    """Look at a page."""
    return f"Page {number}. " + "Some words of output. " * 20


async def measure(path: Path, steps: int) -> tuple[float, float]:
    def model(_: object) -> object:
        asked.append(time.perf_counter())
        if len(asked) > steps:
            raise ModelError("Far enough.", "permanent")
        return call("look", number=len(asked))

    def agent() -> Agent:
        # No summary or mask shortens the history, which is the most that a resume can have to rebuild.
        scripted = ScriptedModel(model, context_window=10**9)
        return Agent(scripted, tools=[look], journal=path, budget=Budget(iterations=None))

    asked: list[float] = []
    async with agent() as first:
        await first.run("Go", conversation="long")
    del first
    times = []
    for _ in range(TRIES):
        recent.forget_all()  # A resume is usually a new process.
        gc.collect()
        began, cpu = time.perf_counter(), time.process_time()
        async with agent() as again:
            result = await again.resume("long")
        assert result.iterations == steps and asked[-1] > began, result
        times.append((asked[-1] - began, time.process_time() - cpu))
    return median(wall for wall, _ in times), median(cpu for _, cpu in times)


def baseline(path: Path) -> float:
    began = time.perf_counter()
    with closing(sqlite3.connect(path)) as db:
        for (body,) in db.execute("SELECT body FROM events"):
            json.loads(body)
    return time.perf_counter() - began


def main(steps: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "journal.db"
        resume, cpu = asyncio.run(measure(path, steps))
        floor = median(baseline(path) for _ in range(TRIES))
        print(f"{steps:,} steps, {path.stat().st_size / steps:,.0f} journal bytes a step, median of {TRIES}")
    print(
        f"Resume: {resume:.3f} s ({cpu:.3f} s of CPU). Baseline: {floor:.3f} s. Ratio: {resume / floor:.2f}"
    )
    print(f"Target of {TARGET} s: {'met' if resume < TARGET else 'missed'}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 10_000)
