"""What the built-in tools cost, each beside a bare equivalent.

python benchmarks/tools.py [FILES]
"""

import asyncio
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median
from unittest.mock import patch

from tenuto import Agent, workspace_tools
from tenuto.testing import ScriptedModel, call, reply
from tenuto.workspace.sandbox.sandbox import why_unavailable

REPEATS = 9


async def through_a_run(folder, sandbox, name, **arguments):
    model = ScriptedModel([*(reply("", call(name, **arguments)) for _ in range(REPEATS)), reply("Done.")])
    tools = workspace_tools(folder, permissions="all", sandbox=sandbox)
    async with Agent(model, tools=tools, stall=None).start("Go.") as run:
        finished = [event async for event in run if event.type == "tool_finished"]
    assert {event.state for event in finished} == {"ok"}, finished[0].content
    return median(event.seconds for event in finished)


def bare(folder, *argv):
    def once():
        began = time.perf_counter()
        subprocess.run(argv, cwd=folder, stdin=subprocess.DEVNULL, capture_output=True, check=True)
        return time.perf_counter() - began

    return median(once() for _ in range(REPEATS))


async def interrupt(folder, sandbox):
    """From `interrupt()` to the result, with a job and a command that both ignore TERM."""
    ready = Path(folder, "ready")
    ready.unlink(missing_ok=True)
    job = call("shell", command="trap '' TERM; sleep 60", background=True)
    command = call("shell", command="trap '' TERM; touch ready; sleep 60")
    tools = workspace_tools(folder, permissions="all", sandbox=sandbox)
    async with Agent(ScriptedModel([reply("", job, command)]), tools=tools).start("Go.") as run:
        while not ready.exists():
            await asyncio.sleep(0.01)
        began = time.perf_counter()
        run.interrupt()
        await run.result()
        return time.perf_counter() - began


def show(label, seconds, beside=None):
    print(f"{label:42}{seconds * 1000:8.1f} ms" + (f"{seconds / beside:7.1f}x" if beside else ""))


async def main(files):
    with tempfile.TemporaryDirectory() as folder:
        show("bare bash -c true", bash := bare(folder, "bash", "-c", "true"))
        for sandbox in ("off",) if why_unavailable() else ("off", "on"):
            seconds = await through_a_run(folder, sandbox, "shell", command="true")
            show(f"shell, sandbox {sandbox}", seconds, bash)
            show(
                f"interrupt, sandbox {sandbox}", median([await interrupt(folder, sandbox) for _ in range(5)])
            )
        for number in range(files):
            (file := Path(folder, f"part{number // 100}/file{number}.py")).parent.mkdir(exist_ok=True)
            file.write_text(f"def function_{number}(argument):\n    return argument + 1\n" * 50)
        Path(folder, ".gitignore").write_text("*.pyc\nbuild/\n.venv/\n")
        pattern, ripgrep = r"function_77\(", None
        if shutil.which("rg"):
            show(f"bare rg, {files:,} files", ripgrep := bare(folder, "rg", pattern, "."))
            show("grep with ripgrep", await through_a_run(folder, "off", "grep", pattern=pattern), ripgrep)
        with patch.dict(os.environ, PATH=""):
            show("grep without ripgrep", await through_a_run(folder, "off", "grep", pattern=pattern), ripgrep)
        show("list_files", await through_a_run(folder, "off", "list_files"))


if __name__ == "__main__":
    asyncio.run(main(int(sys.argv[1]) if sys.argv[1:] else 20_000))
