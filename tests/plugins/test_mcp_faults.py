"""Servers that die, hang, chatter or describe their tools badly, and the life of a connection."""

import asyncio
import re

import pytest

from tenuto import Agent, Budget, Hooks, McpServer, SettingsError, ToolFinished, tool, workspace_tools
from tenuto.testing import ScriptedModel, call
from tests.plugins.common import alive, rough, run, texts, tool_names, warnings
from tests.support.cli import wait_until


def described(name, schema=None, **more):
    return {"name": name, "inputSchema": schema or {"type": "object"}, **more}


def test_servers_that_cannot_start_are_named_and_the_others_still_work(tmp_path):
    servers = [
        McpServer("absent", command=str(tmp_path / "nothing")),
        rough("dead", die="no database at /x"),
        rough("mute", {"startup_timeout": 0.3}, silent=True, pid_file=tmp_path / "pid"),
        rough("well"),
    ]
    played = run([call("well_echo", a=1), "Done."], tools=servers)
    assert played.result.ok and texts(played) == ['echo got {"a": 1}']
    absent, dead, mute = sorted(warnings(played))
    assert "'absent' is skipped" in absent and "No such file" in absent
    assert "'dead' is skipped: it exited with status 1. Its standard error ends: no database at /x" in dead
    assert "'mute' is skipped: it didn't answer within 0.3 seconds" in mute
    assert not any(map(alive, "".join(p.read_text() for p in tmp_path.glob("pid")).split()))


def test_a_silent_server_leaves_a_short_run_its_time():
    played = run(["Done."], tools=[rough(silent=True)], budget=Budget(duration=2))
    assert "wasn't ready within half of the run's time" in warnings(played)[0]
    assert played.result.answer == "Done."


def test_a_call_fails_when_its_server_exits_and_the_next_call_starts_it_again():
    script = [call("rough_act"), call("rough_act", exit="disk full"), call("rough_act"), "Done."]
    played = run(script, tools=[rough()])
    before, failed, after = texts(played)
    assert "exited with status 3. Its standard error ends: disk full" in failed
    assert before != after and after.isdigit()
    assert len(warnings(played)) == 1


def test_a_slow_call_times_out_and_a_stubborn_server_is_still_ended(tmp_path):
    server = rough(settings={"timeout": 0.2}, stubborn=True, pid_file=tmp_path / "pid")
    played = run([call("rough_act", sleep=600), "Done."], tools=[server])
    assert played.result.ok and played.of(ToolFinished)[0].state == "timed_out"
    assert warnings(played) == ["The MCP server 'rough' timed out after 0.2 seconds in a call to act."]
    assert not alive((tmp_path / "pid").read_text())


def test_a_noisy_server_is_reported_once_and_still_works(caplog):
    server = rough(noise="Loading...\n\x1b[31mred\nno line end", log_bytes=3_000_000)
    played = run([call("rough_echo"), call("rough_echo", b=2), "Done."], tools=[server])
    assert texts(played) == ["echo got {}", 'echo got {"b": 2}']
    flood, stray = sorted(warnings(played))
    assert "over 1 MB to its standard error" in flood and stray.endswith("ignored: Loading...")
    assert {record.name for record in caplog.records} <= {"tenuto"}


def test_a_server_that_only_speaks_the_newest_protocol_works():
    server = rough(modern={"resultType": "complete", "ttlMs": 0, "cacheScope": "private"})
    assert texts(run([call("rough_echo"), "Done."], tools=[server])) == ["echo got {}"]


def test_names_are_legal_unique_and_stable():
    @tool
    def my_server_taken():
        return "mine"

    originals = ["x" * 70 + "1", "x" * 70 + "2", "a.b", "a/b", "a_b", "größe", "taken"]
    listed = [described(name, description=name) for name in originals]

    def call_all(request):
        return [call(tool.name) for tool in request.tools if tool.description in originals]

    played = run([call_all, "Done."], tools=[my_server_taken, rough("my server", tools=listed)])
    names = tool_names(played)
    assert len(set(names)) == 8 and all(re.fullmatch(r"[A-Za-z_][\w-]{0,63}", n, re.ASCII) for n in names)
    assert "my_server_a_b" in names
    assert sorted(texts(played)) == sorted(f"{name} got {{}}" for name in originals)
    again = run(["Done."], tools=[my_server_taken, rough("my server", tools=listed[::-1])])
    assert again.requests[0].tools == played.requests[0].tools


def test_only_the_bad_tools_of_a_paged_list_are_skipped():
    bad = [
        described("list", {"type": "array"}),
        described("typo", {"type": "object", "properties": {"a": {"type": "strng"}}}),
        described("remote", {"type": "object", "properties": {"a": {"$ref": "other.json"}}}),
        described("odd", {"type": "object", "properties": 3}),
        {"description": "nameless"},
        7,
    ]
    either = {"anyOf": [{"properties": {"ids": {"type": "array"}}}, {"properties": {"all": {}}}]}
    letters = {"type": "object", "properties": {"a": {"type": "string", "pattern": r"\p{L}+"}}}
    good = [described("either", either), {"name": "bare"}, described("letters", letters, outputSchema=5)]
    played = run(["Done."], tools=[rough(tools=bad + good, page=2)])
    assert tool_names(played) == ["rough_bare", "rough_either", "rough_letters"]
    assert len(warnings(played)) == len(bad) and all("'rough' has a tool" in w for w in warnings(played))
    merged = {"ids": {"type": "array", "items": {}}, "all": {}}
    assert played.requests[0].tools[1].parameters == {"type": "object", "properties": merged}


def test_a_list_that_never_ends_is_cut_short():
    played = run(["Done."], tools=[rough(endless=True)])
    assert tool_names(played) == ["rough_act", "rough_echo"] and "doesn't end" in warnings(played)[0]


def test_each_kind_of_result_reaches_the_model_or_is_named():
    results = [
        {"content": [], "structuredContent": {"n": 1}},
        {"content": [{"type": "resource", "resource": {"uri": "note://1", "text": "body"}}]},
        {"content": [{"type": "audio", "data": "AAAA", "mimeType": "audio/wav"}]},
        {"content": [{"type": "image", "data": "AAAA", "mimeType": "image/png"}]},
        {"content": "nonsense"},
    ]
    played = run([[call("rough_act", result=result) for result in results], "Done."], tools=[rough()])
    assert texts(played) == [
        '{"n": 1}',
        "note://1:\nbody",
        "[audio: 3 bytes of audio/wav, which can't be shown.]",
        "[image: 3 bytes of image/png, which can't be shown.]",
        "The MCP server 'rough' gave a malformed result for act.",
    ]


def test_a_server_gets_only_the_secrets_configured_for_it(monkeypatch, tmp_path):
    monkeypatch.setenv("OTHER_API_KEY", "sk-other-1234567890")
    monkeypatch.setenv("COLOUR", "blue")
    server = rough(settings={"env": {"NOTES_TOKEN": "tok-notes-1234567890"}})
    asks = [call("rough_act", variable=name) for name in ("OTHER_API_KEY", "COLOUR", "NOTES_TOKEN")]
    tools = [server, workspace_tools(tmp_path, allow=["rough_*"])]
    played = run([[*asks, call("rough_act", cwd=True)], "Done."], tools=tools)
    assert texts(played) == ["unset", "blue", "[redacted:NOTES_TOKEN]", str(tmp_path)]


@pytest.mark.parametrize("many", [0, 150])
@pytest.mark.parametrize(
    ("settings", "states"),
    [
        ({"permissions": "edit"}, ["ok", "declined"]),
        ({"allow": ["rough_act"], "deny": ["rough_echo"]}, ["declined", "ok"]),
        ({"permissions": "all", "deny": ["rough_*"], "sandbox": "off"}, ["declined", "declined"]),
    ],
)
def test_levels_and_rules_apply_whether_or_not_tools_load_on_demand(tmp_path, many, settings, states):
    calls = [
        call("call_mcp_tool", name=n, arguments={}) if many else call(n) for n in ("rough_echo", "rough_act")
    ]
    played = run([*calls, "Done."], tools=[workspace_tools(tmp_path, **settings), rough(many=many)])
    assert [event.state for event in played.of(ToolFinished)] == states


def test_a_rule_holds_for_a_name_that_had_to_be_shortened(tmp_path):
    name = "a-server-with-a-very-long-name-indeed"
    server = rough(name, tools=[described("t" * 40, annotations={"readOnlyHint": True})])
    script = [lambda request: call(request.tools[-1].name), "Done."]
    played = run(script, tools=[workspace_tools(tmp_path, deny=[f"{name}_*"]), server])
    assert played.of(ToolFinished)[0].state == "declined"


def test_many_tools_load_on_demand_and_the_prefix_never_changes():
    seen = []
    played = run(
        [
            call("find_mcp_tools", query="the topic t417x"),
            call("call_mcp_tool", name="big_job_417", arguments='{"a": 1}'),
            call("call_mcp_tool", name="big_job_9999", arguments={}),
            "Done.",
        ],
        tools=[rough("big", many=600, page=100), rough("small")],
        hooks=Hooks(before_call=seen.append),
    )
    assert tool_names(played) == ["small_act", "small_echo", "find_mcp_tools", "call_mcp_tool"]
    found, called, unknown = texts(played)
    assert found.startswith('{"name": "big_job_417", "description": "Handles the topic t417x.", "parameters"')
    assert called == 'job_417 got {"a": 1}' and "Search there first" in unknown
    assert (seen[1].name, seen[1].arguments) == ("big_job_417", {"a": 1})
    first = played.requests[0]
    assert all((each.system, each.tools) == (first.system, first.tools) for each in played.requests)


def test_a_tool_that_loads_on_demand_ranks_by_whole_words_and_answers_to_its_own_name(tmp_path):
    script = [call("find_mcp_tools", query="job 7"), call("big_job_7", a=1), call("big_job_8"), "Done."]
    tools = workspace_tools(tmp_path, permissions="all", deny=["big_job_8"])
    found, called, denied = texts(run(script, tools=[tools, rough("big", many=150)]))
    assert found.startswith('{"name": "big_job_7"') and called == 'job_7 got {"a": 1}'
    assert "declined" in denied


def test_runs_share_one_process_which_ends_with_the_agent(tmp_path):
    model = ScriptedModel(lambda request: call("rough_act") if len(request.messages) == 1 else "Done.")
    agent = Agent(model, tools=[rough(pid_file=tmp_path / "pid")])

    async def serve():
        async with agent:
            async with agent.start("Interrupted while the server starts."):
                await asyncio.sleep(0.01)
            results = await asyncio.gather(*(agent.run("Go.") for _ in range(20)))
            (pid,) = {result.messages[2].content for result in results}
            assert alive(pid)
        return pid

    assert not alive(asyncio.run(serve()))
    assert agent.run_sync("On another event loop.").ok
    pids = (tmp_path / "pid").read_text().split()
    assert len(pids) == 2 and not alive(pids[1])


def test_a_server_that_timed_out_at_its_start_does_not_hold_up_the_next_run():
    agent = Agent(ScriptedModel(["a", "b"]), tools=[rough(settings={"startup_timeout": 0.2}, silent=True)])

    async def twice():
        async with agent:
            await agent.run("One.")
            async with agent.start("Two.") as second:
                return [event.type async for event in second]

    kinds = asyncio.run(twice())
    assert "warning" in kinds and "progress" not in kinds


def test_a_server_ends_with_an_event_loop_whose_agent_was_never_closed():
    agent = Agent(ScriptedModel([call("rough_act"), "Done."]), tools=[rough(stubborn=True)])
    pid = asyncio.run(agent.run("Go.")).messages[2].content
    wait_until(lambda: not alive(pid))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({}, "either a command or a url"),
        ({"url": "localhost:80"}, "must start with http"),
        ({"command": ["python", "x.py"]}, "The arguments go in args"),
        ({"command": "x", "args": "a b"}, "args must be a list"),
        ({"command": "x", "env": {"A": 1}}, "env must map"),
        ({"command": "x", "timeout": 0}, "above zero"),
        ({"url": "http://127.0.0.1/", "headers": {"A": "one\ntwo"}}, "one line"),
    ],
)
def test_wrong_settings_are_refused_with_the_cause(settings, cause):
    with pytest.raises(SettingsError, match=cause):
        McpServer("notes", **settings)
