"""Each gets one clear line and the right status."""

import socket

import pytest

from tests.support.chat_server import ChatServer
from tests.support.cli import tenuto

slow = pytest.mark.slow


@pytest.fixture
def nowhere():
    """Flags for a port that is ours, and where nothing listens."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield ["--model", "openai-chat:test", "--base-url", f"http://127.0.0.1:{held.getsockname()[1]}/v1"]


def refusal(done, status=2):
    lines = [line for line in done.stderr.splitlines() if not line.startswith("warning:")]
    assert (done.returncode, done.stdout, len(lines)) == (status, "", 1), done.stderr
    return lines[0]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--timeout", "soon", "go"], "--timeout must be a duration"),
        (["--max-cost", "nan", "go"], "--max-cost must be"),
        (["--workspace", "missing", "go"], "workspace missing"),
        pytest.param(["--colour", "go"], "--colour", marks=slow),
        pytest.param(["--max-iterations", "0", "go"], "--max-iterations must be", marks=slow),
        pytest.param(["--max-duration", "-1", "go"], "--max-duration must be", marks=slow),
        pytest.param(["--permissions", "root", "go"], "read, edit or all", marks=slow),
        pytest.param(["--model", "opnai:x", "go"], "opnai", marks=slow),
        pytest.param(["--allow", "shell(", "go"], "shell(", marks=slow),
        pytest.param(["--schema", "missing.json", "go"], "missing.json", marks=slow),
        pytest.param(["--journal", "mysql://me:hunter2@localhost/db", "go"], "postgresql://", marks=slow),
        pytest.param(["- an item"], "Put -- before it", marks=slow),
        pytest.param(["fix", "the", "tests"], "Put quotes", marks=slow),
        pytest.param(["--reasoning", "caf\udce9", "go"], "UTF-8", marks=slow),
        pytest.param([" "], "prompt is empty", marks=slow),
        pytest.param([], "prompt is empty", marks=slow),
    ],
)
def test_wrong_usage_is_named(nowhere, arguments, words):
    assert words in refusal(tenuto("run", *nowhere, *arguments))


def test_an_unknown_command_gets_a_suggestion():
    assert "Did you mean 'resume'?" in refusal(tenuto("reusme"))


def test_the_app_without_a_terminal_points_to_run():
    assert "tenuto run" in refusal(tenuto())


def test_an_unknown_config_key_is_named(workspace):
    (workspace / "tenuto.toml").write_text("\nmodle = 'x'")
    assert "tenuto.toml, line 2: unknown key 'modle'" in refusal(tenuto("run", "go"))


@slow
def test_a_broken_schema_is_named_by_line(nowhere, workspace):
    (workspace / "shape.json").write_text('{\n"type": }')
    assert "shape.json, line 2" in refusal(tenuto("run", *nowhere, "--schema", "shape.json", "go"))


@slow
def test_a_missing_key_names_its_variable():
    assert "ANTHROPIC_API_KEY" in refusal(tenuto("run", "--model", "anthropic:any", "go"))


@slow
def test_an_unreachable_server_is_named(nowhere):
    assert "127.0.0.1" in refusal(tenuto("run", *nowhere, "go"), status=1)


@slow
def test_an_unwritable_home_is_named_before_anything_is_spent(workspace):
    (workspace / "file").touch()
    with ChatServer(["ok"]) as server:
        done = tenuto("run", *server.flags, "go", env={"TENUTO_HOME": workspace / "file/home"})
    assert "file/home" in refusal(done, status=1)
    assert server.requests == []


@slow
def test_endless_input_is_refused_at_the_limit(nowhere):
    with open("/dev/zero", "rb") as endless:
        assert "10 MB" in refusal(tenuto("run", *nowhere, stdin=endless))


@pytest.mark.parametrize(
    "command", [["show"], *(pytest.param(c, marks=slow) for c in (["resume"], ["stop"], ["steer", "text"]))]
)
def test_an_unknown_conversation_is_named(command):
    assert "no conversation 'nightly'" in refusal(tenuto(command[0], "nightly", *command[1:]))
