import asyncio
import uuid
from dataclasses import dataclass

import pytest

from tenuto import Agent, Budget, Notice, SettingsError, ToolContext, workspace_tools
from tenuto.core.events import CheckFinished
from tenuto.testing import ScriptedModel, call
from tests.finish import driving
from tests.plugins.common import alive, run, warnings
from tests.support.runs import play
from tests.workspace.sandboxed import sandboxed


def notices(played):
    return [message.content for message in played.result.messages if isinstance(message, Notice)]


def test_a_failure_goes_back_with_its_output_until_the_check_passes(tmp_path):
    played = run(
        ["Done.", call("write_file", path="answer.txt", content="42"), "Really done."],
        tools=workspace_tools(tmp_path, permissions="edit"),
        check="cat answer.txt",
    )
    assert (played.result.stop_reason, played.result.answer) == ("completed", "Really done.")
    (notice,) = notices(played)
    assert "status 1" in notice and "No such file" in notice


@pytest.mark.parametrize("conversation", [None, "with-checkpoints"])
def test_three_answers_with_nothing_changed_end_the_run(tmp_path, conversation):
    script = ["1", "2", call("write_file", path="a", content="b"), "3", call("read_file", path="a"), "4", "5"]
    tools = workspace_tools(tmp_path, permissions="edit")
    result = run(script, tools=tools, check="false", start={"conversation": conversation}).result
    assert (result.stop_reason, result.answer, result.partial) == ("check_failed", "5", True)


def test_the_closing_answer_of_a_capped_run_is_not_a_pass():
    result = play(["1", "2"], check=lambda: False, budget=Budget(iterations=1)).result
    assert result.stop_reason == "iteration_limited"


def test_a_command_gets_the_answer_as_input_and_its_output_is_bounded():
    played = run(["bad", "good $(false)"], check="grep -qF 'good $(false)' || { seq 300000; exit 2; }")
    assert played.result.ok
    (notice,) = notices(played)
    assert len(notice) < 32_000 and "\n1\n2\n" in notice and "300000" in notice


def test_a_command_that_hangs_fails_and_is_ended_with_its_children(tmp_path):
    check = f"grep -q two || {{ sleep 600 & echo $! > {tmp_path}/pid; wait; }}"
    played = run(["one", "two", "two", "two"], check=check, tool_timeout=1)
    assert "timed out after 1 seconds" in notices(played)[0] and "--tool-timeout" in warnings(played)[0]
    assert not alive((tmp_path / "pid").read_text())


def test_an_interrupt_ends_a_check_and_a_resume_runs_it_again(tmp_path):
    pid = tmp_path / "pid"
    check = f"test -s {pid} && exit 1; echo $$ > {pid}; sleep 600"
    agent = Agent(ScriptedModel(lambda _: "Done."), check=check)

    async def interrupted():
        async with agent, agent.start("Go.", conversation="c") as live:
            while not (pid.exists() and pid.read_text()):
                await asyncio.sleep(0.01)
            live.interrupt()
            return await live.result()

    assert asyncio.run(interrupted()).stop_reason == "interrupted"
    assert not alive(pid.read_text())
    assert agent.resume_sync("c").stop_reason == "check_failed"


def test_the_duration_budget_cuts_a_check_short():
    played = play(["Done.", "Closing."], check=lambda: asyncio.sleep(150), budget=Budget(duration=100))
    assert played.result.stop_reason == "duration_capped" and played.seconds <= 100


def asserting(answer):
    assert answer == "right", "say right"


async def with_context(run: ToolContext[str], answer):
    return answer == run.context or "say right"


@pytest.mark.parametrize(
    ("check", "told"),
    [
        (asserting, "AssertionError: say right"),
        (with_context, "say right"),
        (lambda answer: answer == "right", "It returned False."),
        (lambda answer: True if answer == "right" else 0, "It returned 0."),
        (lambda answer: answer == "right" or asyncio.sleep(999), "timed out after 180 seconds"),
    ],
)
def test_a_function_can_refuse_in_several_ways(check, told):
    played = play(["wrong", "right"], check=check, start={"context": "right"})
    assert played.result.answer == "right" and told in notices(played)[0]


@pytest.mark.parametrize("check", ["", " ", ["pytest"], 3])
def test_a_check_that_could_not_fail_is_refused(check):
    with pytest.raises(SettingsError, match="command or a function"):
        Agent(ScriptedModel([]), check=check)


def test_each_check_is_an_event_and_only_a_pass_on_the_final_state_is_verified(tmp_path):
    script = ["1", call("write_file", path="a", content="found"), "2"]
    ran = driving.run(tmp_path, script, check="cat a")
    assert [(c.passed, c.status, c.command) for c in ran.of(CheckFinished)] == [
        (False, 1, "cat a"),
        (True, 0, "cat a"),
    ]
    assert ran.of(CheckFinished)[1].output == "found" and "give_up" in ran.heard
    assert ran.result.verified and not driving.run(tmp_path, ["3"]).result.verified


def test_what_the_check_itself_writes_is_no_progress(tmp_path):
    result = driving.run(tmp_path, list("12345"), check="echo ran >> log; false").result
    assert (result.stop_reason, result.answer) == ("check_failed", "3")


def test_a_check_has_its_own_time_limit():
    assert play(["Done."], check=lambda: asyncio.sleep(500), check_timeout=600).result.verified


@dataclass
class Ticket:
    priority: int


def by_type(ticket: Ticket):
    return ticket.priority == 2


@pytest.mark.parametrize(
    "check", [by_type, lambda answer, output: output == Ticket(2), lambda output: "2" in output]
)
def test_a_function_can_get_the_parsed_answer(check):
    result = play(['{"priority": 1}', '{"priority": 2}'], output_type=Ticket, check=check).result
    assert (result.output, result.verified) == (Ticket(2), True)


@sandboxed
@pytest.mark.slow
@pytest.mark.parametrize(
    ("check_in", "passes", "warns"), [("sandbox", True, 0), ("host", False, 0), (None, False, 1)]
)
def test_in_the_sandbox_a_check_shares_the_runs_servers(tmp_path, check_in, passes, warns):
    """The server listens on a socket in the sandbox's own /tmp."""
    name = f"/tmp/{uuid.uuid4().hex}"
    listen = f"import socket; s = socket.socket(1); s.bind('{name}'); s.listen(); print('up'); s.accept()"
    check = f"python3 -c \"import socket; socket.socket(1).connect('{name}')\""
    start = [driving.shell(f'python3 -c "{listen}"', background=True), call("wait", job="1", pattern="up")]
    ran = driving.run(tmp_path, [*start, *"1234"], sandbox="on", check=check, check_in=check_in)
    assert (ran.result.verified, ran.warnings.count("--check-in sandbox")) == (passes, warns)


def test_a_job_that_spoils_a_file_once_the_check_has_read_it_gets_no_pass(project):
    job = "until [ -e ../read ]; do sleep 0.01; done; echo 0 > value.txt; touch ../spoilt; sleep 60"
    check = "sh tests/test.sh && touch ../read && until [ -e ../spoilt ]; do sleep 0.01; done"
    script = [driving.write("value.txt", "42\n"), driving.shell(job, background=True), *"12345"]
    assert driving.run(project, script, check=check).result.stop_reason == "check_failed"


@pytest.mark.slow
def test_a_check_that_always_writes_passes_once_the_jobs_are_ended(project):
    ran = driving.run(project, [driving.shell("sleep 60", background=True), *"12"], check="echo x >> log")
    assert ran.result.verified and "jobs were ended" in ran.warnings
