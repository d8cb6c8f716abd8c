"""The measures of speed. Each takes a contender's name and returns its figures, or fails if it cheated."""

import json
import random
import re
import tempfile
import time
from pathlib import Path

from benchmarks.peers.contenders import COMMAND, Finished, launch
from benchmarks.peers.job import ANSWER, LIFTED, PROMPT, Job, file_text
from benchmarks.peers.server import Reply, Server, reading

CHECK_EVERY = 100
CROWD_STEPS, CROWD_LATENCY, CROWD_SECONDS = 20, 0.2, 40
WORDS = ["The", "run", "goes", "on", "while", "each", "tool", "reads", "a", "file", "and", "ends"]


class Reader:
    """A model that reads one file after another. It checks the history at every 100th step and the last."""

    def __init__(self, steps: int, delay: float = 0.0) -> None:
        self._steps, self._delay = steps, delay
        self.times: list[float] = []
        self.wrong: list[int] = []

    def __call__(self, body: bytes) -> Reply:
        if b"Warm up." in body[:9000]:
            return Reply([ANSWER])
        self.times.append(time.monotonic())
        step = max(map(int, re.findall(rb'"call_(\d+)"', body[-16_000:])), default=0)
        is_due = step % CHECK_EVERY == 0 or step == self._steps
        if is_due and history_in(body) != history_after(step):
            self.wrong.append(step)
        if step < self._steps:
            return Reply(calls=[reading(step + 1)], delay=self._delay)
        return Reply([ANSWER], delay=self._delay)


def history_in(body: bytes) -> list[tuple]:
    """The messages without a system prompt, and without what only differs in spelling."""
    found = []
    for message in json.loads(body)["messages"]:
        content = message.get("content") or ""
        text = content if isinstance(content, str) else "".join(part["text"] for part in content)
        calls = [
            (call["id"], call["function"]["name"], json.dumps(json.loads(call["function"]["arguments"])))
            for call in message.get("tool_calls") or ()
        ]
        if message["role"] not in ("system", "developer"):
            found.append((message["role"], text, message.get("tool_call_id"), calls))
    return found


def history_after(steps: int) -> list[tuple]:
    history = [("user", PROMPT, None, [])]
    for step in range(1, steps + 1):
        history.append(("assistant", "", None, [reading(step)]))
        history.append(("tool", file_text(f"{step}.txt"), f"call_{step}", []))
    return history


def read_files(server: Server, name: str, steps: int, fence: bool = False, **job) -> tuple[Reader, Finished]:
    reader = Reader(steps)
    with tempfile.TemporaryDirectory() as folder:
        for step in range(1, steps + 1) if name == COMMAND else ():
            Path(folder, f"{step}.txt").write_text(file_text(f"{step}.txt"))
        given = Job(url=server.add("steps", reader), folder=folder, limit=LIFTED, **job)
        done = launch(name, [given], fence=fence)
    if done.status or done.lines[-1].get("answer") != ANSWER or len(reader.times) != steps + 1:
        raise SystemExit(f"{name} didn't finish {steps} steps: {done.lines}\n{done.errors}")
    if reader.wrong and not given.mask:
        raise SystemExit(f"{name} sent another history at step {reader.wrong[0]}.")
    return reader, done


def start(server: Server, name: str) -> dict:
    reader, done = read_files(server, name, 0)
    return {"seconds": reader.times[0] - done.began}


def steps(server: Server, name: str, count: int, **job) -> dict:
    reader, done = read_files(server, name, count, **job)
    return {"cpu": done.cpu, "wall": reader.times[-1] - done.began, "megabytes": done.megabytes}


def crowd(server: Server, name: str, runs: int) -> dict:
    """A contender that needs more than `CROWD_SECONDS` is stopped, and rated by the steps that it made."""
    reader = Reader(CROWD_STEPS - 1, CROWD_LATENCY)
    with tempfile.TemporaryDirectory() as folder:
        job = Job(url=server.add("crowd", reader), folder=folder, limit=LIFTED, runs=runs)
        done = launch(name, [job], seconds=CROWD_SECONDS)
    times, finished = reader.times, done.status == 0
    if reader.wrong or not times or done.status > 0 or (finished and len(times) != runs * CROWD_STEPS):
        raise SystemExit(f"{name} went wrong in a crowd: {done.lines[-1:]}\n{done.errors}")
    return {
        "rate": len(times) / (times[-1] + CROWD_LATENCY - times[0]),
        "lag": max(line.get("lag", 0) for line in done.lines),
        "steps": len(times),
    }


def deltas(server: Server, name: str, count: int) -> dict:
    """The CPU of a reply of `count` deltas, and of one a quarter as long."""
    pieces = [f" {word}" for word in random.Random(0).choices(WORDS, k=count)]
    sizes = {"quarter": count // 4, "whole": count}

    def script(size: int):
        return lambda body: Reply([ANSWER] if b"Warm up." in body else pieces[:size])

    with tempfile.TemporaryDirectory() as folder:
        urls = [server.add("deltas", script(size)) for size in sizes.values()]
        done = launch(name, [Job(url=url, folder=folder, stream=True) for url in urls])
    if [line.get("chars") for line in done.lines] != [len("".join(pieces[:n])) for n in sizes.values()]:
        raise SystemExit(f"{name} lost some of the text: {done.lines}\n{done.errors}")
    return {key: line["run_cpu"] for key, line in zip(sizes, done.lines, strict=True)}
