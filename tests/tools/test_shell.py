import asyncio
import shutil
import tempfile
import tracemalloc

import pytest

from tenuto import Agent, workspace_tools
from tenuto.testing import ScriptedModel, call, reply
from tenuto.workspace.process import Process
from tenuto.workspace.sandbox.sandbox import why_unavailable
from tests.support.tool_calls import play, running_in


@pytest.fixture(params=["off", "on"])
def tools(request, tmp_path):
    if request.param == "on" and (reason := why_unavailable()):
        pytest.skip(reason)
    yield workspace_tools(tmp_path, permissions="all", sandbox=request.param)
    assert not running_in(tmp_path)


@pytest.fixture
def clock_starts_when_ready(tmp_path, monkeypatch):
    """A command's time limit only runs once it has made the file `ready`, however slow the machine is."""
    wait = Process.wait

    async def wait_once_ready(process, seconds):
        while not (tmp_path / "ready").exists():
            await asyncio.sleep(0.01)
        return await wait(process, seconds)

    monkeypatch.setattr(Process, "wait", wait_once_ready)


@pytest.fixture
def time_to_clean_up(monkeypatch):
    """KILL waits for a command that handles TERM."""
    monkeypatch.setattr("tenuto.workspace.orphans.GRACE", 60)


def shell(command, **more):
    return call("shell", command=command, **more)


def test_a_command_gives_its_output_and_status_and_has_no_input(tools, tmp_path):
    good, bad = play(tools, shell("cat; pwd"), shell(r"printf 'a\377\0b\n' >&2; exit 3")).calls
    assert (good.state, good.content) == ("ok", f"{tmp_path}\n")
    assert (bad.state, bad.content) == ("error", "a\ufffdb\n[The command exited with status 3]")


def test_a_command_gets_no_secrets(tools, monkeypatch):
    variables = {"MY_TOKEN": "s1", "DB": "postgres://u:s2@h/d", "PLAIN": "kept", "GIT_CONFIG_COUNT": "1"}
    for name, value in {**variables, "GIT_CONFIG_KEY_0": "a.b", "GIT_CONFIG_VALUE_0": "c"}.items():
        monkeypatch.setenv(name, value)
    [result] = play(tools, shell('git config -l >/dev/null && echo "$MY_TOKEN$DB$PLAIN"')).calls
    assert result.content == "kept\n"


def test_a_time_out_ends_the_whole_pipeline_and_keeps_the_output(tools, tmp_path, clock_starts_when_ready):
    endless = "trap '' TERM; while :; do echo tick; sleep 0.05; done | (head -1; touch ready; cat)"
    seen = []

    async def look(approval):
        seen.extend(running_in(tmp_path))
        return False

    outcome = play(tools, shell(endless, timeout=0.1), call("read_file", path="/"), approver=look)
    assert outcome.calls[0].state == "timed_out"
    assert outcome.calls[0].content.startswith("tick\n") and "after 0.1 seconds" in outcome.calls[0].content
    assert outcome.of_type("approval_answered") and not seen


def test_a_command_that_times_out_may_clean_up(tools, tmp_path, clock_starts_when_ready, time_to_clean_up):
    play(tools, shell("trap 'echo > cleaned; exit' TERM; touch ready; sleep 60 & wait"), tool_timeout=0.1)
    assert (tmp_path / "cleaned").exists()


def test_endless_output_is_bounded_in_memory_and_on_disk(tmp_path, monkeypatch):
    monkeypatch.setattr("tenuto.workspace.capture.SAVED_OUTPUT_BYTES", 2**20)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    tools = workspace_tools(tmp_path, permissions="all", sandbox="off")
    play(tools, shell("echo warm up"))
    tracemalloc.start()
    [result] = play(tools, shell("echo first; yes | head -c 60000000; echo last; exit 1")).calls
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 20 * 2**20
    assert result.content.startswith("first\ny\n") and "y\nlast\n" in result.content
    assert "Of 60,000,011 bytes, only the first 1 MB are saved" in result.content
    assert not list(tmp_path.glob("tenuto-output-*"))


def test_a_child_left_behind_does_not_hold_the_call_and_lives_until_the_run_ends(tools):
    lingering = "(until [ -e go ]; do sleep 0.02; done; touch alive; sleep 60) & echo started"
    daemon, bare = "setsid sleep 60 >/dev/null 2>&1 &", "env -i sleep 60 &"
    check = "touch go; until [ -e alive ]; do sleep 0.02; done"
    outcome = play(tools, shell(lingering), shell(daemon), shell(bare), shell(check))
    assert [c.state for c in outcome.calls] == ["ok"] * 4 and outcome.calls[0].content == "started\n"
    started, ended = (sorted(e.pid for e in outcome.of_type(f"process_{k}")) for k in ("started", "ended"))
    assert len(started) == 4 and started == ended


def test_a_background_job_is_waited_for_and_gives_only_new_output(tools):
    outcome = play(
        tools,
        shell("echo one; touch up; until [ -e go ]; do sleep 0.02; done; echo two; exit 4", background=True),
        shell("until [ -e up ]; do sleep 0.02; done"),
        call("wait", job=1, seconds=0.05),
        shell("touch go"),
        call("wait", job="1"),
        call("wait", job="7"),
    )
    assert outcome.calls[2].content == "one\n[Job 1 is still running]"
    assert outcome.calls[4].content == "two\n[Job 1 exited with status 4]"
    assert "no job 7" in outcome.calls[5].content


def test_a_background_job_can_be_stopped_or_given_a_time_limit(tools):
    jobs = [shell("sleep 60", background=True), shell("sleep 60", background=True, timeout=0.1)]
    outcome = play(tools, jobs, shell("kill %1"), call("wait", job="2"))
    assert outcome.calls[2].content == "[Job 1 was stopped]"
    assert "Job 2 timed out" in outcome.calls[3].content


def test_a_background_job_may_clean_up_when_the_run_ends(tools, tmp_path, time_to_clean_up):
    job = shell("trap 'echo > cleaned; exit' TERM; touch up; sleep 60 & wait", background=True)
    play(tools, job, shell("until [ -e up ]; do sleep 0.02; done"))
    assert (tmp_path / "cleaned").exists()


def test_an_interrupt_ends_commands_that_ignore_it(tools, tmp_path):
    stubborn = "trap '' TERM; touch {}; sleep 60"
    steps = [shell(stubborn.format("a"), background=True), shell(stubborn.format("b"))]

    async def main():
        async with Agent(ScriptedModel([reply("", *steps)]), tools=tools).start("Go.") as run:
            while not ((tmp_path / "a").exists() and (tmp_path / "b").exists()):
                await asyncio.sleep(0.01)
            run.interrupt()
            return await run.result()

    assert asyncio.run(main()).stop_reason == "interrupted"


@pytest.mark.parametrize("arguments", [{"command": " "}, {"command": "a\0"}, {"command": "x" * 200_000}, {}])
def test_an_unusable_command_is_an_error_result(tmp_path, arguments):
    outcome = play(workspace_tools(tmp_path, permissions="all", sandbox="off"), call("shell", **arguments))
    assert outcome.calls[0].state == "error" and "command" in outcome.calls[0].content
    assert not outcome.of_type("process_started")


def test_a_timeout_in_milliseconds_is_refused_and_other_shells_arguments_are_understood(tmp_path):
    (tmp_path / "a b").mkdir()
    tools = workspace_tools(tmp_path, permissions="all", sandbox="off")
    other = shell(["bash", "-c", "pwd"], workdir="a b", timeout_ms=120_000, description="Where am I?")
    refused, ran = play(tools, shell("true", timeout=120_000), other).calls
    assert refused.state == "error" and "in seconds" in refused.content
    assert ran.content == f"{tmp_path}/a b\n"
    [definition] = [tool.definition for tool in tools if tool.name == "shell"]
    assert definition.parameters["properties"]["timeout"]["maximum"] == 7200


def test_wait_returns_once_a_job_prints_a_pattern_or_ends(tools):
    server = shell(
        "echo starting; until [ -e go ]; do sleep 0.01; done; echo '[on] 80'; sleep 60", background=True
    )
    steps = [server, shell("touch go"), call("wait", job="1", pattern=r"\] \d+$"), shell("kill %1")]
    calls = play(tools, *steps, shell("echo '(('", background=True), call("wait", pattern="(((")).calls
    assert calls[2].content == "starting\n[on] 80\n[Job 1 is still running, and printed the pattern]"
    assert calls[5].content == "((\n[Job 2 exited with status 0, and did not print the pattern]"


def test_the_model_hears_of_a_job_that_failed_and_of_one_that_ended_with_its_run(tools):
    failing, server = shell("echo $$ > pid; exit 3", background=True), shell("sleep 60", background=True)
    ended = shell("until [ -s pid ] && ! kill -0 $(cat pid) 2>/dev/null; do sleep 0.01; done")
    model = ScriptedModel([reply("", failing, server), reply("", ended), "Done.", "Done.", "Hi.", "Hi."])
    agent = Agent(model, tools=tools)
    *_, result = (agent.run_sync(prompt, conversation="c") for prompt in "abc")
    failed, reminder, lost = (m.content for m in result.messages if "<runtime-notice>" in m.content)
    assert "Job 1 exited with status 3" in failed and "still running" in reminder
    assert "Job 2 was ended with the run" in lost and "Job 1" not in lost


def test_output_is_published_as_it_comes_and_an_interrupt_keeps_it(tools):
    async def main():
        model = ScriptedModel([reply("", shell("echo so far; sleep 60"))])
        async with Agent(model, tools=tools).start("Go.") as run:
            async for event in run:
                if event.type == "tool_progress" and event.text == "so far\n":
                    run.interrupt()
            return await run.result()

    result = asyncio.run(main())
    assert result.stop_reason == "interrupted" and "so far" in result.messages[-1].content


@pytest.mark.skipif(not shutil.which("pgrep"), reason="needs pgrep")
def test_a_search_of_the_processes_does_not_find_its_own_shell(tools, tmp_path):
    assert play(tools, shell(f"pgrep -fc {tmp_path}/x.js; true")).calls[0].content == "0\n"
