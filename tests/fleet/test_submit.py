"""`tenuto submit` and `tenuto.fleet.submit`, against real workers."""

import asyncio
import base64
import json
import re
import signal
import subprocess
import threading

import pytest

from tenuto import SettingsError
from tenuto.fleet import Job, submit
from tests.support import fleet_agent
from tests.support.chat_server import ChatServer, calls
from tests.support.cli import finish, tenuto, wait_until
from tests.support.fleet import PASSWORD, Fleet, free_port, results_of, sql
from tests.support.fleet_agent import bill, effects, steps

pytestmark = [pytest.mark.fleet, pytest.mark.timeout(240)]
KEY = "sk-fleet-0123456789abcdef"


def run(fleet, jobs, **options):
    return asyncio.run(asyncio.wait_for(submit(jobs, **fleet.where, **options), 180))


def echo(body):
    return f"Answer to {body['messages'][-1]['content']}"


def test_the_same_ids_again_run_nothing_twice(fleet):
    jobs = [{"id": "a", "prompt": "One"}, {"prompt": "Two"}, {"prompt": "Two"}]
    with ChatServer(echo) as provider:
        twins = [fleet.submit(jobs=jobs), fleet.submit(jobs=jobs)]
        fleet.worker(*provider.flags)
        first, second = map(results_of, twins)
        third = results_of(fleet.submit(jobs=[*jobs, {"id": "b", "prompt": "Three"}]))
        changed = finish(fleet.submit(jobs=[{"id": "c", "prompt": "Four"}, {"id": "a", "prompt": "Other"}]))
        assert len(provider.requests) == 4
    assert (first.returncode, first.results["a"]["answer"]) == (0, "Answer to One")
    assert first.results == second.results == {name: third.results[name] for name in first.results}
    assert "3 had been before" in third.stderr
    assert (changed.returncode, "'a' already names a job with another prompt" in changed.stderr) == (2, True)
    assert sql(fleet.url, "SELECT count(*) FROM tenuto.submissions") == [(4,)]


def test_temporal_sees_no_prompt_answer_error_or_key(fleet, temporal):
    def script(body):
        refusal = {"status": 400, "body": {"error": {"message": "Refused: walrus"}}}
        return refusal if "bad" in body["messages"][-1]["content"] else "The answer is walrus"

    with ChatServer(script) as provider:
        worker = fleet.worker(*provider.flags, env={"OPENAI_API_KEY": KEY})
        seen = []

        async def see(result):
            seen.append(result)

        good, bad = run(fleet, [Job("A walrus", id="good"), Job("A bad walrus", id="bad")], on_result=see)
        assert len(provider.requests) == 2, "a permanent failure is not retried"
    assert (good.ok, good.answer, good.usage.total_tokens > 0) == (True, "The answer is walrus", True)
    assert (bad.stop_reason, bad.error_kind, "walrus" in bad.error) == ("failed", "provider", True)
    assert sorted(seen, key=lambda result: result.conversation) == [bad, good]
    for name, reason in (("good", "completed"), ("bad", "failed")):
        which = ("--workflow-id", f"{fleet.queue}/{name}")
        temporal.command("workflow", "result", *which)
        history = temporal.command(
            "workflow", "show", *which, "-o", "json", "--no-json-shorthand-payloads"
        ).stdout
        payloads = {base64.b64decode(data).decode() for data in re.findall(r'"data": +"(.*)"', history)}
        assert payloads == {f'{{"conversation":"{name}","heartbeat":30.0}}', f'"{reason}"'}
        assert not re.search(f"walrus|{KEY}|{PASSWORD}", history)
    assert not re.search(f"{KEY}|{PASSWORD}", json.dumps(fleet.events("good")) + worker.log())


def test_a_run_has_another_attempt_after_an_outage(fleet):
    with ChatServer([{"status": 503}] * 5 + ["Back"]) as provider:
        fleet.worker(*provider.flags)
        (result,) = run(fleet, Job("Go", id="a"))
    assert result.answer == "Back"
    assert [e["error_kind"] for e in fleet.events("a") if e["type"] == "run_finished"] == ["outage", None]


def test_a_worker_keeps_to_its_concurrency(fleet):
    three, lock, now, most = threading.Barrier(3), threading.Lock(), set(), []

    def script(body):
        with lock:
            now.add(id(body))
            most.append(len(now))
        three.wait(60)
        threading.Event().wait(0.3)
        now.remove(id(body))
        return "Done"

    with ChatServer(script) as provider:
        fleet.worker(*provider.flags, "--concurrency", 3)
        assert all(result.ok for result in run(fleet, ["Go"] * 9))
    assert max(most) == 3


def test_a_job_gets_no_more_than_the_worker_has_and_a_missing_workspace_is_named(fleet):
    def script(body):
        last = body["messages"][-1]
        return "Done" if last["role"] == "tool" else calls(("write_file", {"path": "made", "content": "x"}))

    root = fleet.workspace
    for name in ("edit", "read", "wide", "secrets"):
        (root / name).mkdir()
    (root / "edit/tenuto.toml").write_text('check = "touch ran"')
    jobs = [
        Job("Go", workspace=root / "edit"),
        Job("Go", workspace=root / "read", settings={"permissions": "read"}),
        Job("Go", workspace=root / "secrets"),
        Job("Go", workspace=root / "wide", settings={"permissions": "all"}),
        Job("Go", workspace=root / "later", id="later"),
    ]
    with ChatServer(script) as provider:
        fleet.worker(*provider.flags, "--permissions", "edit", "--deny", "write_file(secrets/*)")
        edit, read, secret, wide, missing = run(fleet, jobs)
        assert [path.parent.name for path in root.glob("*/made")] == ["edit"]
        (root / "later").mkdir()
        assert run(fleet, jobs[-1])[0].files_changed == ["made"], "a job that never began can be sent again"
    assert (edit.files_changed, len(read.declined_tool_calls), len(secret.declined_tool_calls)) == (
        ["made"],
        1,
        1,
    )
    assert "permissions = all, which is beyond this worker's own permissions = edit" in wide.error
    assert f"{root / 'later'} is missing" in missing.error
    assert (wide.error_kind, missing.error_kind, missing.run_id) == ("settings", "settings", None)


def test_one_cap_holds_over_a_batch_and_is_well_used(fleet):
    jobs = [Job(f"Task {number} " + "word " * 400, id=f"job{number}") for number in range(45)]
    with ChatServer(steps(5)) as provider:
        for _ in range(2):
            fleet.worker(*fleet_agent.FLAGS, "--concurrency", 6, env={"PROVIDER": provider.url})
        results = run(fleet, jobs, max_batch_cost=0.5)
        assert 0.45 < bill(provider) <= 0.5
        assert sum(result.cost_usd or 0 for result in results) == pytest.approx(bill(provider))
        assert {result.stop_reason for result in results} == {"completed", "cost_capped"}
        assert sum(result.cost_usd for result in results if result.ok) > 0.4
        never_began = {result.conversation for result in results if result.run_id is None}
        assert never_began

        assert not any(r.ok for r in run(fleet, jobs, max_batch_cost=0.5) if r.conversation in never_began)
        assert bill(provider) <= 0.5
        never_began = {result.conversation for result in run(fleet, jobs) if result.run_id is None}
        assert all(r.ok for r in run(fleet, jobs, max_batch_cost=20) if r.conversation in never_began)
    assert len({(name, step) for name, step, _ in effects(fleet.workspace)}) == len(effects(fleet.workspace))


def test_the_cap_holds_when_each_reply_is_as_long_as_it_may_be(fleet):
    def script(body):
        most = body.get("max_tokens") or body["max_completion_tokens"]
        words = (f"{number:x} " for number in range(most))
        return {"text": "".join(words)[: max(most * 4 - 400, 1)], **calls(("effect", {"step": most}))}

    with ChatServer(script) as provider:
        fleet.worker(*fleet_agent.FLAGS, env={"PROVIDER": provider.url})
        results = run(fleet, ["Go"] * 8, max_batch_cost=1.5)
    assert {result.stop_reason for result in results} == {"cost_capped"}
    assert 1.0 < bill(provider) <= 1.5


def test_a_cap_refuses_a_model_with_no_price(fleet):
    with ChatServer(["Done"]) as provider:
        fleet.worker("--model", "openai-chat:unpriced", "--base-url", provider.url)
        done = results_of(fleet.submit("--max-batch-cost", "1", "Go"))
    assert (done.returncode, "no known price" in done.stderr, provider.requests) == (2, True, [])


def test_the_commands_work_on_a_fleets_journal(fleet):
    def command(*arguments):
        done = tenuto(*arguments, "--journal", fleet.url)
        assert done.returncode == 0, done.stderr
        assert PASSWORD not in done.stdout + done.stderr
        return done

    def script(body):
        return "Turned" if "Turn left" in str(body["messages"]) else steps(90, seconds=0.5)(body)

    with ChatServer(script) as provider:
        fleet.worker(*fleet_agent.FLAGS, env={"PROVIDER": provider.url})
        submitter = fleet.submit("--id", "a", "Walk")
        wait_until(lambda: effects(fleet.workspace))
        submitter.send_signal(signal.SIGINT)
        assert "The runs go on" in finish(submitter).stderr
        assert command("list", "--json").json["status"] == "live"
        command("steer", "a", "Turn left")
        assert results_of(fleet.submit("--id", "a", "Walk")).results["a"]["answer"] == "Turned"
    assert command("show", "a", "--json").json["messages"][0]["content"] == "Walk"
    assert command("stats", "--json").json["cost_usd"] == pytest.approx(bill(provider))
    for kind in ("jsonl", "atif", "html"):
        assert "Turn left" in command("export", "a", "--format", kind).stdout
    command("prune", "a", "--yes")
    assert sql(
        fleet.url, "SELECT (SELECT count(*) FROM tenuto.events), count(*) FROM tenuto.submissions"
    ) == [(0, 0)]


def test_a_capped_job_can_be_resumed_with_a_higher_cap(fleet):
    with ChatServer([calls(("list_files", {})), "Capped", "Done"]) as provider:
        fleet.worker(*provider.flags)
        (capped,) = run(fleet, Job("Go", id="a", settings={"max_iterations": 1}))
        same = tenuto("resume", "a", "--json", "--journal", fleet.url)
        raised = tenuto("resume", "a", "--json", "--journal", fleet.url, "--max-iterations", 5)
    assert capped.stop_reason == same.json["stop_reason"] == "iteration_limited"
    assert (raised.json["ok"], raised.json["answer"]) == (True, "Done")


def test_a_worker_with_another_journal_is_named(fleet, postgres, tmp_path):
    with ChatServer(["Done"]) as provider:
        fleet.worker(*provider.flags, "--journal", postgres.new_database())
        (result,) = run(fleet, "Go")
    assert (result.error_kind, "one --journal" in result.error) == ("settings", True)


def test_an_id_that_names_an_ordinary_conversation_is_refused(fleet, tmp_path):
    with ChatServer(["Done"]) as provider:
        done = tenuto(
            "run", *provider.flags, "--journal", fleet.url, "--conversation", "a", "Hi", cwd=tmp_path
        )
    assert done.stdout == "Done\n"
    with pytest.raises(SettingsError, match="already names a conversation"):
        run(fleet, Job("Hi", id="a"))


@pytest.mark.parametrize("command", [["submit", "Go"], ["worker", "--model", "openai-chat:test"]])
def test_an_unreachable_temporal_is_named(url, tmp_path, command):
    address = f"127.0.0.1:{free_port()}"
    base = {"TENUTO_BASE_URL": f"http://127.0.0.1:{free_port()}"}
    done = tenuto(*command, *Fleet(url, address, tmp_path).flags, cwd=tmp_path, env=base)
    assert (done.returncode, done.stderr.count("\n")) == (1, 1)
    assert f"Can't use Temporal at {address}: Connection refused" in done.stderr


def test_jobs_work_at_once_on_one_repository_each_on_its_own_branch(fleet):
    def script(body):
        name = body["messages"][1]["content"].split()[0]
        done = any(message["role"] == "tool" for message in body["messages"])
        return "Done" if done else calls(("write_file", {"path": "made", "content": name}))

    def git(command):
        return subprocess.check_output(f"git {command}", shell=True, cwd=fleet.workspace, text=True)

    git("init -q && git -c user.name=a -c user.email=a@b commit -q --allow-empty -m a")
    with ChatServer(script) as provider:
        for _ in range(2):
            fleet.worker(*provider.flags, "--permissions", "edit", "--check", "test -e made")
        results = run(fleet, [Job(name, id=name, settings={"worktree": True}) for name in "abcd"])
    assert [(each.verified, git(f"show {each.branch}:made")) for each in results] == [
        (True, n) for n in "abcd"
    ]
    assert git("status --short") == ""
