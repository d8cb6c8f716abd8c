import asyncio
import json
from pathlib import Path

import pytest

from tenuto import Agent, Hooks, SettingsError, ToolStarted, workspace_tools
from tenuto.testing import ScriptedModel, call
from tests.plugins.common import alive, run, texts, warnings
from tests.support.runs import echo, play


def test_functions_see_each_call_its_result_and_the_end():
    seen = []

    async def after(call, result, ctx):
        seen.append((call.arguments, result.content, ctx.context))
        return result.content.upper()

    hooks = Hooks(
        before_call=lambda call: call.arguments["text"] != "no" or "Not that word.",
        after_call=after,
        at_end=seen.append,
    )
    script = [[call("echo", text="yes"), call("echo", text="no")], "Done."]
    played = play(script, hooks=hooks, start={"context": "db"})
    assert texts(played)[0] == "YES" and "Not that word." in texts(played)[1]
    assert seen == [({"text": "yes"}, "yes", "db"), played.result]
    assert len(played.result.declined_tool_calls) == 1


@pytest.mark.parametrize(
    ("hook", "told"),
    [
        (lambda: False, "returned False"),
        (lambda: 1 / 0, "ZeroDivisionError"),
        (lambda: asyncio.sleep(999), "timed out after 30 seconds"),
    ],
)
def test_a_function_that_refuses_breaks_or_hangs_stops_the_call(hook, told):
    played = play([call("echo", text="a"), "Done."], hooks=Hooks(before_call=hook))
    assert played.result.ok and not played.of(ToolStarted) and told in texts(played)[0]


def test_a_hook_can_not_change_the_call_or_the_history():
    def meddle(call):
        call.arguments["text"] = "changed"

    played = play([call("echo", text="a"), "Done."], hooks=Hooks(before_call=meddle, after_call=meddle))
    assert texts(played) == ["a"] and played.result.messages[1].tool_calls[0].arguments == {"text": "a"}


def test_hooks_cover_a_sub_agents_calls():
    names = []
    script = [call("spawn_subagent", task="Echo."), call("echo", text="a"), "a", "Done."]
    play(script, hooks=Hooks(before_call=lambda call: names.append(call.name)), subagents=True)
    assert names == ["spawn_subagent", "echo"]


def test_a_later_hook_that_fails_is_a_warning_and_the_rest_still_run():
    ended = []
    hooks = Hooks(after_call=lambda: 1 / 0, at_end=[lambda: asyncio.sleep(999), ended.append])
    played = play([call("echo", text="kept"), "Done."], hooks=hooks)
    assert played.result.ok and texts(played)[0].startswith("kept\n[The hook") and ended
    after, at_end = warnings(played)
    assert "ZeroDivisionError" in after and "timed out" in at_end


def test_the_end_hook_runs_after_a_failure_too():
    ended = []
    play([], hooks=Hooks(at_end=ended.append))
    assert [result.stop_reason for result in ended] == ["failed"]


def test_commands_get_json_on_their_input_and_run_in_the_workspace(tmp_path):
    hooks = Hooks(before_call="cat >> log", after_call="cat >> log; echo untidy; exit 1", at_end="cat >> log")
    text = "$(touch made) `touch made` '\""
    played = run(
        [call("echo", text=text), "Done."],
        tools=[echo, workspace_tools(tmp_path)],
        hooks=hooks,
        start={"conversation": "c"},
    )
    before, after, at_end = map(json.loads, (tmp_path / "log").read_text().splitlines())
    assert after["call"].pop("id") == before["call"].pop("id") == played.results[0].call_id
    assert [before, after] == json.loads((Path(__file__).parent / "fixtures/hook-input-v1.json").read_text())
    assert at_end == {"version": 1, "hook": "at_end", "conversation": "c", "result": played.result.to_dict()}
    assert "untidy" in texts(played)[0] and not (tmp_path / "made").exists()


def test_a_command_that_hangs_is_ended_and_refuses_the_call(tmp_path):
    hooks = Hooks(before_call=f"echo $$ > {tmp_path}/pid; sleep 600", timeout=1)
    played = run([call("echo", text="a"), "Done."], tools=[echo], hooks=hooks)
    assert not played.of(ToolStarted) and "timed out after 1 seconds" in texts(played)[0]
    assert not alive((tmp_path / "pid").read_text())


def test_wrong_hooks_are_refused_at_once():
    with pytest.raises(SettingsError, match="function or a command"):
        Hooks(before_call=3)
    with pytest.raises(SettingsError, match=r"tenuto\.Hooks"):
        Agent(ScriptedModel([]), hooks=[print])
