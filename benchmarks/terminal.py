"""The terminal app's time to a usable prompt, and the cost of a long reply against a short one.

    python benchmarks/terminal.py

Both use the real app in a pseudo-terminal. The reply comes from a scripted server on loopback.
"""

import os
import random
import re
import statistics
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path

import pexpect
import psutil

sys.path.insert(0, str(Path(__file__).parents[1]))

from tenuto.terminal.render.stream import MarkdownStream
from tests.support.terminal import IDLE, StreamingServer

SHORT, LONG = 2_000, 20_000
STARTS = 11
DELTAS_A_FRAME = 20
PROMPT_TARGET, RATIO_TARGET = 0.4, 15


def deltas(count: int, shape: str) -> list[str]:
    """One word a delta. The words vary, or the repetition guard would stop the reply."""
    chance = random.Random(count)

    def words(number: int) -> str:
        return " ".join(
            "".join(chance.choices("etaoinshrdlu", k=chance.randint(2, 8))) for _ in range(number)
        )

    def code() -> str:
        return f"{words(1)} = call('{words(2)}', 12)  # {words(3)}\n"

    def mixed() -> str:
        items, lines = "".join(f"- {words(8)}\n" for _ in range(4)), "".join(code() for _ in range(8))
        return f"## {words(3)}\n\n{words(40)} **{words(2)}** `x`.\n\n{items}\n```python\n{lines}```\n\n"

    shapes: dict[str, tuple[str, Callable[[], str]]] = {
        "mixed": ("", mixed),
        "one paragraph": ("", lambda: words(50) + " "),
        "one code block": ("```python\n", code),
        "one table": ("| a | b |\n|---|---|\n", lambda: f"| {words(4)} | {words(6)} |\n"),
    }
    start, more = shapes[shape]
    pieces = [start]
    while len(pieces) < count:
        pieces += re.findall(r"\s*\S+\s*", more())
    return pieces[:count]


def rendering_seconds(pieces: list[str]) -> float:
    began, reply = time.process_time(), MarkdownStream(lambda: 100)
    for number, piece in enumerate(pieces):
        reply.add(piece)
        if number % DELTAS_A_FRAME == 0:
            reply.finished()
            reply.tail()
    reply.finished(closing=True)
    return time.process_time() - began


def spawn(folder: str, flags: list[str]) -> pexpect.spawn:
    environment = os.environ | {"TENUTO_HOME": folder, "TERM": "xterm-256color"}
    arguments = ["-m", "tenuto", *flags, "--context-window", "1000000"]
    app = pexpect.spawn(
        sys.executable, arguments, cwd=folder, env=environment, dimensions=(40, 100), timeout=300
    )
    app.delaybeforesend = None
    return app


def cpu_seconds(app: pexpect.spawn) -> float:
    return sum(psutil.Process(app.pid).cpu_times()[:2])


def to_prompt(folder: str, flags: list[str]) -> tuple[float, float, float]:
    """Seconds until the prompt is drawn, until it shows a key pressed then, and of CPU to draw it."""
    began = time.monotonic()
    app = spawn(folder, flags)
    app.expect_exact(IDLE)
    drawn, cpu = time.monotonic() - began, cpu_seconds(app)
    app.send("§")
    app.expect_exact("§".encode())
    usable = time.monotonic() - began
    app.close(force=True)
    return drawn, usable, cpu


class Pause(threading.Event):
    """Paces the server, so that the app draws frames as it does for a fast model."""

    def wait(self, timeout: float | None = None) -> bool:
        return super().wait(0.01)


def app_seconds(folder: str) -> list[float]:
    """The process's CPU time for each reply, at about 2,000 deltas a second. The first warms up."""
    replies = [deltas(count, "mixed") for count in (200, SHORT, LONG)]
    paced = [
        [part for n, piece in enumerate(reply) for part in [piece, *[Pause()] * (n % 20 == 0)]]
        for reply in replies
    ]
    with StreamingServer(paced) as server:
        app, seconds = spawn(folder, server.flags), []
        for _ in replies:
            app.expect_exact(IDLE[:3])
            before = cpu_seconds(app)
            app.send("go\r")
            app.expect_exact("Done · 1 step".encode())
            seconds.append(cpu_seconds(app) - before)
        app.close(force=True)
    return seconds[1:]


def main() -> int:
    print(f"{os.cpu_count()} cores, load {os.getloadavg()[0]:.1f}")
    with tempfile.TemporaryDirectory() as folder:
        with StreamingServer(["unused"]) as server:
            drawn, usable, cpu = zip(*(to_prompt(folder, server.flags) for _ in range(STARTS)), strict=True)
        for name, times in (("drawn", drawn), ("shows a key", usable), ("CPU", cpu)):
            print(
                f"prompt {name}: median {statistics.median(times):.2f} s, best {min(times):.2f} s of {STARTS}"
            )
        rows = {"whole app, mixed": app_seconds(folder)}
    rendering_seconds(deltas(200, "mixed"))
    for shape in ("mixed", "one paragraph", "one code block", "one table"):
        rows[f"renderer, {shape}"] = [rendering_seconds(deltas(count, shape)) for count in (SHORT, LONG)]
    print(f"\n{'CPU seconds':<26}{SHORT:>8,}{LONG:>8,}   ratio (linear is {LONG // SHORT})")
    for name, (short, long) in rows.items():
        print(f"{name:<26}{short:>8.2f}{long:>8.2f}{long / short:>8.1f}")
    print(f"\nTargets: a prompt in {PROMPT_TARGET} s on an idle machine; each ratio under {RATIO_TARGET}.")
    return int(any(long / short > RATIO_TARGET for short, long in rows.values()))


if __name__ == "__main__":
    sys.exit(main())
