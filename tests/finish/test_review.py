import pytest

from tenuto import Budget, ModelError, Prices, Usage
from tenuto.core.events import ReviewFinished, ToolFinished
from tenuto.testing import ScriptedModel, call, reply
from tests.finish.driving import both_sandboxes, run, shell, verdict, write
from tests.support.chat_server import ChatServer, calls
from tests.support.cli import finish, start, wait_until
from tests.workspace.checkpoints.driving import state_of


def test_the_reviewer_sees_the_work_and_none_of_the_transcript(project):
    def steer(live, event):
        if isinstance(event, ToolFinished) and event.name == "todo":
            live.steer("Keep it short")

    reviewer = ScriptedModel([verdict(True)])
    todo = call("todo", items=[{"text": "private plan", "status": "done"}])
    script = [reply("private thought", todo), write("value.txt", "42\n"), "It is 42 now."]
    options = {"check": "echo all green", "review": True, "review_model": reviewer}
    ran = run(project, script, prompt="Make it 42", watch=steer, **options)
    (request,) = reviewer.requests
    shown = "\n".join(message.content for message in request.messages)
    assert all(
        part in shown for part in ("Make it 42", "Keep it short", "-0\n+42", "all green", "It is 42 now.")
    )
    assert "private" not in shown + request.system
    assert {tool.name for tool in request.tools} == {
        "read_file",
        "list_files",
        "grep",
        "shell",
        "wait",
        "verdict",
    }
    assert (ran.result.verified, ran.result.answer) == (True, "It is 42 now.")


def test_findings_go_back_and_there_is_no_review_until_the_check_passes(project):
    reviewer = ScriptedModel([verdict(False, "No newline."), verdict(True)])
    script = ["0", write("value.txt", "42"), "1", write("value.txt", "42\n"), "2"]
    ran = run(project, script, check="sh tests/test.sh", review=True, review_model=reviewer)
    assert (ran.result.verified, ran.result.answer, len(reviewer.requests)) == (True, "2", 2)
    assert "No newline." in ran.heard and "give_up" in ran.heard


@pytest.mark.slow
@pytest.mark.parametrize("turn", [verdict(False, "Wrong."), '[true, "It passes."]'])
def test_a_third_failed_review_ends_the_run_and_no_verdict_is_no_pass(project, turn):
    script = [step for number in "1234" for step in (write("value.txt", number), number)]
    ran = run(project, script, review=True, review_model=ScriptedModel(lambda _: turn))
    assert (ran.result.stop_reason, ran.result.answer, ran.result.verified) == ("check_failed", "3", False)
    assert [event.passed for event in ran.of(ReviewFinished)] == [False] * 3


@both_sandboxes
def test_nothing_that_the_reviewer_does_changes_the_result(project, sandbox):
    def remember(_):
        states.append(state_of(project))
        return shell("cat value.txt; echo 7 > value.txt; mkdir made; touch made/file; rm tests/test.sh")

    states, reviewer = [], ScriptedModel([remember, verdict(True)])
    ran = run(
        project, [write("value.txt", "42\n"), "Done"], review=True, review_model=reviewer, sandbox=sandbox
    )
    assert "42" in reviewer.requests[1].messages[-1].content
    assert [state_of(project)] == states
    assert (ran.result.verified, ran.result.files_changed) == (True, ["value.txt"])


@pytest.mark.slow
def test_the_review_counts_against_the_cap(project):
    prices = Prices(input=3, output=15)
    turn = reply("", call("list_files"), usage=Usage(input_tokens=2_000, output_tokens=500))
    reviewer = ScriptedModel(lambda request: "Out of money." if request.text_only else turn, prices=prices)
    options = {"review": True, "review_model": reviewer, "prices": prices, "stall": None}
    result = run(project, lambda _: "Done", budget=Budget(cost_usd=0.2), **options).result
    assert (result.stop_reason, result.verified) == ("cost_capped", False)
    assert 0.05 < result.cost_usd <= 0.2


def test_a_reviewer_that_cant_be_reached_fails_the_run_and_a_resume_asks_again(project):
    reviewer = ScriptedModel([ModelError("Bad key.", "settings"), verdict(True)])
    options = {"review": True, "review_model": reviewer, "attempts": 2}
    failed = run(project, [write("value.txt", "42\n"), "Done"], **options).result
    assert (failed.stop_reason, failed.attempts) == ("failed", 1) and "Bad key." in failed.error
    assert run(project, [], prompt=None, **options).result.verified


@pytest.mark.slow
def test_one_long_file_does_not_crowd_the_rest_out_of_the_diff(project):
    reviewer = ScriptedModel([verdict(True)])
    run(
        project,
        [shell("seq 200000 > a.lock; echo 42 > value.txt"), "Done"],
        review=True,
        review_model=reviewer,
    )
    shown = reviewer.requests[0].messages[0].content
    assert "+42\n" in shown and "characters left out" in shown and len(shown) < 130_000


@pytest.mark.slow
def test_what_a_reviewer_changed_before_a_crash_is_put_back_on_resume(project):
    work = calls(("write_file", {"path": "value.txt", "content": "42"}))
    spoil = calls(("shell", {"command": "echo 7 > value.txt"}))
    hang = calls(("shell", {"command": "touch ../hung; exec sleep 60"}))
    with ChatServer([work, "Done", spoil, hang]) as server:
        flags = ["--permissions", "all", "--sandbox", "off", "--review", "--conversation", "c"]
        process = start("run", "Go", *server.flags, *flags, cwd=project)
        wait_until((project.parent / "hung").exists)
        process.kill()
        finish(process)
    result = run(project, [verdict(True)], prompt=None, review=True, check="grep -q 42 value.txt").result
    assert (result.verified, (project / "value.txt").read_text()) == (True, "42")
