"""Real processes, really killed, and a disk that really refuses."""

import json
import random
import resource
import time
from collections import Counter

import psutil
import pytest

from tenuto.workspace.checkpoints.git import store_of
from tests.support.chat_server import ChatServer, calls
from tests.support.cli import finish, start, tenuto, wait_until

STEPS = 6
MARKS = [f"{step}{half}" for step in range(STEPS) for half in "ab"]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "notes.txt").write_text("words " * 500)
    (tmp_path / "effects").touch()
    return tmp_path


def flags(server):
    return [*server.flags, "--permissions", "all", "--sandbox", "off", "--conversation", "c", "--json"]


def marking(body):
    """Each step leaves two marks, with a read between them. It never asks for one twice."""
    step = sum(message["role"] == "assistant" for message in body["messages"])
    if step >= STEPS:
        return "Done"
    first, second = (
        ("shell", {"command": f"echo {step}{x} >> effects; sleep 0.02; echo {step}{x}"}) for x in "ab"
    )
    return calls(first, ("read_file", {"path": "notes.txt", "limit": step + 1}), second)


def marks(folder):
    return (folder / "effects").read_text().split()


def finished_calls():
    lines = tenuto("export", "c", "--format", "jsonl").stdout.splitlines()
    return [event for event in map(json.loads, lines) if event["type"] == "tool_finished"]


def check_the_end(done, server, folder):
    """The server has refused any request with an unpaired call."""
    assert (done.returncode, done.json["answer"], done.json["iterations"]) == (0, "Done", STEPS + 1), (
        done.json
    )
    assert max(Counter(marks(folder)).values()) == 1
    results = [message for message in server.requests[-1]["messages"] if message["role"] == "tool"]
    unknown = {call["id"] for call in done.json["stopped_tool_calls"] if call["state"] == "outcome_unknown"}
    assert len(unknown) == len(done.json["stopped_tool_calls"])
    assert all("words" in result["content"] for result in results[1::3])
    del results[1::3]
    for mark, result in zip(MARKS, results, strict=True):
        assert result["tool_call_id"] in unknown or (mark in result["content"] and mark in marks(folder))


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(6))
def test_a_run_killed_at_seeded_moments_ends_whole_with_no_effect_twice(folder, seed):
    chance = random.Random(seed)
    with ChatServer(marking) as server:
        process = start("run", *flags(server), "Go", cwd=folder)
        kept = []
        for _ in range(2):
            wanted = len(server.requests) + chance.randint(1, 2)
            wait_until(lambda: len(server.requests) >= wanted or process.poll() is not None)  # noqa: B023
            time.sleep(chance.uniform(0, 0.12))
            process.kill()
            finish(process)
            kept += finished_calls()
            process = start("resume", "c", "--json", cwd=folder)
        check_the_end(finish(process), server, folder)
    history = {m.get("tool_call_id"): m["content"] for m in server.requests[-1]["messages"]}
    assert all(history[event["call_id"]] == event["content"] for event in kept)


def killed_in_a_batch(server, folder):
    process = start("run", *flags(server), "Go", cwd=folder)
    wait_until(lambda: marks(folder))
    # A change made within a tick of the crash may count as the user's, so wait for a later heartbeat.
    changed = (folder / "effects").stat().st_ctime
    wait_until(lambda: any(beat.stat().st_mtime > changed for beat in store_of(folder).glob("kept/*")))
    process.kill()
    finish(process)
    return psutil.Process(int(marks(folder)[0]))


BATCH = calls(
    ("write_file", {"path": "first.txt", "content": "first"}),
    ("shell", {"command": "echo $$ >> effects; exec sleep 60"}),
    ("write_file", {"path": "last.txt", "content": "last"}),
)


def test_a_kill_in_a_batch_of_edits_keeps_the_finished_and_reports_the_rest(folder):
    with ChatServer([BATCH, "Done"]) as server:
        leftover = killed_in_a_batch(server, folder)
        written = (folder / "first.txt").stat()
        assert tenuto("list", "--json").json["status"] == "crashed"
        done = tenuto("resume", "c", "--json", cwd=folder).json
    assert done["stopped_tool_calls"] == [{"id": "c1_1", "name": "shell", "state": "outcome_unknown"}]
    assert not leftover.is_running() or leftover.status() == psutil.STATUS_ZOMBIE
    assert (done["ok"], done["files_changed"]) == (True, ["effects", "first.txt", "last.txt"])
    assert (len(marks(folder)), (folder / "first.txt").stat().st_ctime_ns) == (1, written.st_ctime_ns)


@pytest.mark.slow
@pytest.mark.parametrize("resumed", [False, True])
def test_undo_after_a_crash_leaves_what_the_user_wrote_afterwards(folder, resumed):
    with ChatServer([BATCH, "Done"]) as server:
        killed_in_a_batch(server, folder).kill()
        wait_until(lambda: list(store_of(folder).glob("kept/*.died")))
        (folder / "mine.txt").write_text("mine")
        if resumed:
            assert "mine.txt" not in tenuto("resume", "c", "--json", cwd=folder).json["files_changed"]
    assert "mine.txt (changed after the crash)" in tenuto("undo", "c", "--yes").stdout
    assert sorted(path.name for path in folder.iterdir()) == ["effects", "mine.txt", "notes.txt"]


@pytest.mark.slow
def test_undo_after_a_crash_ends_the_command_that_was_left_running(folder):
    with ChatServer([BATCH]) as server:
        leftover = killed_in_a_batch(server, folder)
    assert tenuto("undo", "c", "--yes").returncode == 0
    assert not leftover.is_running() or leftover.status() == psutil.STATUS_ZOMBIE


@pytest.mark.slow
def test_a_run_resumed_after_an_undo_is_told_of_it_after_the_open_batch(folder):
    with ChatServer([BATCH, "Done"]) as server:
        killed_in_a_batch(server, folder)
        tenuto("undo", "c", "--yes")
        assert tenuto("resume", "c", "--json", cwd=folder).json["ok"]
    *_, result, notice = server.requests[-1]["messages"]
    assert result["role"] == "tool" and "undid" in notice["content"] and "first.txt" in notice["content"]


@pytest.mark.slow
@pytest.mark.parametrize("kilobytes", range(150, 700, 110))
def test_a_full_disk_stops_the_run_before_an_unrecorded_effect_and_it_resumes(folder, kilobytes):
    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (kilobytes * 1024, kilobytes * 1024))

    with ChatServer(marking) as server:
        stopped = tenuto("run", *flags(server), "Go", cwd=folder, preexec_fn=limit)
        assert (stopped.returncode, stopped.json["stop_reason"]) == (1, "failed")
        assert "Free some space, then resume" in stopped.json["error"]
        assert "Traceback" not in stopped.stderr
        check_the_end(tenuto("resume", "c", "--json", cwd=folder), server, folder)
