"""The twenty tasks on a real model: plain, with a visible check, and with that check and three attempts.

    python -m benchmarks.tasks.finish [--model NAME] [--iterations N] [--results FILE] [TASK...]

A hidden check scores each run. Each is added to the results file as it ends, and those there are skipped.
"""

import argparse
import asyncio
import json
import os
import tempfile
from pathlib import Path

from benchmarks.tasks.__main__ import LOCAL, parse_options
from benchmarks.tasks.catalog import TASKS, Task
from benchmarks.tasks.checks import CHECKS
from tenuto import Agent, Budget, Model, workspace_tools
from tenuto.models.registry import make_model
from tenuto.workspace.checkpoints.git import store_of
from tenuto.workspace.sandbox.tmp import remove_tree

MODES = ("plain", "check", "attempts")


async def measure(model: Model, task: Task, mode: str, iterations: int, sandbox: str = "on") -> dict:
    checked = {"check": CHECKS[task.name], "check_in": "sandbox"}
    finish = {"plain": {}, "check": checked, "attempts": checked | {"attempts": 3}}[mode]
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(os.path.realpath(scratch)) / "work").mkdir()
        task.lay_out(folder)
        tools = workspace_tools(folder, permissions="all", deny=["web_fetch"], sandbox=sandbox)
        budget = Budget(iterations=iterations)
        agent = Agent(model, tools=tools, tool_timeout=20, budget=budget, journal=scratch, **finish)
        result = await agent.run(task.prompt)
        passed = task.passed(folder)
        remove_tree(store_of(folder))
    if result.error:
        raise SystemExit(f"{task.name}: {result.error}")
    return {
        "task": task.name,
        "mode": mode,
        "passed": passed,
        "ending": result.stop_reason,
        "attempts": result.attempts,
        "input_tokens": result.usage.input_tokens,
        "output_tokens": result.usage.output_tokens,
        "answer": result.answer,
    }


def table(runs: list[dict]) -> str:
    lines = [
        "| Mode | Runs | Passed | Wrongly `completed` | Input tokens | Output tokens |",
        "|---" * 6 + "|",
    ]
    for mode in MODES:
        own = [run for run in runs if run["mode"] == mode]
        passed, read, written = (
            sum(r[key] for r in own) for key in ("passed", "input_tokens", "output_tokens")
        )
        wrong = sum(run["ending"] == "completed" and not run["passed"] for run in own)
        lines.append(f"| {mode} | {len(own)} | {passed} | {wrong} | {read:,} | {written:,} |")
    return "\n".join(lines)


async def main(options: argparse.Namespace) -> None:
    model = make_model(options.model, base_url=options.base_url, **LOCAL if options.model == "local" else {})
    setting = {"model": options.model, "iterations": options.iterations}
    options.results.touch()
    stored = map(json.loads, options.results.read_text().splitlines())
    runs = [run for run in stored if setting.items() <= run.items()]
    done = {(run["task"], run["mode"]) for run in runs}
    for task in TASKS:
        for mode in MODES:
            if (task.name, mode) in done or (options.tasks and task.name not in options.tasks):
                continue
            runs.append(run := setting | await measure(model, task, mode, options.iterations))
            with options.results.open("a") as file:
                print(json.dumps(run), file=file)
            print(task.name, mode, run["passed"], run["ending"], flush=True)
    await model.aclose()
    print(table(runs))


if __name__ == "__main__":
    asyncio.run(main(parse_options(__doc__, 6, "tasks-finish.jsonl")))
