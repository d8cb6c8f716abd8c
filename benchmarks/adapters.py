"""CPU that each adapter takes for a step, with no loop or journal around it.

python benchmarks/adapters.py [STEPS]

The server runs in a process of its own, and each measurement in a fresh one.
"""

import asyncio
import contextlib
import resource
import subprocess
import sys
import time
from pathlib import Path

MODELS = {
    "chat": "openai-chat:test",
    "responses": "openai:test",
    "anthropic": "anthropic:claude-opus-5-5",
    "gemini": "gemini:gemini-3.5-flash",
    "ollama": "ollama:test",
}
RESULT = "x" * 2000
PRICED = {"api_key": "none", "context_window": 10**7, "input_price": 1, "output_price": 1}


async def serve():
    """Canned streams from the tests' stand-ins. The first part of the path picks one."""
    sys.path.insert(0, str(Path(__file__).parents[1]))
    from tests.support.stand_ins import APIS
    from tests.support.stand_ins.common import Answer

    call = Answer(1, "", [("call_1", "read", {"path": "a"})], "", False)
    body = {"model": "test", "messages": []}
    replies = {name: "".join(map("".join, api.stream(call, body))) for name, api in APIS.items()}

    async def answer(reader, writer):
        with contextlib.suppress(asyncio.IncompleteReadError, ConnectionError):
            while head := (await reader.readuntil(b"\r\n\r\n")).lower():
                await reader.readexactly(int(head.partition(b"content-length:")[2].split()[0]))
                name = head.split(b"/")[1].decode()
                data = replies[name].encode()
                writer.write(b"HTTP/1.1 200 OK\r\ncontent-length: %d\r\n\r\n%b" % (len(data), data))

    server = await asyncio.start_server(answer, "127.0.0.1", 0, backlog=2048, limit=2**23)
    print(server.sockets[0].getsockname()[1], flush=True)
    await server.serve_forever()


async def tenuto(name, url):
    from tenuto.core.messages import ToolResult, UserMessage
    from tenuto.core.model import Request
    from tenuto.models.registry import make_model

    model = make_model(name, base_url=url, **PRICED)
    await model.describe(print)

    async def run(steps):
        history, memo = [UserMessage("Go.")], {}
        for _ in range(steps):
            request = Request(system="", messages=history, tools=[], max_output_tokens=99, memo=memo)
            message = (await model.stream(request, lambda kind, piece: None)).message
            history += [message, *(ToolResult(RESULT, call.id, call.name) for call in message.tool_calls)]

    return run


async def measure(name, url, steps):
    run = await tenuto(name, url)
    await run(1)
    start = time.process_time()
    await run(int(steps))
    each = (time.process_time() - start) * 1000 / int(steps)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // (
        2**20 if sys.platform == "darwin" else 2**10
    )
    print(f"{each:8.2f} ms a request {peak:5} MB", flush=True)


def main(steps=1000):
    with subprocess.Popen([sys.executable, __file__, "serve"], stdout=subprocess.PIPE) as server:
        try:
            port = int(server.stdout.readline())
            for api, name in MODELS.items():
                print(f"{api:10}", end="", flush=True)
                where = [name, f"http://127.0.0.1:{port}/{api}", str(steps)]
                subprocess.run([sys.executable, __file__, "measure", *where], check=True)
        finally:
            server.terminate()


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["serve"]:
            asyncio.run(serve())
        case ["measure", *arguments]:
            asyncio.run(measure(*arguments))
        case arguments:
            main(*arguments)
