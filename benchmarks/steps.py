"""What the command itself costs: CPU for each step of a long run, and the time of `--help`.

    python benchmarks/steps.py [STEPS]

`tenuto run` reads a different file at each step, from a loopback server in another process, with its journal
on disk. The floor is the `openai` SDK posting messages that were each encoded once. The cost of a step is
the CPU of a long run less that of a run of one step, so start-up is reported apart.
"""

import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

TENUTO = [sys.executable, "-m", "tenuto"]
ROUNDS = 3


class Provider(BaseHTTPRequestHandler):
    """Asks for one file after another, until the server has no steps `left`."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def do_GET(self):
        self.send_error(404)

    def do_POST(self):
        size = len(self.rfile.read(int(self.headers["content-length"])))
        self.server.left = left = self.server.left - 1
        function = {"name": "read_file", "arguments": json.dumps({"path": f"{left}.txt"})}
        call = {"index": 0, "id": f"call_{left}", "type": "function", "function": function}
        delta = {"role": "assistant", "tool_calls": [call]} if left else {"content": "Done."}
        frames = [
            {"choices": [{"index": 0, "delta": delta, "finish_reason": "tool_calls" if left else "stop"}]},
            {"choices": [], "usage": {"prompt_tokens": size // 4, "completion_tokens": 20}},
        ]
        body = ("".join(f"data: {json.dumps(frame)}\n\n" for frame in frames) + "data: [DONE]\n\n").encode()
        self.send_response(200)
        self.send_header("content-type", "text/event-stream")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)


async def bare_loop(url):
    import openai

    client = openai.AsyncOpenAI(base_url=url, api_key="none", max_retries=0)
    encoded = [b'{"role": "user", "content": "Read."}']
    while True:
        body = b'{"model": "bench", "stream": true, "messages": [%s]}' % b",".join(encoded)
        stream = await client.post(
            "/chat/completions",
            content=body,
            cast_to=object,
            stream=True,
            stream_cls=openai.AsyncStream[object],
        )
        chunks = [chunk async for chunk in stream]
        message = chunks[0]["choices"][0]["delta"]
        if "tool_calls" not in message:
            return
        call = message["tool_calls"][0]
        text = Path(json.loads(call["function"]["arguments"])["path"]).read_text()
        result = {"role": "tool", "tool_call_id": call["id"], "content": text}
        encoded += [json.dumps(message).encode(), json.dumps(result).encode()]


def measure(command, **options):
    """CPU seconds and wall seconds."""
    before, began = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    subprocess.run(command, check=True, capture_output=True, stdin=subprocess.DEVNULL, **options)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, time.perf_counter() - began


def main(steps):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Provider)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    url = f"http://127.0.0.1:{server.server_port}/v1"
    model = ["--model", "openai-chat:bench", "--base-url", url, "--context-window", "10000000"]
    commands = {
        "tenuto run": [*TENUTO, "run", *model, "--max-iterations", str(2 * steps), "Read."],
        "bare SDK loop": [sys.executable, Path(__file__).resolve(), "--bare", url],
    }
    with tempfile.TemporaryDirectory() as workspace, tempfile.TemporaryDirectory() as home:
        for number in range(steps + 1):
            Path(workspace, f"{number}.txt").write_text(f"This is a line of file {number}.\n" * 14)

        def cpu(command, count):
            server.left = count + 1
            seconds, _ = measure(command, cwd=workspace, env=os.environ | {"TENUTO_HOME": home})
            assert server.left == 0, "the run ended early"
            return seconds

        rounds = [{name: (cpu(c, 0), cpu(c, steps)) for name, c in commands.items()} for _ in range(ROUNDS)]
    each = {}
    for name in commands:
        short, long = (statistics.median(times[name][index] for times in rounds) for index in (0, 1))
        each[name] = (long - short) / steps
        print(f"{name}: {each[name] * 1000:.2f} ms of CPU a step over {steps} steps; start-up {short:.2f} s")
    print(f"ratio: {each['tenuto run'] / each['bare SDK loop']:.2f}")
    for name, command in (("tenuto --help", [*TENUTO, "--help"]), ("python", [sys.executable, "-c", ""])):
        cpu_time, wall = map(statistics.median, zip(*(measure(command) for _ in range(15)), strict=True))
        print(f"{name}: {wall:.3f} s, with {cpu_time:.3f} s of CPU")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--bare"]:
        import asyncio

        asyncio.run(bare_loop(sys.argv[2]))
    else:
        main(int(sys.argv[1]) if sys.argv[1:] else 1000)
