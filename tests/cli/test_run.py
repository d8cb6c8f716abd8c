import json
import os
import subprocess
import sys

import pexpect
import pytest

from tests.support.chat_server import ChatServer, calls
from tests.support.cli import COMMAND, finish, start, tenuto, wait_until

READ = calls(("read_file", {"path": "note.txt"}))
FIELDS = """ok answer stop_reason partial limits_hit error conversation run_id iterations cost_usd
cost_complete usage stopped_tool_calls declined_tool_calls files_changed output
attempts branch verified pending"""
slow = pytest.mark.slow


def prompt_of(server):
    return next(message for message in server.requests[0]["messages"] if message["role"] == "user")["content"]


def test_help_imports_nothing_heavy():
    done = tenuto("--help", env={"PYTHONPROFILEIMPORTTIME": 1})
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}
    assert "click" in imported
    assert not imported & {"openai", "anthropic", "google", "pydantic", "rich", "asyncio", "msgspec"}
    assert "resume" in done.stdout


def test_a_task_makes_a_tool_call_and_prints_only_the_answer(workspace):
    (workspace / "note.txt").write_text("the word is tenuto")
    with ChatServer([READ, "It is **tenuto**.\x1b[2J"]) as server:
        done = tenuto("run", *server.flags, "What is the word?", input="Ünïcode\r\n".encode("utf-16"))
    assert (done.returncode, done.stdout) == (0, "It is **tenuto**.\n")
    assert prompt_of(server) == "What is the word?\n\nÜnïcode\n"
    assert "the word is tenuto" in json.dumps(server.requests[1])
    assert "read_file note.txt" in done.stderr


def test_an_ascii_locale_takes_accents_in_flags_paths_and_commands():
    locale = {"LC_ALL": "C", "PYTHONUTF8": 0, "PYTHONCOERCECLOCALE": 0}
    with ChatServer([calls(("write_file", {"path": "é", "content": "x"})), "Café"]) as server:
        done = tenuto("run", *server.flags, "--permissions", "edit", "--check", "test -f é", "Go", env=locale)
    assert (done.returncode, done.stdout) == (0, "Café\n")


def test_json_is_one_line_and_events_are_pure_even_with_logs_and_warnings(workspace):
    (workspace / "tenuto.toml").write_text('permissions = "all"')
    answer = "one\ntwo\u2028three\x9b"
    with ChatServer([calls(("write_file", {"path": "a", "content": "b"})), answer]) as server:
        done = tenuto("run", *server.flags, "--json", "--events", "--log-level", "debug", input="go")
    assert list(done.json) == FIELDS.split()
    assert (done.returncode, done.json["answer"], done.json["iterations"]) == (0, answer, 2)
    assert [call["name"] for call in done.json["declined_tool_calls"]] == ["write_file"]
    assert {"warning", "log", "run_started", "text_delta", "run_finished"} <= {e["type"] for e in done.events}
    assert "\x9b" not in done.stdout + done.stderr


def test_a_usage_error_is_json_too():
    done = tenuto("run", "--json", "--events", "--max-cots", "1", "go")
    assert (done.returncode, list(done.json), done.json["stop_reason"]) == (2, FIELDS.split(), "failed")
    assert "--max-cost" in done.json["error"]
    assert done.events == [{"type": "error", "text": done.json["error"]}]


@slow
def test_an_idle_open_stdin_does_not_block():
    reading, writing = os.pipe()
    with ChatServer(["ok"]) as server:
        done = tenuto("run", *server.flags, "go", stdin=reading)
    os.close(reading)
    os.close(writing)
    assert (done.returncode, prompt_of(server)) == (0, "go")
    assert "--wait-for-stdin" in done.stderr


@slow
@pytest.mark.parametrize(("extra", "prompt"), [([], "late\n"), (["go", "--wait-for-stdin"], "go\n\nlate\n")])
def test_a_slow_producer_is_waited_for(extra, prompt):
    with ChatServer(["ok"]) as server:
        process = start("run", *server.flags, *extra, stdin=subprocess.PIPE)
        assert b"Still waiting" in process.stderr.readline()
        finish(process, "late\n")
    assert prompt_of(server) == prompt


@slow
def test_a_prompt_that_is_not_utf8_arrives_as_text():
    with ChatServer(["ok"]) as server:
        tenuto("run", *server.flags, os.fsdecode(b"caf\xe9"))
    assert prompt_of(server) == "café"


@slow
def test_a_stalled_reader_of_standard_error_holds_nothing_up(workspace):
    (workspace / "note.txt").write_text("".join(f"line {number}\n" for number in range(2000)))
    with ChatServer([READ, READ, READ, READ, "done"]) as server:
        process = start("run", *server.flags, "--events", "go")
        assert process.stdout.read() == b"done\n"
        assert finish(process).returncode == 0


@slow
@pytest.mark.parametrize("stream", ["stdout", "stderr"])
def test_a_closed_pipe_does_not_fail_the_run(stream):
    with ChatServer([READ, "done"]) as server:
        process = start("run", *server.flags, "go")
        getattr(process, stream).close()
        other = (process.stdout if stream == "stderr" else process.stderr).read()
        assert process.wait(60) == 0
    assert other == b"done\n" if stream == "stderr" else b"Traceback" not in other


@slow
def test_streams_that_were_never_open_do_not_fail_the_run():
    with ChatServer(["done"]) as server:
        closed = ["sh", "-c", 'exec "$@" <&- 2>&-', "sh", *COMMAND, "run", *server.flags, "go"]
        assert subprocess.check_output(closed, timeout=60) == b"done\n"


@slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/full")
def test_an_answer_that_cannot_be_written_fails_the_command():
    with ChatServer(["done"]) as server, open("/dev/full", "w") as full:
        done = tenuto("run", *server.flags, "go", stdout=full)
    assert done.returncode == 1
    assert "Can't write the answer" in done.stderr


@slow
def test_a_terminal_gets_progress_and_markdown_but_none_of_the_models_escape_codes():
    hostile = "\x1b]0;title\x07\x1b[2J"
    script = [calls(("read_file", {"path": f"a{hostile}"})), f"It is **bold**{hostile}, a List<String>."]
    with ChatServer(script) as server:
        screen = pexpect.run(
            " ".join([*COMMAND, "run", *server.flags, "go"]), env=os.environ | {"TERM": "xterm"}
        )
    assert b"read_file a" in screen
    assert b"1mbold" in screen
    assert b"List<String>" in screen
    assert b"\x1b]" not in screen
    assert b"\x1b[2J" not in screen


@slow
def test_prices_in_the_config_make_a_cost_cap_work(workspace):
    (workspace / "tenuto.toml").write_text('[models."openai-chat:test"]\ninput_price = 10\noutput_price = 10')
    with ChatServer(lambda body: calls(("list_files", {"path": str(len(body["messages"]))}))) as server:
        done = tenuto("run", *server.flags, "--json", "--max-cost", "0.1", "go")
    billed = sum(sum(usage.values()) for usage in server.billed) * 10 / 1e6
    assert (done.returncode, done.json["stop_reason"]) == (3, "cost_capped")
    assert done.json["cost_usd"] == pytest.approx(billed)
    assert 0 < billed <= 0.1


@slow
@pytest.mark.parametrize(
    ("script", "flags", "reason", "status"),
    [
        ([READ], ["--max-iterations", "2"], "iteration_limited", 3),
        ([READ], ["--max-total-tokens", "4000"], "token_capped", 3),
        ([calls(("wait", {"seconds": 100}))], ["--max-duration", "3s"], "duration_capped", 3),
        ([READ], [], "stalled", 3),
        ([""], [], "empty_response", 3),
        (["done"], ["--check", "false"], "check_failed", 3),
        ([READ, {"status": 400, "body": {"error": {"message": "no"}}}], [], "failed", 1),
    ],
)
def test_each_stop_reason_has_its_exit_status(script, flags, reason, status):
    with ChatServer(script) as server:
        done = tenuto("run", *server.flags, *flags, "--json", "go")
    assert (done.json["stop_reason"], done.returncode, done.json["partial"]) == (reason, status, status == 3)


@slow
def test_a_schema_makes_the_answer_json(workspace):
    (workspace / "shape.json").write_text('{"type": "object", "required": ["n"]}', encoding="utf-8-sig")
    with ChatServer(["{}", '```json\n{"n": 1}\n```']) as server:
        done = tenuto("run", *server.flags, "--schema", "shape.json", "go")
    assert (done.returncode, done.json) == (0, {"n": 1})


@slow
def test_keys_and_passwords_reach_neither_the_output_nor_the_journal(isolated_home):
    key, password = "sk-test-0123456789abcdef", "hunter2hunter2"
    with ChatServer([READ, {"status": 401, "body": {"error": {"message": f"Bad key {key}"}}}]) as server:
        flags = ["--model", "openai-chat:test", "--base-url", server.url.replace("//", f"//me:{password}@")]
        done = tenuto(
            "run", *flags, "--json", "--events", "--log-level", "debug", "go", env={"OPENAI_API_KEY": key}
        )
        wait_until(lambda: len(server.requests) == 2)
    stored = b"".join(path.read_bytes() for path in isolated_home.rglob("*") if path.is_file())
    everything = done.stdout + done.stderr + stored.decode(errors="replace")
    assert "Bad key" in done.json["error"]
    assert key not in everything
    assert password not in everything


def test_a_workspaces_python_files_are_never_imported(workspace):
    (workspace / "click.py").write_text("raise SystemExit(9)")
    assert tenuto("--help").returncode == 0


@slow
def test_attached_files_and_a_models_sampling_settings_reach_the_request(workspace):
    (workspace / "notes.txt").write_text("Grüße", encoding="utf-16")
    (workspace / "tenuto.toml").write_text('[models."openai-chat:test"]\ntemperature = 0.25')
    with ChatServer(["ok"]) as server:
        missing = tenuto("run", *server.flags, "--with-file", "nope.pdf", "go")
        tenuto("run", *server.flags, "--with-file", "notes.txt", "go")
    assert (missing.returncode, "nope.pdf" in missing.stderr, len(server.requests)) == (2, True, 1)
    assert ("Grüße" in str(prompt_of(server)), server.requests[0]["temperature"]) == (True, 0.25)
