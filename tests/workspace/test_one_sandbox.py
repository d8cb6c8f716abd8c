"""What the commands of one run, or of one session, share."""

import asyncio
import os
import re
import signal
import subprocess
import sys

import pytest

from tenuto import Agent
from tenuto.permissions.policy import Policy
from tenuto.testing import ScriptedModel, call, reply
from tenuto.tools.builtin.toolset import tools_for
from tenuto.workspace.local import open_workspace
from tenuto.workspace.sandbox.caches import all_caches, prune_caches
from tests.support.tool_calls import eventually, play, play_model, running_in
from tests.workspace.sandboxed import run, sandboxed, shell, tools_in

pytestmark = sandboxed


def test_a_server_is_killed_by_its_pid_and_killing_everything_leaves_the_sandbox_up(work):
    gone = "while kill -0 $(cat pid) 2>/dev/null; do sleep 0.01; done"
    calls = run(work, "sleep 60 & echo $! > pid", "kill $(cat pid)", gone, "kill -9 1 -1; true", "echo up")
    assert [c.state for c in calls] == ["ok"] * 5 and calls[-1].content == "up\n"


def test_the_file_tools_and_the_shell_have_the_same_tmp(work):
    name = f"/tmp/{os.urandom(8).hex()}"
    steps = [shell(f"echo one > {name}"), call("read_file", path=name)]
    steps += [call("write_file", path=f"{name}-2", content="two"), shell(f"cat {name}-2")]
    outcome = play(tools_in(work), *steps)
    assert "one" in outcome.calls[1].content and outcome.calls[3].content == "two"
    assert f"{name}-2" in outcome.calls[2].content and not outcome.result.files_changed
    assert not os.path.exists(name) and not os.path.exists(f"{name}-2")


@pytest.mark.parametrize("sandbox", ["on", "off"])
def test_saved_output_can_be_read_from_the_shell(work, sandbox):
    def model(request):
        if request.messages[-1].role != "tool":
            return reply("", shell("seq 30000"))
        if saved := re.search(r"/tenuto-saved/\S+txt", request.messages[-1].content):
            return reply("", shell(f"wc -l < {saved[0]}"))
        return reply("Done.")

    assert play_model(tools_in(work, sandbox=sandbox), ScriptedModel(model)).calls[1].content == "30000\n"


def test_a_journal_in_the_workspace_is_out_of_reach(work):
    outcome = play(tools_in(work), shell("cat j.db* | wc -c; rm j.db"), journal=work / "j.db")
    assert outcome.calls[0].content.count("0\n") == 1 and (work / "j.db").stat().st_size


@pytest.mark.parametrize("sandbox", ["on", "off"])
def test_kept_jobs_last_across_runs_and_end_with_the_block(work, sandbox):
    workspace = open_workspace(work, Policy("all"), sandbox=sandbox)
    start, look = shell("sleep 60", background=True), call("wait", job="1", seconds=0)
    agent = Agent(
        ScriptedModel([reply("", start), "Up.", reply("", look), "Yes."]), tools=tools_for(workspace)
    )

    async def main():
        async with agent, workspace.kept() as jobs:
            await agent.run("Start.", conversation="c")
            result = await agent.run("Is it up?", conversation="c")
            assert [job.name for job in jobs.running()] == ["1"] and running_in(work)
            return result

    assert asyncio.run(main()).messages[-2].content == "[Job 1 is still running]"
    assert not running_in(work)


@pytest.mark.slow
def test_the_sandbox_dies_with_tenuto_and_a_resume_repeats_nothing(work):
    program = (
        "from tenuto import *; from tenuto.testing import *;"
        "model = ScriptedModel([reply('', call('shell', command='setsid env -i sleep 60 & >up; wait'))]);"
        "Agent(model, tools=workspace_tools('.', permissions='all', sandbox='on'))"
        ".run_sync('Go.', conversation='c')"
    )
    with subprocess.Popen([sys.executable, "-c", program], cwd=work) as tenuto:
        eventually((work / "up").exists)
        tenuto.send_signal(signal.SIGKILL)
    eventually(lambda: not running_in(work))
    model = ScriptedModel(lambda request: "Done.")
    result = Agent(model, tools=tools_in(work, network=True)).resume_sync("c")
    assert result.ok and [call.state for call in result.stopped_tool_calls] == ["outcome_unknown"]
    assert "Network now: open" in model.requests[0].messages[-1].content


def test_caches_are_private_kept_between_runs_and_pruned(work):
    put = "for d in $UV_CACHE_DIR $npm_config_cache $XDG_CACHE_HOME; do mkdir -p $d && echo x > $d/f; done"
    assert run(work, put)[0].state == "ok"
    assert run(work, "cat $UV_CACHE_DIR/f")[0].content == "x\n"
    assert run(work.parent / "other", f"cat {all_caches()}/*/*/f")[0].state == "error"
    assert os.listdir(work.parent / "user") == [".ssh"] and not os.listdir(work)
    assert (prune_caches(0), prune_caches(dry_run=True), prune_caches(), prune_caches()) == (0, 6, 6, 0)


def test_commands_still_run_where_the_caches_cannot_be_kept(work, isolated_home):
    (isolated_home / "caches").write_text("a file")
    assert run(work, "mkdir -p $UV_CACHE_DIR")[0].state == "ok"


def test_an_agent_used_as_a_tool_shares_the_sandbox_and_leaves_it_running(work):
    tools = tools_in(work)
    helper = Agent(ScriptedModel([reply("", shell("echo child >> /tmp/log")), "Done."]), tools=tools)
    steps = [shell("echo parent > /tmp/log"), call("helper", task="Go."), shell("cat /tmp/log")]
    outcome = play([*tools, helper.as_tool("helper", "It helps.")], *steps)
    assert outcome.result.messages[-2].content == "parent\nchild\n"
