"""Runs as other processes see them: list, show, steer, stop, signals, crashes and resume."""

import json
import signal
import subprocess
import sys
import threading

import psutil
import pytest

from tests.support.chat_server import ChatServer, calls
from tests.support.cli import finish, start, tenuto, wait_until

slow = pytest.mark.slow
LOOK = calls(("list_files", {}))
SLEEP = calls(("shell", {"command": "echo $$ > pid; exec sleep 100"}))
SHELL = ["--permissions", "all", "--sandbox", "off"]

# As a library would that blocks inside a coroutine.
STUCK = """
import os, time
from tenuto.cli import main
from tenuto.cli.headless import progress
progress.Plain.tick = lambda self: os.path.exists("block") and (os.remove("block"), time.sleep(100))
main.main()
"""


def statuses(*flags):
    return {
        row["id"]: row["status"]
        for row in map(json.loads, tenuto("list", "--json", *flags).stdout.splitlines())
    }


def sleeper(workspace):
    wait_until(lambda: (workspace / "pid").exists() and (workspace / "pid").read_text())
    return psutil.Process(int((workspace / "pid").read_text()))


def gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_the_commands_find_the_journal_that_another_workspace_names(tmp_path):
    (tmp_path / "tenuto.toml").write_text('journal = "own.db"')
    there = ("--workspace", tmp_path)
    assert tenuto("trust", *there).returncode == 0
    with ChatServer(["Done."]) as server:
        tenuto("run", *server.flags, *there, "--conversation", "a", "Go")
    assert statuses(*there) == {"a": "finished"}
    assert "Done." in tenuto("show", "a", *there).stdout


def test_a_capped_run_is_listed_shown_and_resumed_with_its_settings(workspace, tmp_path):
    (workspace / "landmark.txt").touch()
    with ChatServer([LOOK, "So far.", LOOK, "Done."]) as server:
        first = tenuto(
            "run", *server.flags, "--no-stream", "--max-iterations", 1, "--json", "Look \x1b[2J"
        ).json
        name = first["conversation"]
        assert "iteration_limited" in tenuto("list").stdout
        done = tenuto("resume", name[:-2], "--max-iterations", 9, "--json", cwd=tmp_path)
    assert (done.returncode, done.json["answer"], done.json["run_id"]) == (0, "Done.", first["run_id"])
    assert not server.requests[-1].get("stream")
    messages = tenuto("show", name, "--json").json["messages"]
    assert ["landmark.txt" in each["content"] for each in messages if each["role"] == "tool"] == [True, True]
    shown = tenuto("show", name).stdout
    assert "Done." in shown
    assert "\x1b" not in shown


@slow
def test_a_resume_sends_nothing_until_the_cap_is_raised():
    with ChatServer([LOOK, "So far."]) as server:
        tenuto("run", *server.flags, "--max-iterations", 1, "--conversation", "a", "go")
        done = tenuto("resume", "a")
    assert (done.returncode, len(server.requests)) == (3, 2)
    assert "--max-iterations" in done.stderr


@slow
def test_a_conversation_continues_its_history_in_the_journal_that_is_named():
    with ChatServer(["One.", "Two."]) as server:
        for prompt in ("first", "second"):
            tenuto("--journal", "mine.db", "run", *server.flags, "--conversation", "a", prompt)
    assert [message["content"] for message in server.requests[1]["messages"][1:]] == [
        "first",
        "One.",
        "second",
    ]
    assert (statuses(), statuses("--journal", "mine.db")) == ({}, {"a": "finished"})


@slow
def test_a_live_run_is_steered_from_another_process_and_has_one_writer():
    release = threading.Event()
    with ChatServer(lambda body: release.wait(60) and body["messages"][-1]["content"]) as server:
        process = start("run", *server.flags, "--conversation", "a", "--events", "go")
        wait_until(lambda: server.requests)
        assert statuses() == {"a": "live"}
        assert tenuto("run", *server.flags, "--conversation", "a", "again").returncode == 2
        assert tenuto("steer", "a", "In French.").returncode == 0
        assert any(b"steering_queued" in line for line in process.stderr)
        release.set()
        assert finish(process).stdout == "In French.\n"
    for late in (tenuto("steer", "a", "Too late."), tenuto("stop", "a")):
        assert late.returncode == 2
        assert "isn't live" in late.stderr


@slow
@pytest.mark.parametrize("how", ["stop", signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_interrupt_gives_a_result_and_leaves_no_process(workspace, how):
    with ChatServer([SLEEP | {"text": "Working."}]) as server:
        process = start("run", *server.flags, *SHELL, "--conversation", "a", "--json", "go")
        child = sleeper(workspace)
        if how == "stop":
            assert tenuto("stop", "a").returncode == 0
        else:
            process.send_signal(how)
        done = finish(process)
    assert (done.returncode, done.json["stop_reason"], len(server.requests)) == (130, "interrupted", 1)
    assert "Working." in done.json["answer"]
    assert [call["state"] for call in done.json["stopped_tool_calls"]] == ["interrupted"]
    assert gone(child)
    assert statuses() == {"a": "finished"}


@slow
def test_under_nohup_a_run_outlives_its_terminal():
    release = threading.Event()
    with ChatServer(lambda _: release.wait(60) and "ok") as server:
        process = start(
            "run", *server.flags, "go", preexec_fn=lambda: signal.signal(signal.SIGHUP, signal.SIG_IGN)
        )
        wait_until(lambda: server.requests)
        process.send_signal(signal.SIGHUP)
        release.set()
        done = finish(process)
    assert (done.returncode, done.stdout) == (0, "ok\n")


@slow
def test_a_signal_during_start_up_still_gives_a_result(workspace):
    (workspace / "tenuto.toml").write_text("network = true")
    with ChatServer(["ok"]) as server:
        process = start("run", *server.flags, "--json", stdin=subprocess.PIPE)
        assert b"tenuto trust" in process.stderr.readline()
        process.terminate()
        process.wait(60)
        done = finish(process)
    assert (done.returncode, done.json["stop_reason"], server.requests) == (130, "interrupted", [])


@slow
def test_the_time_out_covers_the_wait_for_input():
    with ChatServer(["ok"]) as server:
        process = start("run", *server.flags, "--json", "--timeout", "0.5", stdin=subprocess.PIPE)
        process.wait(60)
        done = finish(process)
    assert (done.returncode, done.json["stop_reason"], done.json["limits_hit"]) == (
        1,
        "timed_out",
        ["timed_out"],
    )


@slow
@pytest.mark.parametrize(("reason", "status"), [("timed_out", 1), ("interrupted", 130)])
def test_a_blocked_event_loop_still_ends_with_a_result(workspace, monkeypatch, reason, status):
    monkeypatch.setattr("tests.support.cli.COMMAND", [sys.executable, "-c", STUCK])
    with ChatServer([SLEEP]) as server:
        process = start("run", *server.flags, *SHELL, "--json", "--timeout", 20 if status == 1 else 99, "go")
        child = sleeper(workspace)
        (workspace / "block").touch()
        wait_until(lambda: not (workspace / "block").exists())
        if reason == "interrupted":
            process.terminate()
        done = finish(process)
    assert (done.returncode, done.json["stop_reason"], done.json["iterations"]) == (status, reason, 1)
    wait_until(lambda: gone(child))


@slow
def test_a_killed_run_shows_as_crashed_and_resumes_without_repeating_its_effect(workspace):
    with ChatServer([SLEEP, "Done."]) as server:
        process = start("run", *server.flags, *SHELL, "--conversation", "a", "go")
        child = sleeper(workspace)
        process.kill()
        finish(process)
        assert statuses() == {"a": "crashed"}
        done = tenuto("resume", "a", "--json")
    assert (done.returncode, done.json["stopped_tool_calls"][0]["state"]) == (0, "outcome_unknown")
    assert (workspace / "pid").read_text() == f"{child.pid}\n"
    assert gone(child)
