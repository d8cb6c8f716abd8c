"""Jobs that wait for a person or a provider, and a spend limit in PostgreSQL."""

import asyncio
from contextlib import aclosing
from pathlib import Path

import pytest

from tenuto import SpendLimit
from tenuto.fleet import waiting
from tenuto.journal.opening import open_journal
from tests.library import test_spend_limit as limits
from tests.support import fleet_agent
from tests.support.chat_server import ChatServer, calls
from tests.support.cli import finish, start, tenuto, wait_until
from tests.support.fleet import results_of, sql
from tests.support.fleet_agent import bill, steps

pytestmark = [pytest.mark.fleet, pytest.mark.timeout(240)]


def appender(body):
    if "Hello" in str(body["messages"]) or body["messages"][-1]["role"] == "tool":
        return "Done"
    return calls(("shell", {"command": "echo once >> effects"}))


def test_a_waiting_job_holds_no_worker_and_two_approvals_from_elsewhere_run_it_once(fleet, temporal):
    with ChatServer(appender) as provider:
        flags = [*provider.flags, "--concurrency", 1, "--sandbox", "off"]
        first = fleet.worker(*flags)
        jobs = [{"id": "a", "prompt": "Go", "park": True}, {"id": "b", "prompt": "Hello"}]
        done = results_of(fleet.submit("--max-batch-cost", 5, jobs=jobs))
        (pending,) = done.results["a"]["pending"]
        assert (done.returncode, done.results["b"]["ok"], pending["kind"]) == (4, True, "approval")
        assert "waiting" in temporal.command("workflow", "result", "-w", f"{fleet.queue}/a").stdout
        first.terminate()
        first.wait(60)

        assert tenuto("approve", "a", "other", "--journal", fleet.url).returncode == 2
        approvals = [start("approve", "a", pending["id"], "--json", "--journal", fleet.url) for _ in range(2)]
        wait_until(lambda: sql(fleet.url, "SELECT 1 FROM tenuto.submissions WHERE result IS NULL"))
        assert not (fleet.workspace / "effects").exists()
        fleet.worker(*flags)
        assert 0 in [finish(process).returncode for process in approvals]
        again = results_of(fleet.submit(jobs=jobs))
    assert (again.returncode, (fleet.workspace / "effects").read_text()) == (0, "once\n")
    assert sql(fleet.url, "SELECT spent FROM tenuto.accounts") == [(pytest.approx(bill(provider)),)]
    assert sql(fleet.url, "SELECT running, (SELECT count(*) FROM tenuto.holds) FROM tenuto.batches") == [
        (0, 0)
    ]


def test_a_job_that_waits_for_its_provider_goes_on_by_itself(fleet):
    limited = {"status": 429, "headers": {"retry-after": "4"}}
    with ChatServer([limited, "Back"]) as provider:
        fleet.worker(*provider.flags, "--park", "--max-wait", "1s")
        parked = results_of(fleet.submit("--id", "a", "Go")).results["a"]
        wait_until(lambda: fleet.events("a")[-1].get("answer") == "Back")
    (resumed,) = [event for event in fleet.events("a") if event["type"] == "run_resumed"]
    assert resumed["time"] >= parked["pending"][0]["until"]


def test_a_workers_daily_cap_holds_over_batches_and_workers(fleet):
    with ChatServer(steps(90)) as provider:
        for _ in range(2):
            fleet.worker(*provider.flags, "--max-daily-cost", "0.3")
        submitters = [fleet.submit("--max-batch-cost", 5, jobs=[f"Go {n}"] * 4) for n in range(2)]
        results = [result for each in submitters for result in results_of(each).results.values()]
    assert "cost_capped" in {result["stop_reason"] for result in results}
    assert 0.2 < bill(provider) <= 0.3


def test_slow_attempts_that_break_are_counted_too(fleet):
    """Each attempt sends ordinary heartbeats before it breaks."""
    with ChatServer(["Done"]) as provider:
        submitter = fleet.submit("--heartbeat", "4s", "--id", "a", "Go")
        assert "Submitted" in str(submitter.stderr.readline())
        sql(
            fleet.url,
            "CREATE FUNCTION tenuto.slow() RETURNS bool LANGUAGE sql AS 'SELECT pg_sleep(1.3); SELECT false';"
            "ALTER TABLE tenuto.events ADD CHECK (tenuto.slow())",
        )
        fleet.worker(*fleet_agent.FLAGS, env={"PROVIDER": provider.url})
        assert "gave up" in results_of(submitter, 200).results["a"]["error"]


def test_processes_share_a_spend_limit_and_a_crash_frees_its_hold(url):
    limits.check_processes_share_the_limit(url)
    sql(url, "UPDATE tenuto.charges SET time = time - interval '25 hours'")
    limits.check_a_crash_frees_its_hold(url)
    assert limits.agent_with(SpendLimit(0.6), url, latency=0).run_sync("Go").ok


def test_a_database_of_version_2_still_has_its_waiting_job(fleet):
    sql(fleet.url, (Path(__file__).parent / "fixtures/version-2.sql").read_text())
    fleet.worker("--agent", "tests.support.fleet_agent:make_careful", "--queue", "fixture")
    result = tenuto("approve", "a", "--json", "--journal", fleet.url).json
    assert (result["error"], result["answer"]) == (None, "Deployed.")


def test_a_waiting_job_that_is_stopped_is_no_longer_due(fleet):
    async def stop():
        async with aclosing(open_journal(fleet.url)) as store:
            return await waiting.stop(store, "a")

    with ChatServer([{"status": 429, "headers": {"retry-after": "900"}}]) as provider:
        fleet.worker(*provider.flags, "--park", "--max-wait", "1s")
        assert results_of(fleet.submit("--id", "a", "Go")).returncode == 4
        assert asyncio.run(stop())
        assert results_of(fleet.submit("--id", "a", "Go")).results["a"]["stop_reason"] == "interrupted"
    assert sql(fleet.url, "SELECT due FROM tenuto.submissions") == [(None,)]
