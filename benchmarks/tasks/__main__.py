"""Twenty file and shell tasks on a real model, with the guards on and off.

    python -m benchmarks.tasks [--model NAME] [--base-url URL] [--iterations N] [--results FILE] [TASK...]

Each run is added to the results file as it ends, and runs that are already there are skipped.
"Off" means no budget notices, no stall guard and no closing answer, under the same hard limit of iterations.
"""

import argparse
import asyncio
import json
import tempfile
from dataclasses import dataclass
from pathlib import Path

from benchmarks.tasks.catalog import TASKS, Task
from tenuto import Agent, AssistantMessage, Budget, Model, workspace_tools
from tenuto.models.registry import make_model

LOCAL = {"context_window": 4096, "max_output_tokens": 200}


@dataclass(frozen=True, slots=True)
class HardLimit:
    """Ends a run as a bare loop's limit does. A guard that raises fails the run, with no closing answer."""

    iterations: int

    def check(self, state, now):
        if state.iterations >= self.iterations:
            raise RuntimeError("hard limit")


async def attempt(model: Model, task: Task, guards: bool, iterations: int, sandbox: str = "on") -> dict:
    on = {"budget": Budget(iterations=iterations)}
    off = {"budget": Budget(iterations=None), "stall": None, "guards": [HardLimit(iterations)]}
    with tempfile.TemporaryDirectory() as folder:
        task.lay_out(Path(folder))
        tools = workspace_tools(folder, permissions="all", deny=["web_fetch"], sandbox=sandbox)
        result = await Agent(model, tools=tools, tool_timeout=20, **on if guards else off).run(task.prompt)
        passed = task.passed(Path(folder))
    at_limit = "hard limit" in (result.error or "")
    if result.error and not at_limit:
        raise SystemExit(f"{task.name}: {result.error}")
    replies = [message for message in result.messages if isinstance(message, AssistantMessage)]
    return {
        "task": task.name,
        "guards": guards,
        "passed": passed,
        # The model's own last word. The list of work done that Tenuto falls back on doesn't count.
        "answered": bool(replies) and not replies[-1].tool_calls,
        "ending": "hard_limit" if at_limit else result.stop_reason,
        "input_tokens": result.usage.input_tokens,
        "cached_tokens": result.usage.cache_read_tokens,
        "output_tokens": result.usage.output_tokens,
        "calls": [[call.name, call.arguments] for reply in replies for call in reply.tool_calls],
        "answer": result.answer,
    }


def table(runs: list[dict]) -> str:
    head = "| Guards | Runs | Passed | Answered | Hit the limit | Input tokens (cached) | Output tokens |"
    lines = [head, "|---" * 7 + "|"]
    for name, guards in (("on", True), ("off", False)):
        own = [run for run in runs if run["guards"] == guards]
        keys = ("passed", "answered", "input_tokens", "cached_tokens", "output_tokens")
        passed, answered, read, cached, written = (sum(run[key] for run in own) for key in keys)
        limited = sum(run["ending"] in ("hard_limit", "iteration_limited") for run in own)
        cells = (name, len(own), passed, answered, limited, f"{read:,} ({cached:,})", f"{written:,}")
        lines.append(f"| {' | '.join(map(str, cells))} |")
    return "\n".join(lines)


async def main(options: argparse.Namespace) -> None:
    # One model for all runs, so that the embedded one keeps its engine and the prefix in its cache.
    model = make_model(options.model, base_url=options.base_url, **LOCAL if options.model == "local" else {})
    setting = {"model": options.model, "iterations": options.iterations}
    options.results.touch()
    stored = map(json.loads, options.results.read_text().splitlines())
    runs = [run for run in stored if setting.items() <= run.items()]
    done = {(run["task"], run["guards"]) for run in runs}
    for task in TASKS:
        for guards in (True, False):
            if (task.name, guards) in done or (options.tasks and task.name not in options.tasks):
                continue
            runs.append(run := setting | await attempt(model, task, guards, options.iterations))
            with options.results.open("a") as file:
                print(json.dumps(run), file=file)
            print(task.name, "on" if guards else "off", run["passed"], run["ending"], flush=True)
    await model.aclose()
    print(table(runs))


def parse_options(description: str, iterations: int, results: str) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("tasks", nargs="*", metavar="TASK")
    parser.add_argument("--model", default="local")
    parser.add_argument("--base-url")
    parser.add_argument("--iterations", type=int, default=iterations)
    parser.add_argument("--results", type=Path, default=Path(__file__).parents[1] / "results" / results)
    options = parser.parse_args()
    if unknown := set(options.tasks) - {task.name for task in TASKS}:
        parser.error(f"There is no task named {min(unknown)}. The tasks: {' '.join(t.name for t in TASKS)}")
    return options


if __name__ == "__main__":
    asyncio.run(main(parse_options(__doc__, 4, "tasks.jsonl")))
