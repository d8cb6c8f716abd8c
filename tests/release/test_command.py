"""What the command of release 0.1.0 read, printed and exited with, by real runs."""

import json
import shutil
import signal
import threading

import pytest

from tests.release import stored
from tests.release.stored import digest, files_in, indexed
from tests.release.surface import losses, snapshot
from tests.support.chat_server import ChatServer, calls
from tests.support.cli import tenuto as from_a_cold_start

pytestmark = pytest.mark.usefixtures("workspace")
OUTPUTS = snapshot("outputs")
LOOK = calls(("list_files", {}))
USAGE = ("input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens", "reasoning_tokens")
DEFAULTS = {
    **dict.fromkeys(("context_window", "reasoning", "fallback_model", "max_cost", "max_total_tokens")),
    **dict.fromkeys(("max_duration", "timeout", "check", "schema", "subagent_model", "summary_model")),
    **{name: [] for name in ("allow", "deny", "sandbox_writable", "stall_exempt")},
    "version": 1,
    "stream": True,
    "max_iterations": 100,
    "tool_timeout": 180,
    "permissions": "read",
    "sandbox": "auto",
    "network": False,
    "max_subagents": 32,
    "mask": True,
    "stall_strict": False,
    "summarise_at": 0.8,
    "trim_at": 0.95,
}
UNFLAGGED = {
    "subagent_model": "openai-chat:sub",
    "summary_model": "openai-chat:brief",
    "max_subagents": 3,
    "mask": False,
    "summarise_at": 0.5,
    "trim_at": 0.75,
    "stall_strict": True,
    "stall_exempt": ["next"],
}
FLAGGED = {
    "model": "openai-chat:test",
    "context_window": 30000,
    "reasoning": "low",
    "stream": False,
    "fallback_model": "openai-chat:spare",
    "max_iterations": 9,
    "max_cost": 2.5,
    "check": "true",
    "max_total_tokens": 900000,
    "max_duration": "1h30m",
    "timeout": "10m",
    "tool_timeout": "90s",
    "permissions": "edit",
    "allow": ["shell(make *)"],
    "deny": ["shell(rm *)"],
    "sandbox": "off",
    "network": True,
}
SECONDS = {"max_duration": 5400, "timeout": 600, "tool_timeout": 90}


@pytest.fixture
def old_home(isolated_home, workspace):
    if not shutil.which("git"):
        pytest.skip("checkpoints need git")
    stored.unpack(isolated_home, workspace)


def assert_holds(actual, expected):
    assert losses(indexed(expected), indexed(actual)) == []


def settings_of(done):
    assert done.returncode == 0, done.stderr
    return next(each for each in done.events if each["type"] == "run_started")["metadata"]["settings"]


def as_flags(settings):
    for name, value in settings.items():
        flag = name.replace("_", "-")
        if isinstance(value, bool):
            yield f"--{flag}" if value else f"--no-{flag}"
        else:
            yield f"--{flag}={value[0] if isinstance(value, list) else value}"


def as_variables(settings):
    plain = {name: value[0] if isinstance(value, list) else value for name, value in settings.items()}
    return {
        f"TENUTO_{name.upper()}": value if isinstance(value, str) else json.dumps(value)
        for name, value in plain.items()
    }


def as_toml(settings):
    return "".join(f"{name} = {json.dumps(value)}\n" for name, value in settings.items())


@pytest.mark.parametrize("line", OUTPUTS)
def test_the_releases_journal_is_reported_as_the_release_reported_it(tenuto, old_home, workspace, line):
    assert losses(OUTPUTS[line], stored.read(tenuto, line, workspace)) == []


def test_the_releases_crashed_and_finished_runs_are_undone(tenuto, old_home, workspace):
    assert (tenuto("undo", "crashed", "--yes").returncode, files_in(workspace)) == (0, stored.FINISHED)
    assert tenuto("undo", "finished", "--to", 1, "-y").returncode == 0
    assert files_in(workspace) == {"a.txt": "new\n"}
    assert (tenuto("undo", "finished", "--yes").returncode, files_in(workspace)) == (0, stored.BEFORE)


def test_an_undo_that_meets_a_conflict_exits_with_3(tenuto, old_home, workspace):
    (workspace / "a.txt").write_text("mine\n")
    assert tenuto("undo", "finished", "--yes").returncode == 3
    assert (files_in(workspace)["a.txt"], (workspace / "b.txt").exists()) == ("mine\n", False)


def test_the_releases_crashed_run_resumes_with_its_settings_and_repeats_no_call(tenuto, old_home, workspace):
    with ChatServer(["Recovered"]) as server:
        done = tenuto("resume", "crashed", "--base-url", server.url, "--json", "--events")
    assert done.returncode == 0, done.stderr
    assert_holds(done.json, {"answer": "Recovered", "iterations": 3, "files_changed": ["c.txt", "d.txt"]})
    assert_holds(done.json["stopped_tool_calls"], [{"name": "shell", "state": "outcome_unknown"}])
    events = {each["type"]: each for each in done.events}
    assert "tool_started" not in events
    assert_holds(events["run_resumed"]["metadata"]["settings"], {"max_iterations": 7, "permissions": "all"})
    assert (tenuto("undo", "crashed", "--yes").returncode, files_in(workspace)) == (0, stored.FINISHED)


def test_the_releases_conversations_are_pruned(tenuto, old_home):
    assert tenuto("prune", "finished", "--yes").returncode == 0
    assert tenuto("list", "--json").json["id"] == "crashed"


def test_a_completed_run_prints_every_field_and_keeps_the_default_settings(tenuto):
    refused = calls(("write_file", {"path": "a.txt", "content": "a"}))
    with ChatServer([refused, "Done"]) as server:
        done = tenuto("run", "Go", "--conversation", "c", "--json", "--events", *server.flags)
    assert_holds(settings_of(done), DEFAULTS)
    expected = {"ok": True, "answer": "Done", "stop_reason": "completed", "partial": False, "error": None}
    expected |= {"conversation": "c", "iterations": 2, "cost_usd": None, "cost_complete": False}
    expected |= {"limits_hit": [], "stopped_tool_calls": [], "files_changed": [], "output": None}
    expected["declined_tool_calls"] = [{"name": "write_file", "state": "declined"}]
    expected["usage"] = dict.fromkeys(USAGE, 0) | {
        "input_tokens": sum(each["prompt_tokens"] for each in server.billed),
        "output_tokens": sum(each["completion_tokens"] for each in server.billed),
    }
    assert_holds(done.json, expected)
    assert isinstance(done.json["run_id"], str) and isinstance(done.json["declined_tool_calls"][0]["id"], str)


@pytest.mark.parametrize("source", ["config", "variables", "flags"])
def test_every_setting_is_read_and_means_the_same(tenuto, isolated_home, tmp_path, source):
    (schema := tmp_path / "schema.json").write_text('{"type": "object"}')
    with ChatServer(['{"a": 1}']) as server:
        kept = FLAGGED | {"base_url": server.url, "schema": str(schema)}
        if source != "flags":
            kept |= UNFLAGGED | {"sandbox_writable": [str(tmp_path)]}
        given = kept | {"journal": str(tmp_path / "other.db"), "log_level": "error"}
        text = as_toml({"version": 1} | given) if source == "config" else ""
        prices = "".join(stored.PRICES.replace("test", name) for name in ("test", "spare", "sub", "brief"))
        (isolated_home / "config.toml").write_text(text + prices)
        flags = as_flags(given) if source == "flags" else ()
        variables = as_variables(given) if source == "variables" else {}
        done = tenuto("run", "Go", "--json", "--events", *flags, **variables)
    assert_holds(settings_of(done), kept | SECONDS)
    (billed,) = server.billed
    cost = (3 * billed["prompt_tokens"] + 15 * billed["completion_tokens"]) / 1e6
    assert_holds(done.json, {"output": {"a": 1}, "cost_usd": cost, "cost_complete": True})
    assert (tmp_path / "other.db").exists()


def test_every_key_of_the_configs_tables_loads_and_the_doctor_reports_as_json(tenuto, isolated_home):
    with ChatServer([{"status": 400}]) as server:
        (isolated_home / "config.toml").write_text(f"""
            model = "openai-chat:test"
            [models."openai-chat:test"]
            input_price = 3
            output_price = 15
            cache_read_price = 0.3
            cache_write_price = 3.75
            context_window = 32000
            max_output_tokens = 1000
            base_url = "{server.url}"
            [mcp]
            near = {{command = "true", args = ["a"], env = {{A = "b"}}, cwd = ".", startup_timeout = "5s"}}
            far = {{url = "{server.url}", headers = {{A = "b"}}, timeout = "5s"}}
            [hooks]
            before_call = [{{command = "true", tools = ["shell"], timeout = "5s"}}]
            after_call = [{{command = "true", tools = ["shell"], timeout = "5s"}}]
            at_end = [{{command = "true", timeout = "5s"}}]
            [otel]
            endpoint = "{server.url}"
            headers = {{A = "b"}}
            content = true
        """)
        done = tenuto("doctor", "--json")
    assert (done.returncode, done.json["ok"], done.stderr) == (1, False, "")
    assert server.requests
    assert all({"check", "status", "detail"} <= each.keys() for each in done.json["checks"])
    expected = {"endpoint": "failed", "window": "ok", "price": "ok"}
    expected |= dict.fromkeys(("model", "key", "tools"), "skipped")
    assert_holds({each["check"]: each["status"] for each in done.json["checks"]}, expected)


def test_a_workspace_that_the_release_trusted_is_still_trusted(tenuto, isolated_home, tmp_path):
    (folder := tmp_path.resolve() / "trusted").mkdir()
    (folder / "tenuto.toml").write_text(text := 'permissions = "all"\n')
    record = {"version": 1, "workspace": str(folder), "trusted": {"tenuto.toml": digest(text)}}
    (path := isolated_home / "workspaces" / f"{digest(folder)[:32]}.json").parent.mkdir()
    path.write_text(json.dumps(record | {"allow": ["shell(ls)"]}))
    with ChatServer(["Done"]) as server:
        done = tenuto("run", "Go", "--events", *server.flags, TENUTO_WORKSPACE=str(folder))
    assert_holds(settings_of(done), {"permissions": "all", "allow": ["shell(ls)"]})


@pytest.mark.parametrize(
    ("script", "flags", "reason", "status"),
    [
        ([LOOK], ["--max-iterations", 1], "iteration_limited", 3),
        ([LOOK], ["--max-total-tokens", 10], "token_capped", 3),
        ([LOOK], ["--max-cost", 0.00001], "cost_capped", 3),
        ([LOOK], ["--max-duration", 0.001], "duration_capped", 3),
        ([LOOK], [], "stalled", 3),
        ([""], [], "empty_response", 3),
        (["Done"], ["--check", "false", "--sandbox", "off"], "check_failed", 3),
        ([{"status": 400}], [], "failed", 1),
        (["Done"], ["--max-iterations", "many"], "failed", 2),
    ],
)
def test_a_stop_reason_keeps_its_exit_status(tenuto, isolated_home, script, flags, reason, status):
    (isolated_home / "config.toml").write_text(stored.PRICES)
    with ChatServer(script) as server:
        done = tenuto("run", "Go", "--json", *server.flags, *flags)
    assert (done.json["stop_reason"], done.returncode) == (reason, status)
    assert_holds(done.json, {"ok": False, "partial": status == 3})


@pytest.mark.parametrize(("reason", "status"), [("interrupted", 130), ("timed_out", 1)])
def test_a_run_that_is_cut_short_keeps_its_exit_status(tenuto, reason, status):
    asked, over = threading.Event(), threading.Event()

    def hang(body):
        asked.set()
        over.wait(60)
        return "Too late"

    with ChatServer(hang) as server:
        tenuto.start("run", "Go", "--json", *server.flags, "--timeout", 0.3 if reason == "timed_out" else 60)
        if reason == "interrupted":
            asked.wait(60)
            tenuto.signal(signal.SIGINT)
        done = tenuto.finish()
        over.set()
    assert (done.json["stop_reason"], done.returncode) == (reason, status)


@pytest.mark.parametrize("line", ["nonsense", "stop missing", "steer missing hello", "replay missing.json"])
def test_wrong_usage_exits_with_2(tenuto, line):
    assert tenuto(*line.split()).returncode == 2


def test_the_log_levels_variable_is_read(tenuto):
    assert tenuto("list", TENUTO_LOG_LEVEL="loud").returncode == 2


def test_the_module_runs_as_the_command():
    done = from_a_cold_start("--version")
    assert (done.returncode, done.stdout.split()[0]) == (0, "tenuto")
