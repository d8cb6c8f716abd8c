"""A loopback stand-in for the Hugging Face hub, which can cut or stall a download."""

import hashlib
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote


class Hub(ThreadingHTTPServer):
    """Serves `files`, keyed OWNER/REPO/FILE. Like the real hub, it redirects to a store with other ETags."""

    daemon_threads = True

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files: dict[str, bytes] = {}
        self.gets: list[tuple[str, int]] = []
        """Each download's file and first byte."""
        self.tokens: set[str | None] = set()
        self.cut_after: int | None = None
        self.stall = False
        """After a cut, keep the connection open until `release` is set."""
        self.release = threading.Event()
        self.ranges = True
        self.damage = False
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def close(self) -> None:
        self.release.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, client_address) -> None:
        """Clients hang up on purpose."""


class _Handler(BaseHTTPRequestHandler):
    server: Hub

    def do_HEAD(self) -> None:
        hub, path = self.server, unquote(self.path)
        name = path.removeprefix("/store").replace("/resolve/main", "")[1:]
        hub.tokens.add(self.headers["Authorization"])
        if name not in hub.files:
            return self._answer(404, {})
        content = hub.files[name]
        if not path.startswith("/store"):
            etag = f'"{hashlib.sha256(content).hexdigest()}"'
            return self._answer(302, {"Location": f"/store{self.path}", "X-Linked-Etag": etag})
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if hub.ranges else 0
        self._answer(206 if start else 200, {"Content-Length": len(content) - start, "ETag": "0" * 64})
        if self.command == "GET":
            hub.gets.append((name, start))
            self.wfile.write((content[::-1] if hub.damage else content)[start:][: hub.cut_after])
            if hub.stall:
                hub.release.wait(60)
        return None

    do_GET = do_HEAD

    def _answer(self, status: int, headers: dict) -> None:
        self.send_response(status)
        for name, value in {"Content-Length": 0, **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()

    def log_message(self, *args) -> None:
        pass
