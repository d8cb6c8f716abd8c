"""How long the report of a long run takes to export, and to open in headless Chromium.

    .venv/bin/python benchmarks/report.py [STEPS]

A scripted model reads a different text at each step. "Open" is from the start of the navigation to the first
frame after the page has loaded; a report of one step, opened by the same browser, is the floor. "CPU" is
that of the page's main thread meanwhile, which other load on the machine changes little.
"""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tenuto import Agent, Budget, Prices, tool
from tenuto.testing import ScriptedModel, call, reply

sys.path.insert(0, str(Path(__file__).resolve().parents[1]))
from tests.support.browser import CHROMIUM, Browser

ROUNDS = 5


def record(journal, name, steps, chars):
    @tool(read_only=True)
    async def read(number: int) -> str:
        return "".join(
            f"if x{number} < {line:4}: print('a line of some source file')\n" for line in range(chars // 50)
        )

    script = (reply(f"Reading file {number}.", call("read", number=number)) for number in range(steps - 1))
    model = ScriptedModel([*script, "Done."], context_window=2_000_000, prices=Prices(3, 15))
    agent = Agent(model, tools=[read], journal=journal, budget=Budget(iterations=None))
    assert agent.run_sync("Read them all.", conversation=name).iterations == steps


def timed(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def row(browser, folder, steps, chars):
    name = f"run-{steps}-{chars}"
    record(folder, name, steps, chars)
    page = folder / f"{name}.html"
    command = [sys.executable, "-m", "tenuto", "export", name, "--format", "html", "--journal", folder]
    exporting = timed(lambda: page.write_bytes(subprocess.check_output(command)))
    opening = [timed(lambda: browser.open(page)) for _ in range(ROUNDS)]
    metrics = browser.send("Performance.getMetrics")["metrics"]
    cpu = next(metric["value"] for metric in metrics if metric["name"] == "TaskDuration")
    assert browser.run(f"document.getElementById('step-{steps}') !== null")
    searching = timed(lambda: (browser.type("#search", "source file"), browser.painted()))
    times = (exporting, statistics.median(opening), max(opening), cpu, searching)
    cells = (
        f"{steps:,}",
        f"{chars:,}",
        f"{page.stat().st_size / 1e6:.1f} MB",
        *(f"{t:.2f} s" for t in times),
    )
    return f"| {' | '.join(cells)} |"


def main(steps):
    print("| Steps | Characters a result | Page | Export | Open, median | Open, slowest | CPU | Search |")
    print("|---|---|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder, Browser() as browser:
        browser.send("Performance.enable", timeDomain="threadTicks")
        for size in ((1, 2_000), (steps, 2_000), (steps, 20_000)):
            print(row(browser, Path(folder), *size), flush=True)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1_000) if CHROMIUM else sys.exit("Chromium is not on PATH.")
