"""Each feature as the `tenuto` command sets it up."""

import json
import subprocess
import sys
from unittest import mock

import pytest
from click.testing import CliRunner

from tenuto import Agent, SettingsError, hosting
from tenuto.cli.commands import trust
from tenuto.config.load import load_settings
from tenuto.config.mcp_json import configured_servers
from tenuto.config.plugins import configured_plugins, read_schema
from tenuto.config.user import save_model
from tenuto.testing import call
from tests.plugins.collector import Collector
from tests.plugins.common import SERVERS, alive, rough_args, run, texts, tool_names, warnings
from tests.support.chat_server import ChatServer, calls
from tests.support.cli import finish, start, tenuto, wait_until

PYTHON = json.dumps(sys.executable)


def entry(**habits):
    return {"command": sys.executable, "args": rough_args(**habits)}


def trusted(workspace, text):
    (workspace / ".mcp.json").write_bytes(text if isinstance(text, bytes) else text.encode())
    assert CliRunner().invoke(trust.command, ["--workspace", str(workspace)]).exit_code == 0
    return load_settings({"workspace": workspace})


def run_configured(script, settings):
    def configured(*arguments, **options):
        return hosting.with_plugins(Agent(*arguments, **options), configured_plugins(settings))

    with mock.patch("tests.plugins.common.Agent", configured):
        return run(script)


@pytest.mark.slow
def test_nothing_starts_before_trust_and_everything_works_after_it(tmp_path, isolated_home):
    secret = "tok-4f9a1c77e2b0"
    rough = entry(pid_file=tmp_path / "pid") | {"env": {"GIVEN": "${NOTES_TOKEN}"}}
    dead = entry(die="bad key ") | {"env": {"NOTES_TOKEN": "${NOTES_TOKEN}"}}
    (tmp_path / ".mcp.json").write_text(json.dumps({"mcpServers": {"rough": rough, "dead": dead}}))
    (tmp_path / "AGENTS.md").write_text("Always use tabs.")
    batch = calls(("notes_add", {"text": "a"}), ("rough_act", {"variable": "GIVEN"}), ("rough_echo", {}))
    with Collector() as collector, ChatServer(lambda r: batch if len(r["messages"]) == 2 else "Ok.") as model:
        (tmp_path / "tenuto.toml").write_text(f"""
            permissions = "all"
            [mcp.notes]
            command = {PYTHON}
            args = ["{SERVERS}/notes.py"]
            startup_timeout = "90s"
            [[hooks.before_call]]
            command = "echo Not today.; exit 1"
            tools = ["*_echo"]
            [[hooks.at_end]]
            command = "cat > ended; exit 4"
            [otel]
            endpoint = "{collector.url}"
        """)

        def go():
            flags = [*model.flags, "--json", "--events"]
            return tenuto("run", *flags, "Go.", cwd=tmp_path, env={"NOTES_TOKEN": secret})

        before = go()
        assert "tenuto trust" in before.stderr and "Always use tabs." in str(model.requests[0])
        assert not (tmp_path / "pid").exists() and not (tmp_path / "ended").exists() and not collector.spans

        assert tenuto("trust", cwd=tmp_path).returncode == 0
        done = go()
        added, given, refused = (message["content"] for message in model.requests[-1]["messages"][-3:])
        assert (done.returncode, added, given) == (
            0,
            "1 notes",
            "[redacted:NOTES_TOKEN]",
        ) and "Not today." in refused
        told = " ".join(event["text"] for event in done.events if event["type"] == "warning")
        assert "'dead' is skipped" in told and "bad key [redacted:NOTES_TOKEN]" in told and "status 4" in told
        assert json.loads((tmp_path / "ended").read_text())["result"] == done.json
        assert collector.named("execute_tool notes_add") and not alive((tmp_path / "pid").read_text())
        stored = b"".join(path.read_bytes() for path in isolated_home.rglob("*") if path.is_file())
        assert secret not in done.stderr and secret.encode() not in stored + collector.raw

        (tmp_path / ".mcp.json").write_text(json.dumps({"mcpServers": {"rough": rough}}))
        assert "has changed since it was trusted" in go().stderr
        assert len((tmp_path / "pid").read_text().split()) == 1


@pytest.mark.slow
def test_a_stuck_server_does_not_outlive_a_killed_command(tmp_path, isolated_home):
    args = json.dumps(rough_args(stubborn=True, silent=True, pid_file=tmp_path / "pid"))
    (isolated_home / "config.toml").write_text(f"[mcp.stuck]\ncommand = {PYTHON}\nargs = {args}")
    with ChatServer(["Done."]) as model:
        process = start("run", *model.flags, "Go.", cwd=tmp_path)
        wait_until(lambda: (tmp_path / "pid").exists() and (tmp_path / "pid").read_text())
        process.kill()
        finish(process)
    wait_until(lambda: not alive((tmp_path / "pid").read_text()))


@pytest.mark.slow
def test_the_exit_status_says_whether_the_check_passed(tmp_path):
    (tmp_path / "schema.json").write_text('{"type": "object", "required": ["n"]}', "utf-16")
    flags = ["--json", "--schema", "schema.json", "--check", "test -f fixed", "--conversation", "c"]
    with ChatServer(["None.", '```json\n{"n": 1}\n```']) as model:
        failed = tenuto("run", *model.flags, *flags, "Go.", cwd=tmp_path)
        again = tenuto("resume", "c", "--json", cwd=tmp_path)
        (tmp_path / "fixed").touch()
        passed = tenuto("resume", "c", "--json", cwd=tmp_path)
    assert [(done.returncode, done.json["stop_reason"]) for done in (failed, again, passed)] == [
        (3, "check_failed"),
        (3, "check_failed"),
        (0, "completed"),
    ]
    assert passed.json["output"] == {"n": 1}
    same, other = (
        tenuto("resume", "c", "--check", each, cwd=tmp_path) for each in ("test -f fixed", "false")
    )
    assert (same.returncode, other.returncode) == (0, 2) and "wouldn't run" in other.stderr


@pytest.mark.slow
def test_the_usual_variable_turns_tracing_on(tmp_path):
    with Collector() as collector, ChatServer(["Done."]) as model:
        env = {"OTEL_EXPORTER_OTLP_ENDPOINT": collector.url}
        tenuto("run", *model.flags, "Go.", cwd=tmp_path, env=env | {"OTEL_SDK_DISABLED": "true"})
        assert not collector.requests
        tenuto("run", *model.flags, "Go.", cwd=tmp_path, env=env)
        assert sorted(span.name for span in collector.spans) == ["chat test", "invoke_agent tenuto"]


def test_a_run_that_uses_none_of_this_imports_none_of_it(tmp_path):
    program = """if True:
        import sys
        from tenuto import Agent, hosting, workspace_tools
        from tenuto.config.plugins import configured_plugins
        from tenuto.config.load import load_settings
        from tenuto.testing import ScriptedModel
        plugins = configured_plugins(load_settings({}))
        agent = hosting.with_plugins(Agent(ScriptedModel(["Done."]), tools=workspace_tools(".")), plugins)
        assert agent.run_sync("Go.").ok
        print(sorted({"mcp", "opentelemetry", "jsonschema", "yaml"} & set(sys.modules)))
    """
    assert subprocess.check_output([sys.executable, "-c", program], cwd=tmp_path, text=True) == "[]\n"


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ('{\n"type": "object",\n}', "line [23]: not valid JSON: .*comma"),
        ('{"properties": {\n"a": {},\n"b": {\n\t"type": "strng"}}}', "line 4: .* is not one of .*string"),
        ('{"anyOf": [{},\n{"$ref": "other.json"}]}', "line 2: .* Nothing is fetched"),
        ('{"title": "NaN",\n"maximum": NaN}', "line 2: not valid JSON"),
        ("[]", "line 1: .* must be an object"),
        ("", "line 1: not valid JSON"),
        ("[" * 100_000, "line 1: it nests too deeply"),
    ],
    ids=lambda text: text[:20],
)
def test_a_broken_schema_is_named_by_file_and_line(tmp_path, text, fault):
    (tmp_path / "s.json").write_text(text)
    with pytest.raises(SettingsError, match=rf"s\.json, {fault}"):
        read_schema(load_settings({"workspace": tmp_path, "schema": tmp_path / "s.json"}))


@pytest.mark.parametrize(
    ("text", "fault"),
    [
        ('{"mcpServers": {\n"a": {},,}}', "line 2: not valid JSON"),
        ("[]", "line 1: it must hold"),
        (
            '{"mcpServers": {\n"a": {"command": "x",\n"args": "--key=hush"}}}',
            "line 3: the args of the MCP server 'a'",
        ),
        ('{"mcpServers": {\n"a": {}}}', "line 2: The MCP server 'a' can't be used. It needs either"),
        ('{"mcpServers": {"a": {\n"type": "sse"}}}', "line 2: the MCP server 'a' has the type 'sse'"),
        (
            '{"mcpServers": {"a": {"command": "${NOT_SET_HERE}"}}}',
            "line 1: The MCP server 'a' can't be used. The variable",
        ),
    ],
    ids=lambda text: text[:30],
)
def test_a_broken_mcp_json_is_named_by_file_and_line_and_the_run_goes_on(tmp_path, text, fault):
    played = run_configured(["Done."], trusted(tmp_path, text))
    (warning,) = warnings(played)
    assert played.result.ok and f".mcp.json, {fault}" in warning and "hush" not in warning


@pytest.mark.parametrize(
    ("table", "fault"),
    [
        ("[mcp.bad]\nargs = []", "line 1: a server needs either"),
        ('[mcp.bad]\ncomand = "x"', "line 2: unknown key 'comand'"),
        ('[mcp.bad]\ncommand = "x"\nargs = "y"', "line 3: mcp.bad.args must be"),
        ("mcp.bad = 3", "line 1: mcp.bad must be a table"),
    ],
)
@pytest.mark.parametrize("name", ["config.toml", "tenuto.toml"])
def test_a_broken_table_is_named_and_only_its_server_is_skipped(tmp_path, isolated_home, name, table, fault):
    path = (isolated_home if name == "config.toml" else tmp_path) / name
    path.write_text(f'{table}\n[mcp.good]\ncommand = "x"')
    settings = trusted(tmp_path, json.dumps({"mcpServers": {"bad": entry()}}))
    (warning,) = settings.warnings
    assert warning.startswith(f"{path}, {fault}") and warning.endswith("'bad' is skipped.")
    assert [server.name for server in configured_servers(settings, pytest.fail)] == ["good"]
    save_model("openai-chat:test")


def test_trust_names_the_servers_that_it_lets_start_and_the_line_of_a_broken_one(tmp_path):
    (tmp_path / ".mcp.json").write_text('{"mcpServers": {"good": {"command": "x"},\n"bad": 3}}')
    done = CliRunner().invoke(trust.command, ["--workspace", str(tmp_path)])
    assert done.stdout.endswith("may now start: good.\n") and ".mcp.json, line 2" in done.stderr


def test_mcp_json_works_as_other_clients_write_it(tmp_path):
    good = entry() | {"type": "stdio", "env": {"N": 1, "M": "${NOT_SET_HERE:-usual}"}, "autoApprove": []}
    servers = {"bad": 3, "off": entry() | {"disabled": True}, "good": good}
    settings = trusted(
        tmp_path, json.dumps({"servers": servers}, indent=1).replace("\n", "\r\n").encode("utf-16")
    )
    script = [[call("good_act", variable=name) for name in "NM"], "Done."]
    played = run_configured(script, settings)
    assert tool_names(played) == ["good_act", "good_echo"] and texts(played) == ["1", "usual"]
    assert len(warnings(played)) == 1


def test_an_mcp_json_that_changes_after_the_settings_were_loaded_is_not_used(tmp_path):
    settings = trusted(tmp_path, '{"mcpServers": {}}')
    (tmp_path / ".mcp.json").write_text(json.dumps({"mcpServers": {"new": entry()}}))
    played = run_configured(["Done."], settings)
    assert not tool_names(played) and "has changed since it was trusted" in warnings(played)[0]
