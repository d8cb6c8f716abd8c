"""Running real commands in the sandbox, against folders and loopback servers that the tests make."""

import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tenuto import workspace_tools
from tenuto.testing import call
from tenuto.workspace.sandbox.sandbox import why_unavailable
from tests.support.tool_calls import play

sandboxed = pytest.mark.skipif(sys.platform != "linux" or bool(why_unavailable()), reason="needs bubblewrap")
GIT = "git -c user.name=a -c user.email=a@b"


def shell(command, **more):
    return call("shell", command=command, **more)


def tools_in(work, **settings):
    return workspace_tools(work, **{"permissions": "all", "sandbox": "on", **settings})


def run(work, *commands, **settings):
    return play(tools_in(work, **settings), *map(shell, commands)).calls


def sh(folder, command):
    return subprocess.run(command, shell=True, cwd=folder, check=True, capture_output=True, text=True).stdout


def repository(folder):
    sh(folder, f"git init -qb main && mkdir sub && echo 1 > sub/a && git add . && {GIT} commit -qm first")
    return folder


@contextmanager
def web_server(pages=None):
    """`seen` holds each request's line, headers and body. It can stand in for a proxy, too."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
            server.seen.append((f"{self.command} {self.path}", self.headers, body))
            kind, page = ("text/plain", b"hello\n") if pages is None else pages.get(self.path, ("", b""))
            self.send_response(200 if kind else 404)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(page)))
            self.end_headers()
            self.wfile.write(page * (self.command != "HEAD"))

        do_POST = do_HEAD = do_GET

        def do_CONNECT(self):
            server.seen.append((f"CONNECT {self.path}", self.headers, b""))
            self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
            self.handle_one_request()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.seen, server.port = [], server.server_address[1]
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
