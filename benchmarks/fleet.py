"""What a fleet costs: steps a second, CPU and journal bytes a step, and memory a live run.

    python -m benchmarks.fleet [RUNS] [STEPS]

It starts PostgreSQL, Temporal's dev server, one worker with the built-in agent, and a provider stand-in that
answers at once. A step is a request, and a read_file call with a result of 2 KB.
"""

import asyncio
import os
import random
import sys
import tempfile
import threading
import time
from pathlib import Path

import psutil

from tenuto.fleet import submit
from tests.support.chat_server import ChatServer, calls
from tests.support.fleet import Fleet, Postgres, Temporal, sql

RESULT_BYTES = 2_000
HELD = 150
_SIZES = """
    SELECT (SELECT sum(length(body)) FROM tenuto.events), pg_current_wal_lsn() - '0/0',
        sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables
"""


def cpu_seconds(pid: int) -> float:
    process = psutil.Process(pid)
    return sum(sum(each.cpu_times()[:4]) for each in (process, *process.children()))


def measure(fleet: Fleet, pids: dict[str, int], prompts: list[str]) -> dict[str, float]:
    def reading() -> dict[str, float]:
        sizes = zip(("events", "log", "tables"), sql(fleet.url, _SIZES)[0], strict=True)
        times = {name: cpu_seconds(pid) for name, pid in pids.items()}
        return {"wall": time.monotonic(), **times, **{name: float(size or 0) for name, size in sizes}}

    before = reading()
    assert all(result.ok for result in asyncio.run(submit(prompts, **fleet.where)))
    return {name: value - before[name] for name, value in reading().items()}


def main(runs: int = 50, steps: int = 20) -> None:
    everyone = threading.Barrier(HELD + 1)

    def script(body: dict) -> object:
        provider.requests.clear()
        prompt, done = body["messages"][1]["content"], sum(m["role"] == "tool" for m in body["messages"])
        if prompt == "hold":
            everyone.wait(600)
            everyone.wait(600)
        return calls(("read_file", {"path": f"{done}.txt"})) if prompt == "long" and done < steps else "Done"

    with (
        tempfile.TemporaryDirectory() as folder,
        Postgres() as postgres,
        Temporal() as temporal,
        Fleet(postgres.url(), temporal.address, Path(folder)) as fleet,
        ChatServer(script) as provider,
    ):
        for number in range(steps):
            (fleet.workspace / f"{number}.txt").write_text(random.randbytes(RESULT_BYTES // 2).hex())
        worker = fleet.worker(*provider.flags, "--context-window", 200_000, "--concurrency", HELD)
        pids = {"worker": worker.pid, "PostgreSQL": postgres.process.pid, "Temporal": temporal.process.pid}
        measure(fleet, pids, ["warm up"] * 8)

        idle = psutil.Process(worker.pid).memory_info().rss
        holding = threading.Thread(target=measure, args=(fleet, pids, ["hold"] * HELD))
        holding.start()
        everyone.wait(600)
        memory = psutil.Process(worker.pid).memory_info().rss - idle
        everyone.wait(600)
        holding.join()

        short, long = (measure(fleet, pids, [prompt] * runs) for prompt in ("short", "long"))
    step = {name: (long[name] - short[name]) / (runs * steps) for name in long}
    print(f"{runs} runs of {steps} steps, {os.cpu_count()} cores, load average {os.getloadavg()[0]:.1f}")
    print(f"steps a second, all on this machine: {runs * steps / long['wall']:.0f}")
    for name in pids:
        per_step = "" if name == "Temporal" else f"{step[name] * 1000:.2f} ms a step, "
        print(f"CPU of {name}: {per_step}{short[name] / runs * 1000:.0f} ms a run with no steps")
    print("bytes a step: {events:,.0f} of events, {tables:,.0f} in tables, {log:,.0f} of WAL".format(**step))
    print(f"bytes a run with no steps: {short['tables'] / runs:,.0f} in tables")
    print(f"worker memory: {idle / 1e6:.0f} MB idle, {memory / HELD / 1e3:.0f} KB for each new live run")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
