import json
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from tests.support.chat_server import ChatServer, calls
from tests.support.cli import tenuto

pytestmark = pytest.mark.slow
SECRET = "T0K3N-of-the-hook"
WRITE = calls(("write_file", {"path": "a.txt", "content": "new"}))


@pytest.fixture
def hook():
    """A receiver that answers with each of its `statuses`, and then with 200."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            server.bodies.append(self.rfile.read(int(self.headers["content-length"])).decode())
            self.send_response(server.statuses.pop(0) if server.statuses else 200)
            self.end_headers()

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.bodies, server.statuses = [], []
        server.url = f"http://127.0.0.1:{server.server_port}/{SECRET}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_a_webhook_gets_the_json_line_after_a_passing_fault(hook):
    hook.statuses = [503]
    with ChatServer(["Done."]) as server:
        done = tenuto("run", *server.flags, "--json", "--notify", hook.url, "Go.")
    assert (done.returncode, hook.bodies, "Nothing reached" in done.stderr) == (0, [done.stdout] * 2, False)


def test_a_lasting_fault_is_a_warning_that_keeps_the_url_secret(hook, isolated_home):
    hook.statuses = [500] * 9
    with ChatServer([f"I saw {hook.url}"]) as server:
        done = tenuto("run", *server.flags, "--log-level", "debug", "--notify", hook.url, "Go.")
    stored = b"".join(path.read_bytes() for path in isolated_home.rglob("*") if path.is_file())
    assert (done.returncode, "Nothing reached notify URL 1" in done.stderr) == (0, True)
    assert SECRET not in done.stderr + stored.decode(errors="replace")


def test_a_url_in_the_config_hears_of_the_wait_and_of_the_end_but_not_of_a_resume_that_did_nothing(
    hook, isolated_home
):
    (isolated_home / "config.toml").write_text(f'notify = ["{hook.url}"]')
    with ChatServer([WRITE, "Done."]) as server:
        tenuto("run", *server.flags, "--park", "--conversation", "job", "Go.")
        for command in ("resume", "approve", "approve", "resume"):
            tenuto(command, "job")
    assert [json.loads(body)["stop_reason"] for body in hook.bodies] == ["waiting", "completed"]


def test_other_schemes_get_a_short_text_with_the_command_that_answers(hook):
    with ChatServer([WRITE]) as server:
        url = hook.url.replace("http", "json")
        done = tenuto("run", *server.flags, "--park", "--json", "--notify", url, "Go.")
    command = f"tenuto approve {done.json['conversation']} {done.json['pending'][0]['id']}"
    assert command in json.loads(hook.bodies[0])["message"]


def test_a_run_that_cannot_even_start_is_told_of(hook):
    assert tenuto("run", "--model", "anthropic:x", "--notify", hook.url, "Go.").returncode == 2
    assert "ANTHROPIC_API_KEY" in json.loads(hook.bodies[0])["error"]


@pytest.mark.parametrize("url", [SECRET, f"nosuchscheme://{SECRET}", f"http://:x/{SECRET}"])
def test_a_url_that_cannot_work_is_refused_before_the_run(url):
    with ChatServer(["Done."]) as server:
        done = tenuto("run", *server.flags, "--notify", url, "Go.")
    assert (done.returncode, server.requests, SECRET in done.stderr) == (2, [], False)
    assert "notify" in done.stderr
