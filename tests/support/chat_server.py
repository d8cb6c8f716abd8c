"""A scripted Chat Completions server on loopback, for tests that run real processes."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def calls(*pairs):
    """A reply that calls tools: `calls(("grep", {"pattern": "x"}))`."""
    return {"calls": pairs}


class ChatServer:
    """`script` is a list of replies, whose last one repeats, or a function from the request body to one.

    A reply is text, `calls(...)`, or a dict with any of `text`, `calls`, `finish`, and `status` with `body`
    and `headers`.
    Tokens are billed as a quarter of the bytes. A request with an unpaired call gets a 400.
    """

    def __init__(self, script):
        self.script, self.requests, self.billed = script, [], []
        self._lock = threading.Lock()
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.owner = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        self.flags = ["--model", "openai-chat:test", "--base-url", self.url]

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    def answer(self, body):
        with self._lock:
            self.requests.append(body)
            number = len(self.requests)
        if problem := _unpaired(body["messages"]):
            return number, {"status": 400, "body": {"error": {"message": problem}}}
        script = self.script
        reply = script(body) if callable(script) else script[min(number, len(script)) - 1]
        return number, {"text": reply} if isinstance(reply, str) else reply


def _unpaired(messages):
    waiting = []
    for message in [*messages, {"role": "end"}]:
        if message["role"] == "tool":
            if message["tool_call_id"] not in waiting:
                return "a tool message has no call"
            waiting.remove(message["tool_call_id"])
        elif waiting:
            return "a call has no tool message"
        else:
            waiting = [call["id"] for call in message.get("tool_calls") or ()]
    return None


class _Server(ThreadingHTTPServer):
    request_queue_size = 512

    def handle_error(self, request, client_address):
        """Clients hang up on purpose."""


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        self._send(404, "application/json", "{}")

    def do_POST(self):
        raw = self.rfile.read(int(self.headers["content-length"]))
        body = json.loads(raw)
        number, reply = self.server.owner.answer(body)
        if "status" in reply:
            text = json.dumps(reply.get("body", {}))
            return self._send(reply["status"], "application/json", text, reply.get("headers"))
        message = {"role": "assistant", "content": reply.get("text")}
        for index, (name, arguments) in enumerate(reply.get("calls", ())):
            function = {"name": name, "arguments": json.dumps(arguments)}
            call = {"index": index, "id": f"c{number}_{index}", "type": "function", "function": function}
            message.setdefault("tool_calls", []).append(call)
        finish = reply.get("finish", "tool_calls" if reply.get("calls") else "stop")
        usage = {"prompt_tokens": len(raw) // 4, "completion_tokens": len(json.dumps(message)) // 4}
        self.server.owner.billed.append(usage)
        if not body.get("stream"):
            choice = {"index": 0, "message": message, "finish_reason": finish}
            return self._send(200, "application/json", json.dumps({"choices": [choice], "usage": usage}))
        frames = [
            {"choices": [{"index": 0, "delta": message}]},
            {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]},
            {"choices": [], "usage": usage},
        ]
        stream = "".join(f"data: {json.dumps(frame)}\n\n" for frame in frames) + "data: [DONE]\n\n"
        return self._send(200, "text/event-stream", stream)

    def _send(self, status, content_type, text, headers=None):
        data = text.encode()
        self.send_response(status)
        for name, value in {"content-type": content_type, **(headers or {})}.items():
            self.send_header(name, value)
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)
