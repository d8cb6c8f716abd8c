"""Real servers on the official SDK, over both transports."""

import base64
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tenuto import McpServer, ToolFinished, ToolStarted
from tenuto.testing import call
from tests.plugins.common import SERVERS, free_port, run, texts, warnings
from tests.support.cli import wait_until
from tests.support.documents import PNG

NOTES = str(SERVERS / "notes.py")


@contextmanager
def serving(port):
    def listening():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", port)) == 0

    with subprocess.Popen([sys.executable, NOTES, str(port)], stderr=subprocess.DEVNULL) as process:
        try:
            wait_until(listening)
            yield f"http://127.0.0.1:{port}/mcp"
        finally:
            process.kill()


@pytest.fixture(params=["stdio", pytest.param("http", marks=pytest.mark.slow)])
def notes(request):
    if request.param == "stdio":
        yield McpServer("notes", command=sys.executable, args=[NOTES], startup_timeout=90)
        return
    with serving(free_port()) as url:
        yield McpServer("notes", url=url, startup_timeout=90)


def test_a_servers_tools_work_like_any_other(notes):
    played = run(
        [
            [call("notes_add", text="a"), call("notes_add", text="a")],
            [call("notes_meet", who="x"), call("notes_meet", who="y"), call("notes_meet", who="x")],
            [call("notes_picture", data=base64.b64encode(PNG).decode()), call("notes_refuse")],
            call("notes_add", wrong=1),
            call("notes_crash"),
            "Done.",
        ],
        tools=[notes],
        tool_timeout=60,
    )
    assert played.result.ok
    assert texts(played)[:5] == ["1 notes", "2 notes", "x met", "y met", "x met"]
    assert [e.read_only for e in played.of(ToolStarted)[:4]] == [False, False, True, True]
    assert sum(bool(e.collapsed_into) for e in played.of(ToolFinished)) == 1
    picture, refused, invalid, crashed = played.results[5:]
    assert picture.images[0].data == PNG
    assert refused.is_error and "the notebook is locked" in refused.content
    assert invalid.is_error and "text" in invalid.content
    assert crashed.is_error and "may or may not" in crashed.content
    (warning,) = warnings(played)
    assert "'notes' failed in a call to crash" in warning
    assert not notes.command or ("status 7" in warning and "out of ink" in warning)
    assert "Notes are kept in order." in played.requests[0].system
    add = next(tool for tool in played.requests[0].tools if tool.name == "notes_add")
    assert (add.description, add.parameters["required"]) == ("Add a note.", ["text"])


@pytest.mark.slow
def test_headers_are_sent_and_a_restarted_http_server_is_rejoined():
    port = free_port()
    first, second = serving(port), serving(port)
    url = first.__enter__()

    def restart(_):
        first.__exit__(None, None, None)
        second.__enter__()
        return call("notes_add", text="after")

    headers = {"Authorization": "Bearer sk-http-1234567890", "X-Team": "blue"}
    asking = [call("notes_header", name="x-team"), call("notes_header", name="authorization")]
    try:
        played = run([asking, restart, "Done."], tools=[McpServer("notes", url=url, headers=headers)])
    finally:
        first.__exit__(None, None, None)
        second.__exit__(None, None, None)
    assert texts(played) == ["blue", "Bearer [redacted:Authorization]", "1 notes"]


def test_an_address_that_refuses_us_is_named_without_its_key():
    class Refuser(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            self.send_error(401)

    with ThreadingHTTPServer(("127.0.0.1", 0), Refuser) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/path-key-123/mcp"
        refused = run(["Done."], tools=[McpServer("notes", url=url)])
        server.shutdown()
    gone = run(["Done."], tools=[McpServer("notes", url=url)])
    assert refused.result.ok and gone.result.ok
    assert "'notes' is skipped: HTTP 401" in warnings(refused)[0]
    assert "'notes' is skipped: ConnectError" in warnings(gone)[0]
    assert "path-key" not in str(warnings(refused) + warnings(gone))
