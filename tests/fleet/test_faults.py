"""Workers and servers that die, freeze and leave in the middle of runs."""

import signal
from collections import Counter

import pytest

from tenuto.loop.lifecycle.unfinished import CRASHED
from tests.support import fleet_agent
from tests.support.chat_server import ChatServer, calls
from tests.support.cli import tenuto, wait_until
from tests.support.fleet import PASSWORD, Fleet, Postgres, Temporal, results_of, sql
from tests.support.fleet_agent import bill, effects, steps

pytestmark = [pytest.mark.fleet, pytest.mark.timeout(400)]


def jobs(count):
    return [{"id": f"job{number}", "prompt": f"Task {number}"} for number in range(count)]


def serve(fleet, provider, *flags, **env):
    return fleet.worker(*fleet_agent.FLAGS, *flags, env={"PROVIDER": provider.url, **env})


def done_by(fleet, worker):
    return sum(pid == worker.pid for *_, pid in effects(fleet.workspace))


def check_batch(fleet, provider, done, count, each):
    """Every run completed, no effect came twice, and the totals are the bill, bar requests in flight."""
    assert done.returncode == 0, done.stderr
    assert Counter(result["answer"] for result in done.results.values()) == {"Done": count}
    happened = Counter((name, step) for name, step, _ in effects(fleet.workspace))
    assert max(happened.values()) == 1
    unknown = sum(len(result["stopped_tool_calls"]) for result in done.results.values())
    assert count * each - unknown <= len(happened) <= count * each
    events = [event for name in done.results for event in fleet.events(name)]
    replies = [event for event in events if event["type"] == "reply_received"]
    cut = [event for event in events if event["type"] == "request_failed" and event["error"] == CRASHED]
    assert len(replies) == count * (each + 1) <= len(provider.billed) <= len(replies) + len(cut)
    dearest = max(event["cost_usd"] for event in replies + cut)
    total = sum(result["cost_usd"] for result in done.results.values())
    assert total == pytest.approx(bill(provider), abs=len(cut) * dearest + 1e-9)
    return events


def test_200_runs_finish_on_three_workers_of_which_one_is_killed_and_one_frozen(fleet):
    with ChatServer(steps(3, seconds=0.3)) as provider:
        killed, frozen, healthy = (serve(fleet, provider, "--concurrency", 12) for _ in range(3))
        (hold := fleet.workspace / "hold-1").touch()
        submitter = fleet.submit("--heartbeat", "8s", jobs=jobs(200))

        def in_mid_run(worker):
            return {name for name, step, pid in effects(fleet.workspace) if (step, pid) == (1, worker.pid)}

        wait_until(lambda: len(in_mid_run(killed)) >= 2, 120)
        killed.kill()
        wait_until(lambda: len(in_mid_run(frozen) - in_mid_run(killed)) >= 2, 120)
        frozen.send_signal(signal.SIGSTOP)
        lost = in_mid_run(frozen)
        assert lost
        hold.unlink()

        def taken_over():
            return lost & {name for name, _, pid in effects(fleet.workspace) if pid == healthy.pid}

        wait_until(taken_over, 240)
        frozen.send_signal(signal.SIGCONT)
        done = results_of(submitter, 240)
        wait_until(lambda: "left for another attempt" in frozen.log())
        events = check_batch(fleet, provider, done, 200, 3)
    assert sum(event["type"] == "run_resumed" for event in events) >= 2
    assert "200/200 done: 200 completed" in done.stderr
    assert frozen.poll() is None


@pytest.mark.parametrize("victim", ["PostgreSQL", "Temporal"])
def test_a_server_that_crashes_and_returns_loses_no_run(victim, request, tmp_path):
    with Postgres() if victim == "PostgreSQL" else Temporal() as server:
        url = server.url() if victim == "PostgreSQL" else request.getfixturevalue("url")
        temporal = server if victim == "Temporal" else request.getfixturevalue("temporal")
        with Fleet(url, temporal.address, tmp_path) as fleet, ChatServer(steps(4, seconds=0.3)) as provider:
            worker = serve(fleet, provider, "--concurrency", 8)
            (hold := fleet.workspace / "hold-2").touch()
            submitter = fleet.submit("--heartbeat", "10s", jobs=jobs(24))
            wait_until(lambda: done_by(fleet, worker) >= 12)
            server.stop()
            assert done_by(fleet, worker) < 24 * 4
            hold.unlink()
            server.start()
            done = results_of(submitter, 240)
            check_batch(fleet, provider, done, 24, 4)
            assert PASSWORD not in worker.log() + done.stderr


def test_sigterm_hands_runs_over_between_steps_with_nothing_cut(fleet):
    with ChatServer(steps(4)) as provider:
        first = serve(fleet, provider, UNTIL_SHUTDOWN="1")
        submitter = fleet.submit("--heartbeat", "1h", jobs=jobs(6))
        # A job on its way to a worker that leaves would wait for the heartbeat, so all must have arrived.
        wait_until(lambda: done_by(fleet, first) == 6)
        first.terminate()
        assert first.wait(60) == 0
        second = serve(fleet, provider)
        done = results_of(submitter)
        events = check_batch(fleet, provider, done, 6, 4)
    assert "handed over" in first.log()
    assert done_by(fleet, first) + done_by(fleet, second) == 24
    assert not any(result["stopped_tool_calls"] for result in done.results.values())
    assert [event["stop_reason"] for event in events if event["type"] == "run_finished"] == ["completed"] * 6
    assert sum(result["cost_usd"] for result in done.results.values()) == pytest.approx(bill(provider))


def test_a_call_that_outlasts_the_grace_is_not_repeated(fleet):
    with ChatServer(steps(1, seconds=170)) as provider:
        first = serve(fleet, provider, "--grace", "0.5s")
        submitter = fleet.submit("--heartbeat", "1h", "--id", "long", "Go")
        wait_until(lambda: done_by(fleet, first))
        first.terminate()
        assert first.wait(60) == 0
        serve(fleet, provider)
        result = results_of(submitter).results["long"]
    assert (result["ok"], [call["state"] for call in result["stopped_tool_calls"]]) == (
        True,
        ["outcome_unknown"],
    )
    assert len(effects(fleet.workspace)) == 1


def test_stop_ends_a_run_even_while_it_has_no_worker(fleet):
    with ChatServer(steps(90, seconds=0.5)) as provider:
        first = serve(fleet, provider)
        submitter = fleet.submit(jobs=jobs(2))
        wait_until(lambda: len({name for name, *_ in effects(fleet.workspace)}) == 2)
        assert tenuto("stop", "job0", "--journal", fleet.url).returncode == 0
        first.terminate()
        first.wait(60)
        assert tenuto("stop", "job1", "--journal", fleet.url).returncode == 0
        serve(fleet, provider)
        done = results_of(submitter)
    assert done.returncode == 130
    assert [result["stop_reason"] for result in done.results.values()] == ["interrupted"] * 2


def test_stop_and_steer_reach_a_job_that_has_not_begun(fleet):
    with ChatServer(["Done"]) as provider:
        submitter = fleet.submit(jobs=jobs(2))
        assert "Submitted" in str(submitter.stderr.readline())
        assert tenuto("stop", "job0", "--journal", fleet.url).returncode == 0
        assert tenuto("steer", "job1", "Turn left", "--journal", fleet.url).returncode == 0
        assert tenuto("stop", "job2", "--journal", fleet.url).returncode == 2
        fleet.worker(*provider.flags)
        stopped, steered = map(results_of(submitter).results.get, ("job0", "job1"))
        assert (stopped["stop_reason"], stopped["run_id"], steered["ok"]) == ("interrupted", None, True)
        assert "Turn left" in str(provider.requests) and "Task 0" not in str(provider.requests)
        assert results_of(fleet.submit(jobs=jobs(1))).results["job0"]["ok"]


def test_a_job_whose_journal_stays_broken_fails_and_the_others_finish(fleet):
    with ChatServer(["Done"]) as provider:
        submitter = fleet.submit(jobs=jobs(4))
        assert "Submitted" in str(submitter.stderr.readline())
        keys = dict(sql(fleet.url, "SELECT name, id FROM tenuto.conversations"))
        for fault in (
            f"INSERT INTO tenuto.events VALUES ({keys['job0']}, 1, 'damaged')",
            f"ALTER TABLE tenuto.events ADD CHECK (conversation <> {keys['job1']})",
            "ALTER TABLE tenuto.conversations ADD CONSTRAINT shut CHECK (name <> 'job2' OR token IS NULL)",
        ):
            sql(fleet.url, fault)
        worker = fleet.worker(*provider.flags)
        done = results_of(submitter)
        assert [done.results[f"job{number}"]["ok"] for number in range(4)] == [False, False, False, True]
        assert (done.returncode, done.stderr.count("gave up"), worker.log().count("given up")) == (1, 3, 3)
        sql(fleet.url, "ALTER TABLE tenuto.conversations DROP CONSTRAINT shut")
        assert results_of(fleet.submit(jobs=jobs(3)[2:])).results["job2"]["ok"]


@pytest.mark.parametrize("verb", ["cancel", "terminate"])
def test_a_workflow_that_is_ended_in_temporal_ends_its_run(fleet, temporal, verb):
    with ChatServer(steps(90, seconds=0.5)) as provider:
        worker = serve(fleet, provider)
        submitter = fleet.submit("--heartbeat", "8s", "--id", "a", "Go")
        wait_until(lambda: done_by(fleet, worker))
        assert temporal.command("workflow", verb, "--workflow-id", f"{fleet.queue}/a").returncode == 0
        result = results_of(submitter).results["a"]
    assert (result["stop_reason"], result["iterations"] > 0) == ("interrupted", True)


def test_the_built_in_agent_goes_on_with_another_machines_home(fleet):
    """The second worker has neither the first one's checkpoints nor its saved output."""

    def script(body):
        results = [message["content"] for message in body["messages"] if message["role"] == "tool"]
        turns = [
            calls(("shell", {"command": "seq 100000; touch one"})),
            calls(("shell", {"command": "touch began; until [ -e go ]; do sleep 0.1; done"})),
            calls(("grep", {"pattern": "^54321$", "path": "/tenuto-saved"})),
            calls(("write_file", {"path": "two", "content": "2"})),
        ]
        return turns[len(results)] if len(results) < len(turns) else results[2]

    with ChatServer(script) as provider:
        flags = [*provider.flags, "--permissions", "all"]
        first = fleet.worker(*flags)
        submitter = fleet.submit("--id", "a", "Go")
        wait_until((fleet.workspace / "began").exists)
        first.terminate()
        wait_until(lambda: "Handing" in first.log())
        (fleet.workspace / "go").touch()
        first.wait(60)
        fleet.worker(*flags)
        result = results_of(submitter).results["a"]
    assert "54321" in result["answer"]
    assert {"one", "two"} <= set(result["files_changed"])
    assert any("undo may miss changes" in event.get("text", "") for event in fleet.events("a"))
