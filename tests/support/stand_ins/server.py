import json
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.support.stand_ins import anthropic, chat, gemini, ollama, responses
from tests.support.stand_ins.common import INPUT, Answer, Refused

APIS = {"chat": chat, "responses": responses, "anthropic": anthropic, "gemini": gemini, "ollama": ollama}
KEY = "stand-in-key-0123456789"
_KEY_HEADERS = ("authorization", "x-api-key", "x-goog-api-key", "api-key")


class StandIn:
    """`script` is a list of replies, whose last one repeats, or a function from the request body to one.

    A reply is text, `calls(...)`, or a dict with any of:
      text, calls, ids, thinking, finish="length" or "paused", search="a query"
      status, body, headers       sent as they are; a body is JSON, text, or a list of chunks of bytes
      fault                       after the content: "cut", "unfinished", "error" or "stall"
    `documents` maps any other path to the JSON that it serves. A refused request takes no reply from the
    script: it gets a 400, and its reason is added to `refusals`. Token counts are fixed, unless `counts`
    asks for a quarter of each request's bytes.
    """

    def __init__(self, api, script, *, model=None, documents=None, strict=True, counts=False):
        self.api, self.script, self.documents, self.strict = APIS[api], script, documents or {}, strict
        self.requests, self.headers, self.paths, self.refusals, self.peers = [], [], [], [], set()
        self.counts = counts
        self._issued, self._lock, self.closing = set(), threading.Lock(), threading.Event()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.owner = self
        self.root = f"http://127.0.0.1:{self._server.server_port}"
        self.url = self.root + self.api.ROOT
        self.model = model or f"{self.api.PROVIDER}:{self.api.MODEL}"
        self.settings = {"base_url": self.url, "api_key": KEY}
        self.flags = ["--model", self.model, "--base-url", self.url]
        self.env = {f"{self.model.partition(':')[0].removesuffix('-chat').upper()}_API_KEY": KEY}

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.005,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self._server.shutdown()
        self._server.server_close()

    def history(self, index=-1):
        return self.requests[index][self.api.HISTORY]

    def answer(self, body, headers, path=""):
        """The scripted reply, and its content in no API's format."""
        with self._lock:
            if self.strict:
                self.api.check(body, {**headers, ":path": path}, self._issued)
            self.requests.append(body)
            self.headers.append(headers)
            number = len(self.requests)
        reply = self.script(body) if callable(self.script) else self.script[min(number, len(self.script)) - 1]
        reply = {"text": reply} if isinstance(reply, str) else reply
        pairs = reply.get("calls", ())
        ids = reply.get("ids") or [f"call_{number}_{index}" for index in range(len(pairs))]
        self._issued.update(ids)
        made = [(id, *pair) for id, pair in zip(ids, pairs, strict=True)]
        thinking = reply.get("thinking", f"Thought {number}.")
        cut, tokens = reply.get("finish") == "length", len(json.dumps(body)) // 4 if self.counts else INPUT
        return reply, Answer(
            number,
            reply.get("text", ""),
            made,
            thinking,
            cut,
            tokens,
            reply.get("search", ""),
            reply.get("finish") == "paused",
        )


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def handle_error(self, request, client_address):
        """Clients hang up on purpose."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        owner = self.server.owner
        owner.paths.append(self.path)
        found = self.path in owner.documents
        self._send(200 if found else 404, owner.documents[self.path] if found else {"error": "no such path"})

    def do_POST(self):
        owner, api = self.server.owner, self.server.owner.api
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        if not re.fullmatch(api.PATH, self.path):
            return self.do_GET()
        owner.paths.append(self.path)
        owner.peers.add(self.client_address)
        headers = {name.lower(): value for name, value in self.headers.items()}
        given = " ".join(headers.get(name, "") for name in _KEY_HEADERS).strip()
        if KEY not in given and (given or api not in (chat, ollama)):
            return self._send(401, {"error": {"message": f"Incorrect API key provided: {given}"}})
        try:
            reply, answer = owner.answer(body, headers, self.path)
        except (Refused, KeyError, TypeError) as error:
            owner.refusals.append(repr(error))
            return self._send(400, {"error": {"type": "invalid_request_error", "message": str(error)}})
        if "status" in reply:
            return self._send(
                reply["status"], reply.get("body", {}), reply.get("headers"), reply.get("fault")
            )
        if not (body.get("stream") or "alt=sse" in self.path):
            return self._send(200, api.whole(answer, body))
        content, ending = api.stream(answer, body)
        fault = reply.get("fault")
        frames = content + {None: ending, "error": [api.MID_STREAM_ERROR]}.get(fault, [])
        chunks = [frame.encode() for frame in frames]
        return self._send(200, chunks, {"content-type": "text/event-stream"}, fault)

    def _send(self, status, body, headers=None, fault=None):
        if not (isinstance(body, list) and body and isinstance(body[0], bytes)):
            body = [(body if isinstance(body, str) else json.dumps(body)).encode()]
        self.send_response(status)
        usual = {"content-type": "application/json", "transfer-encoding": "chunked"}
        for name, value in {**usual, **(headers or {})}.items():
            self.send_header(name, value)
        self.end_headers()
        for chunk in filter(None, body):
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
        if fault == "stall":
            self.server.owner.closing.wait()
        if fault in ("cut", "stall"):
            self.close_connection = True
        else:
            self.wfile.write(b"0\r\n\r\n")
