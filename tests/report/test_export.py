import asyncio
import json
import os
import random
import subprocess

import pytest

from tenuto import Budget, Compaction, Image, RequestStarted, StallGuard, ToolStarted, tool
from tenuto.report.atif.read import read_trajectories
from tenuto.report.atif.write import to_atif
from tenuto.report.replay import replay
from tenuto.testing import VirtualClock, call, reply
from tests.report.recording import agent, events_of, record, store, until
from tests.support.cli import tenuto


def said_by_guards(document):
    """The agent's steps after which the live run was nudged, and stopped."""
    last, found = None, {"guard_nudged": [], "guard_stopped": []}
    for step in document["steps"]:
        last = step["step_id"] if step["source"] != "system" else last
        found.get(step.get("extra", {}).get("event"), []).append(last)
    return found["guard_nudged"], next(iter(found["guard_stopped"]), None)


def test_jsonl_is_every_stored_event_in_utf_8_whatever_the_locale():
    record("one", [call("look", at="日本"), "Done."])
    done = tenuto("export", "one", "--format", "jsonl", env={"PYTHONIOENCODING": "ascii"})
    assert done.stdout.splitlines() == [event.to_json() for event in events_of("one")]
    assert "saw 日本" in done.stdout


def test_an_unknown_conversation_or_format_is_refused_with_nothing_printed():
    for arguments, words in (("gone --format html", "no conversation"), ("one --format pdf", "atif")):
        done = tenuto("export", *arguments.split())
        assert (done.returncode, done.stdout) == (2, "")
        assert words in done.stderr


def test_a_stalled_run_replays_the_same_by_its_id_and_from_its_export():
    record("stuck", lambda request: "No luck." if request.text_only else call("look", at="a"))
    exported = tenuto("export", "stuck", "--format", "atif")
    nudged_at, stopped_at = said_by_guards(exported.json)
    assert (nudged_at, stopped_at) == ([6], 12)
    done = tenuto("replay", "stuck", "-", "--json", input=exported.stdout)
    line = json.dumps({"id": "stuck", "nudged_at": nudged_at, "stopped_at": stopped_at})
    assert done.stdout.splitlines() == [line, line]


@pytest.mark.slow
def test_replaying_random_runs_gives_what_the_live_guards_did():
    outcomes = set()
    for seed in range(25):
        stall, limit = StallGuard(strict=seed % 4 == 0), 30 + seed
        document = to_atif("run", VirtualClock().run(random_run(random.Random(seed), stall, limit)))
        (run,) = read_trajectories(json.dumps(document).encode())
        verdict = replay(run, stall, limit)
        assert (verdict.nudged_at, verdict.stopped_at) == said_by_guards(document), seed
        outcomes.add((bool(verdict.nudged_at), verdict.reason))
    assert {(True, "stalled"), (True, "iteration_limited")} <= outcomes


async def random_run(chance, stall, limit):
    """With batches, collapsed calls, steering, and news that only the clipped middle of a result has."""

    @tool(read_only=True)
    async def page(at: int) -> str:
        return f"{'start ' * 900}{chance.random() < 0.1 and chance.random()}{' end' * 900}"

    def turn(request):
        if request.text_only:
            return "What I have."
        if chance.random() < 0.04:
            run.steer("Go on.")
        return [call("page", at=chance.randrange(kinds)) for _ in range(chance.choice([1, 1, 3]))]

    kinds = chance.choice([1, 2, 4])
    options = {"stall": stall, "budget": Budget(iterations=limit), "journal": None, "window": 8_000}
    async with agent(turn, tools=[page], **options).start("Go.") as run:
        return [event async for event in run if event.seq]


def eventful():
    """Sub-agents two deep, a picture, a summary, an error, an interrupt, and a second prompt."""

    def turn(request):
        task, replies = request.messages[0].content, next(numbers)
        if request.text_only:
            return "A summary."
        if task == "inner" or (task == "outer" and len(request.messages) > 1):
            return f"{task} is done"
        if task == "outer" or replies == 0:
            return call("spawn_subagent", task="inner" if task == "outer" else "outer")
        return reply("Looking.", call("look", at=f"{replies}", chars=2_500), call("look", at="nothing"))

    async def run():
        options = {"subagents": True, "compaction": Compaction(mask=False), "stall": None, "window": 8_000}
        async with agent(turn, instructions="Be brief.", budget=Budget(iterations=20), **options) as made:
            await made.run("Go.", conversation="all", images=[Image(b"\x89PNG\r\n\x1a\n")])
        async with (
            agent([call("look", at="slow", seconds=99)]) as made,
            made.start("Again.", conversation="all") as live,
        ):
            await asyncio.sleep(5)
            live.interrupt()
            await live.result()

    numbers = iter(range(999))
    VirtualClock().run(run())
    return events_of("all")


def test_a_trajectory_keeps_what_a_summary_folded_and_embeds_the_sub_agents():
    events = eventful()
    document = to_atif("all", events)
    steps = document["steps"]
    assert [step["message"] for step in steps if step["source"] == "user"] == [
        "Go.\n[image/png, 8 bytes]",
        "Again.",
    ]
    assert any(step.get("extra", {}).get("kind") == "summary" for step in steps)
    assert sum(step["message"] == "Looking." for step in steps) == 19
    (outer,) = document["subagent_trajectories"]
    (inner,) = outer["subagent_trajectories"]
    assert inner["extra"] == {"stop_reason": "completed", "answer": "inner is done"}
    spawning = next(step for step in steps if step["source"] == "agent")["observation"]["results"][0]
    assert spawning["subagent_trajectory_ref"] == [{"trajectory_id": outer["trajectory_id"]}]
    assert steps[-1]["observation"]["results"][0]["extra"]["state"] == "interrupted"
    runs = [event for event in events if event.type == "run_finished" and not event.agent]
    assert document["final_metrics"]["total_cost_usd"] == pytest.approx(sum(run.cost_usd for run in runs))


@pytest.mark.slow
def test_a_crashed_run_exports_in_every_format():
    record("whole", [call("look", at="a"), "Done."])
    store("cut", until(events_of("whole"), ToolStarted))
    for kind, words in (
        ("jsonl", "tool_started"),
        ("atif", '"function_name": "look"'),
        ("html", ">crashed<"),
    ):
        done = tenuto("export", "cut", "--format", kind)
        assert done.returncode == 0
        assert words in done.stdout


@pytest.mark.slow
def test_harbor_accepts_the_trajectory_wherever_the_journal_ends(tmp_path):
    if not (python := os.environ.get("HARBOR_PYTHON")):
        pytest.skip("needs HARBOR_PYTHON, a Python (3.12 or later) that has the harbor package")
    events = eventful()
    assert any(isinstance(event, RequestStarted) and event.agent for event in events)
    for count in range(1, len(events) + 1):
        (tmp_path / f"{count}.json").write_text(json.dumps(to_atif("all", events[:count])))
    (tmp_path / "bad.json").write_text(json.dumps(to_atif("all", events) | {"unknown": 1}))
    script = (
        "import pathlib; from harbor.utils.trajectory_validator import validate_trajectory as valid; "
        "print(*(path.name for path in pathlib.Path().glob('*.json') if not valid(path)))"
    )
    assert subprocess.check_output([python, "-c", script], cwd=tmp_path, text=True).split() == ["bad.json"]
