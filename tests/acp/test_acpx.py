"""The real client, acpx, with all that the agent sends checked against the protocol's schema."""

import json
import os
import shlex
import subprocess

import pytest
from jsonschema import ValidationError

from tests.acp.editor import ACPX, PATIENCE, check
from tests.support.chat_server import calls
from tests.support.cli import COMMAND
from tests.support.terminal import StreamingServer

pytestmark = [pytest.mark.slow, pytest.mark.skipif(not ACPX, reason="needs acpx from npm, on Node 22")]
WRITE = calls(("write_file", {"path": "a.txt", "content": "hello\n"}))


@pytest.fixture
def acpx(workspace, tmp_path_factory):
    environment = os.environ | {"HOME": str(tmp_path_factory.mktemp("acpx"))}

    def acpx(server, *arguments):
        agent = shlex.join([*COMMAND, "acp", *server.flags])
        # A prompt fails if it meets the end of acpx's idle time, so `sessions close` ends the agent instead.
        command = [ACPX, "--agent", agent, "--cwd", workspace, "--ttl", "600", *arguments]
        return subprocess.run(command, env=environment, capture_output=True, text=True, timeout=PATIENCE)

    return acpx


def checked(output):
    """The methods in a log of both sides' messages."""
    methods, waiting = [], {}
    for message in map(json.loads, output.splitlines()):
        if "method" in message:
            check(message["method"], ("Request", "Notification"), message["params"])
            methods.append(message["method"])
            waiting.setdefault(message.get("id"), []).append(message["method"])
        else:
            check(waiting[message["id"]].pop(), "Response", message["result"])
    return methods


def test_an_approved_edit_is_made_and_a_denied_one_is_not(acpx, cleanup, workspace):
    server = cleanup.enter_context(StreamingServer([WRITE, "Refused.", WRITE, "Written."]))
    assert acpx(server, "--deny-all", "exec", "write").returncode == 5
    assert not (workspace / "a.txt").exists()
    done = acpx(server, "--approve-all", "--format", "json", "exec", "write")
    assert done.returncode == 0, done.stderr
    assert (workspace / "a.txt").read_text() == "hello\n"
    assert {"initialize", "session/new", "session/update", "session/request_permission"} <= {
        *checked(done.stdout)
    }


def test_a_stored_session_keeps_its_conversation(acpx, cleanup):
    server = cleanup.enter_context(StreamingServer(["First.", "Second."]))
    assert acpx(server, "sessions", "new").returncode == 0
    cleanup.callback(acpx, server, "sessions", "close")
    assert "First." in acpx(server, "prompt", "one").stdout
    assert "Second." in acpx(server, "prompt", "two").stdout
    assert server.said("user") == ["one", "two"]
    assert "one" in acpx(server, "--format", "json", "sessions", "list").stdout


def test_the_schema_check_can_fail():
    update = {"sessionUpdate": "tool_call", "toolCallId": "c1", "title": "x", "status": "finished"}
    with pytest.raises(ValidationError):
        check("session/update", "Notification", {"sessionId": "s", "update": update})
