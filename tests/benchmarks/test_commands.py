import json
import os
import subprocess
import sys

import pytest

from benchmarks.commands.page import targets
from benchmarks.peers.contenders import ROOT
from tests.workspace.sandboxed import sandboxed as needs_sandbox

PRELUDE = """
import json, socket, sys
from dataclasses import replace
from pathlib import Path
from benchmarks.commands.contenders import TENUTO, Command, Contender
from benchmarks.commands.measures import Bench
folder = Path(sys.argv[1])
bench = Bench(folder, files=3)
"""
PRETENDER = """
import json, subprocess, sys, urllib.request
from benchmarks.peers.job import file_text
url, skips, output = sys.argv[1], sys.argv[2], ""
while True:
    reply = json.load(urllib.request.urlopen(url + "/chat/completions", json.dumps([output]).encode()))
    if not (calls := reply["choices"][0]["message"].get("tool_calls")):
        break
    command = json.loads(calls[0]["function"]["arguments"])["command"]
    if not command.startswith("cat"):
        output = subprocess.check_output(command, shell=True, text=True)
    elif skips == "the writing":
        output = file_text(command.split()[1])
"""


def python(*arguments, cache):
    environ = os.environ | {"XDG_CACHE_HOME": str(cache)}
    return subprocess.run([sys.executable, *arguments], cwd=ROOT, env=environ, capture_output=True, text=True)


def in_namespace(code, folder):
    entry = "import sys; from benchmarks.commands.namespace import enter; enter(sys.argv[1:])"
    return python("-c", entry, "-c", PRELUDE + code, folder, cache=folder)


def pretender(skips, sandboxed=False):
    words = f"[sys.executable, '-c', {PRETENDER!r}, url, {skips!r}]"
    return (
        f"Contender('pretender', lambda url: Command({words}, {{'PYTHONPATH': {str(ROOT)!r}}}), {sandboxed})"
    )


@needs_sandbox
@pytest.mark.parametrize("others", [[], [(2, "eth0")]])
def test_a_contender_starts_only_where_there_is_nothing_but_loopback(others, tmp_path):
    code = f"""
interfaces = socket.if_nameindex() + {others}
socket.if_nameindex = lambda: interfaces
bench.start(Contender("toucher", lambda url: Command(["touch", folder / "started"])))
"""
    errors = in_namespace(code, tmp_path).stderr
    assert (tmp_path / "started").exists() == (not others)
    assert ("this one has eth0" if others else "toucher sent no request") in errors


@needs_sandbox
@pytest.mark.slow
@pytest.mark.parametrize(
    ("contender", "fault"),
    [
        (pretender("everything"), "didn't send the output of `cat 1.txt | tee copy-1.txt`"),
        (pretender("the writing"), "didn't write every file"),
        (pretender("the writing", sandboxed=True), "could write outside its workspace"),
    ],
    ids=["no output", "no effects", "no sandbox"],
)
def test_a_contender_that_leaves_out_some_of_the_work_fails(contender, fault, tmp_path):
    done = in_namespace(f"bench.steps({contender}, 2, effects=True)", tmp_path)
    assert done.returncode == 1
    assert f"pretender {fault}" in done.stderr


@needs_sandbox
@pytest.mark.slow
@pytest.mark.parametrize("sandboxed", [False, True])
def test_the_cpu_of_commands_is_counted(sandboxed, tmp_path):
    spin = "import time\nwhile time.process_time() < 1: pass"
    busy = f"'{sys.executable}' -c '{spin}' && echo spent-$((6 * 7))"
    code = f"""
(folder / "workspace").mkdir()
steps = [("echo first", "first"), ({busy!r}, "spent-42")]
print(json.dumps(bench.run_steps(TENUTO[{sandboxed}], steps, folder / "workspace")))
"""
    done = in_namespace(code, tmp_path)
    assert done.returncode == 0, done.stderr
    figures = json.loads(done.stdout)
    assert 1000 * figures["cpu"] > figures["step_cpu_ms"] > 950


@needs_sandbox
@pytest.mark.slow
def test_tenuto_does_every_part_at_a_tiny_scale(tmp_path):
    results = tmp_path / "results.json"
    options = ["--only", "tenuto", "--scale", "0.001", "--results", results]
    done = python("-m", "benchmarks.commands", *options, cache=tmp_path)
    assert done.returncode == 0, done.stderr
    page = python("-m", "benchmarks.commands.page", results, cache=tmp_path).stdout
    for row in ("**Tenuto**, `vertex` |", "**Tenuto**, sandboxed |", "A sandboxed step", "2,000 processes"):
        assert row in page


def test_the_start_is_judged_by_the_slowest_provider():
    providers = ("openai", "openai-chat", "anthropic", "gemini", "ollama", "azure", "vertex")
    seconds = {f"tenuto, {name}": 0.1 for name in providers} | {"tenuto, bedrock": 0.4, "floor": 1, "pi": 0.5}
    rows = targets({"start": {name: {"seconds": value} for name, value in seconds.items()}}).splitlines()[2:]
    assert [row.split(" | ", 1)[1] for row in rows] == [
        "0.40 on the slowest, `bedrock` | **Missed** |",
        "0.80 on the slowest, `bedrock` | Met |",
    ]


def test_a_step_that_was_too_short_to_measure_gives_no_ratio():
    step = {"step_wall_ms": 5, "step_cpu_ms": 0}
    rows = targets({"steps": {"cat: tenuto": step, "cat: tenuto, sandboxed": step}}).splitlines()[2:]
    assert rows == []


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("commands --scale nan --results {}/new.json", "must be above 0"),
        ("commands --scale 0.1 --results benchmarks/results/commands.json", "its own --results file"),
        ("commands --results {}/missing/new.json", "There is no folder"),
        ("commands --results {}/notes.txt", "Can't read results from"),
        ("commands.page {}/new.json", "Can't read results from"),
    ],
)
def test_a_bad_option_is_refused_before_any_work(command, message, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    done = python("-m", *(word.format(tmp_path) for word in f"benchmarks.{command}".split()), cache=tmp_path)
    assert done.returncode
    assert message in done.stderr
    assert "Traceback" not in done.stderr
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"notes.txt": "mine"}
