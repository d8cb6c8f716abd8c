"""A bare loop on the `openai` SDK that encodes each message once. It has no guards and stores nothing."""

import json

import openai
from openai.types.chat import ChatCompletionChunk

from benchmarks.peers.job import MODEL

PARAMETERS = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
TOOLS = [{"type": "function", "function": {"name": "read_file", "parameters": PARAMETERS}}]
HEAD = json.dumps({"model": MODEL, "tools": TOOLS, "messages": []}).encode()[:-2]


async def build(job, read_file):
    client = openai.AsyncOpenAI(base_url=job.url, api_key="none")

    async def run(prompt):
        history = bytearray(HEAD + json.dumps({"role": "user", "content": prompt}).encode())
        while True:
            body = b"".join((history, b"]}"))
            reply = await client.post("/chat/completions", content=body, cast_to=object)
            message = reply["choices"][0]["message"]
            if not message.get("tool_calls"):
                return message["content"]
            history += b"," + json.dumps(message).encode()
            for call in message["tool_calls"]:
                text = await read_file(**json.loads(call["function"]["arguments"]))
                result = {"role": "tool", "tool_call_id": call["id"], "content": text}
                history += b"," + json.dumps(result).encode()

    async def iterate(prompt):
        body = {"model": MODEL, "stream": True, "messages": [{"role": "user", "content": prompt}]}
        kinds = {"cast_to": ChatCompletionChunk, "stream_cls": openai.AsyncStream[ChatCompletionChunk]}
        stream = await client.post("/chat/completions", body=body, stream=True, **kinds)
        return "".join([choice.delta.content or "" async for chunk in stream for choice in chunk.choices])

    return iterate if job.stream else run
