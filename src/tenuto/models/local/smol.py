"""What SmolLM3 needs beyond Chat Completions, where the server's own switches and parser fall short."""

import json
from dataclasses import replace

from msgspec import structs

from tenuto.core.model import ModelSettings, OnDelta, Reply, Request
from tenuto.models.base.adapter import HttpRequest
from tenuto.models.base.reply_builder import make_call
from tenuto.models.openai.chat import ChatModel

# Allowed more than one call, it guesses at their arguments and goes on until the output cap.
# `parallel_tool_calls: false` doesn't stop that.
_END_OF_CALL = "\n</tool_call>"
# `tool_choice: none` only turns the server's parser off, and the model then writes its call as the summary.
_NO_CALL = {"logit_bias": [["<tool_call>", False], ['{"', False]]}


class SmolChat(ChatModel):
    def write(self, request: Request, stream: bool) -> HttpRequest:
        settings = request.settings or ModelSettings()
        if request.text_only:
            settings = replace(settings, extra_body={**(settings.extra_body or {}), **_NO_CALL})
        else:
            settings = replace(settings, stop=[*(settings.stop or ()), _END_OF_CALL])
        settings = replace(settings, temperature=settings.temperature or 0)
        return super().write(replace(request, settings=settings), stream)

    async def complete(self, request: Request) -> Reply:
        return _with_bare_call(await super().complete(request), request)

    async def stream(self, request: Request, on_delta: OnDelta) -> Reply:
        return _with_bare_call(await super().stream(request, on_delta), request)


def _with_bare_call(reply: Reply, request: Request) -> Reply:
    """It may leave out a call's tags. Only a reply that is nothing else counts, as prose may quote a call."""
    if request.text_only or reply.message.tool_calls:
        return reply
    try:
        written = json.loads(reply.message.content)
    except (ValueError, RecursionError):
        return reply
    match written:
        case {"name": str(name), "arguments": dict(arguments)} if any(t.name == name for t in request.tools):
            calls = (make_call("", name, arguments),)
            return replace(reply, message=structs.replace(reply.message, content="", tool_calls=calls))
    return reply
