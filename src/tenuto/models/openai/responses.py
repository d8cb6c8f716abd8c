"""Requests for OpenAI's Responses API. Nothing is stored at OpenAI: each request carries the history."""

import re
from collections.abc import Sequence

from tenuto.core.errors import ModelError
from tenuto.core.messages import AssistantMessage, Image, ToolCall
from tenuto.core.model import Request
from tenuto.models.base.adapter import HttpRequest
from tenuto.models.base.body import (
    NO_TEXT,
    Format,
    Turn,
    as_data_url,
    encode,
    fitted_id,
    images_of,
    request_body,
)
from tenuto.models.base.reply_builder import Json
from tenuto.models.base.schema import object_schema
from tenuto.models.config import ModelConfig
from tenuto.models.openai.common import BREAKPOINT, NEEDS_BREAKPOINTS, OpenAIFamily, cache_key
from tenuto.models.openai.responses_reply import ResponsesReplyBuilder, text_of
from tenuto.models.providers import Provider

_ID = re.compile(r"[\w.:-]{1,64}", re.ASCII)
_NEVER_REASONS = re.compile(r"gpt-[34]|chatgpt|.*-chat")


class ResponsesModel(OpenAIFamily):
    builder = ResponsesReplyBuilder

    def __init__(self, provider: Provider, model: str, settings: ModelConfig) -> None:
        super().__init__(provider, model, settings)
        self._format = Format(self._turn, self._reply, marks_cache=bool(NEEDS_BREAKPOINTS.match(model)))
        self._summary: Json = {"summary": "auto"}

    def learn(self, fault: ModelError) -> ModelError:
        # Only verified organisations get summaries, and a run needs none.
        if "reasoning summaries" in str(fault):
            self._summary = {}
        return fault

    def write(self, request: Request, stream: bool) -> HttpRequest:
        # The API refuses a cap below 16.
        cap = max(request.max_output_tokens, 16)
        fields: Json = {"model": self.model, "max_output_tokens": cap, "stream": stream, "store": False}
        if request.system:
            fields["instructions"] = request.system
        if request.tools:
            fields["tools"] = _tools(request)
            if request.text_only:
                fields["tool_choice"] = "none"
        if not _NEVER_REASONS.match(self.model):
            fields["include"] = ["reasoning.encrypted_content"]
        if request.reasoning:
            summary = {} if request.reasoning == "none" else self._summary
            fields["reasoning"] = {"effort": request.reasoning, **summary}
        if request.conversation:
            fields["prompt_cache_key"] = cache_key(request)
        return HttpRequest("/responses", request_body(request, self._format, fields, "input"))

    def _turn(self, turn: Turn) -> list[Json]:
        items: list[Json] = [
            {
                "type": "function_call_output",
                "call_id": fitted_id(result.call_id, _ID, 24),
                "output": self._content(result.content, result.images),
            }
            for result in turn.results
        ]
        items += (
            {"role": "user", "content": self._content(said.content, images_of(said))} for said in turn.said
        )
        if turn.breakpoint and items:
            items[-1]["content" if turn.said else "output"][-1].update(BREAKPOINT)
        return [*items, {"role": "user", "content": turn.notice}] if turn.notice else items

    def _content(self, text: str, images: Sequence[Image]) -> str | list[Json]:
        if not images and not self._format.marks_cache:
            return text or NO_TEXT
        pictures = [
            {"type": "input_image", "image_url": as_data_url(image), "detail": "auto"} for image in images
        ]
        return [*pictures, {"type": "input_text", "text": text or NO_TEXT}]

    def _reply(self, message: AssistantMessage) -> Sequence[object]:
        """One response's items need each other, so they go back together or not at all."""
        native: list[Json] = self.native(message) or []
        slots = sum(item["type"] == "function_call" for item in native)
        if native and slots == len(message.tool_calls) and text_of(native) == message.content:
            calls = iter(message.tool_calls)
            return [
                {**item, **_call(next(calls))} if item["type"] == "function_call" else item for item in native
            ]
        text: Json = {
            "type": "message",
            "role": "assistant",
            "content": message.content or NO_TEXT,
        }
        return [
            *([text] if message.content or not message.tool_calls else []),
            *map(_call, message.tool_calls),
        ]


def _call(call: ToolCall) -> Json:
    return {
        "type": "function_call",
        "call_id": fitted_id(call.id, _ID, 24),
        "name": call.name,
        "arguments": encode(call.arguments).decode(),
    }


def _tools(request: Request) -> list[Json]:
    # Strict mode, the default here, would make each optional parameter required.
    return [
        {
            "type": "function",
            "name": tool.name,
            "description": tool.description,
            "parameters": object_schema(tool.parameters),
            "strict": False,
        }
        for tool in request.tools
    ]
