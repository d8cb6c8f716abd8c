"""What checkpoints add to a step, in a workspace of 50,000 files. The target is under 0.3 s.

    .venv/bin/python benchmarks/checkpoint.py [FILES]

The same steps run with and without checkpoints. `git status` on the same tree shows how fast the machine is.
"""

import os
import subprocess
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path
from statistics import median

from tenuto import Agent, hosting, tool
from tenuto.plugins.checkpoints import Checkpoints
from tenuto.testing import ScriptedModel, call

STEPS = 12
TARGET = 0.3


def make_tree(root: Path, files: int) -> None:
    for number in range(files):
        folder = root / f"package{number // 1000}" / f"module{number // 20}"
        if number % 20 == 0:
            folder.mkdir(parents=True)
        (folder / f"file{number}.py").write_text(f"value = {number}\n" * 40)
    os.sync()  # Else the journal's syncs wait for these files.
    # Git reads again any file that is as new as its index.
    time.sleep(1.1)


def step_times(root: Path, name: str, plugins: list[Checkpoints]) -> list[float]:
    @tool
    def edit(number: int) -> str:
        """Change a file."""
        return str((root / "package0/module0/file0.py").write_text(f"{time.time()} {number}"))

    @tool(read_only=True)
    def look(number: int) -> str:
        """Read a file."""
        return (root / f"package0/module0/file{number}.py").read_text()

    def model(_: object) -> object:
        asked.append(time.perf_counter())
        return call(name, number=len(asked)) if len(asked) <= STEPS else "Done"

    asked: list[float] = []
    agent = Agent(ScriptedModel(model), tools=[edit, look], journal=root.parent / "home")
    result = hosting.with_plugins(agent, plugins).run_sync("Go")
    assert result.ok and bool(result.files_changed) == (name == "edit" and bool(plugins)), result
    return [end - start for start, end in pairwise(asked)]


def git_status(root: Path) -> float:
    def git(*arguments: str) -> float:
        began = time.perf_counter()
        subprocess.run(["git", *arguments], cwd=root, check=True, capture_output=True)
        return time.perf_counter() - began

    git("init")
    git("-c", "core.bigFileThreshold=1", "add", ".")
    git("-c", "user.name=b", "-c", "user.email=b@b", "-c", "gc.auto=0", "commit", "-qm", "All")
    return median(git("status") for _ in range(5))


def main(files: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["TENUTO_HOME"] = f"{folder}/home"
        root = Path(folder) / "work"
        make_tree(root, files)
        print(f"{files:,} files, median of {STEPS - 1} steps\nstep   without     with    added")
        for name in ("look", "edit"):
            without = median(step_times(root, name, [])[1:])
            first, *later = step_times(root, name, [Checkpoints(root)])
            added = median(later) - without
            print(f"{name}  {without:8.4f} {median(later):8.4f} {added:8.4f} s")
        status = git_status(root)
    print(f"The workspace's first checkpoint: {first:.1f} s")
    print(f"git status: {status:.3f} s. A step's two checkpoints: {added / status:.1f} times that")
    print(f"Target of {TARGET} s: {'met' if added < TARGET else 'missed'}")


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 50_000)
