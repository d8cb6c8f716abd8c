"""Requests for OpenAI's Responses API. Nothing is stored at OpenAI: each request carries the history."""

import re
from collections.abc import Sequence
from typing import ClassVar

from tenuto.core.messages import PDF, AssistantMessage, File, Image, ToolCall
from tenuto.core.model import Request
from tenuto.models.base.adapter import HttpRequest
from tenuto.models.base.body import (
    NO_TEXT,
    Format,
    Turn,
    as_data_url,
    as_file_part,
    attachments_of,
    encode,
    fitted_id,
)
from tenuto.models.base.faults import Refusal
from tenuto.models.base.reply_builder import Json, is_unchanged
from tenuto.models.config import ModelConfig
from tenuto.models.openai.common import BREAKPOINT, NEEDS_BREAKPOINTS, OpenAIFamily, cache_key, output_format
from tenuto.models.openai.responses_reply import ResponsesReplyBuilder, text_of
from tenuto.models.providers import Provider

_ID = re.compile(r"[\w.:-]{1,64}", re.ASCII)
_NEVER_REASONS = re.compile(r"gpt-[34]|chatgpt|.*-chat")


class ResponsesModel(OpenAIFamily):
    builder = ResponsesReplyBuilder
    sampling_fields: ClassVar = {name: name for name in ("temperature", "top_p", "parallel_tool_calls")}
    optional_fields = ("summary", "include", "prompt_cache_key", "max_tool_calls", *BREAKPOINT)
    can_search = True

    def __init__(self, provider: Provider, model: str, config: ModelConfig) -> None:
        super().__init__(provider, model, config)
        self.format = Format(self._turn, self._reply, marks_cache=bool(NEEDS_BREAKPOINTS.match(model)))

    def learn(self, request: Request, fault: Refusal) -> bool:
        # Only verified organisations get summaries, and a run needs none.
        if "reasoning summaries" in fault.text:
            self.dialect.refused.add("summary")
        elif request.output_schema and re.search(r"text\.format|response_format", fault.text):
            self.dialect.refused.add("text")
        else:
            return False
        return True

    def write(self, request: Request, stream: bool) -> HttpRequest:
        # The API refuses a cap below 16.
        cap = max(request.max_output_tokens, 16)
        fields: Json = {"model": self.model, "max_output_tokens": cap, "stream": stream, "store": False}
        if request.system:
            fields["instructions"] = request.system
        fields |= self.sampling(request)
        include = [] if _NEVER_REASONS.match(self.model) else ["reasoning.encrypted_content"]
        if tools := [*_tools(request), *([{"type": "web_search"}] if request.web_search else [])]:
            fields["tools"] = tools
            if request.text_only:
                fields["tool_choice"] = "none"
        if request.web_search:
            fields["max_tool_calls"] = request.max_searches
            include.append("web_search_call.action.sources")
        if include:
            fields["include"] = include
        if effort := self.effort(request):
            fields["reasoning"] = {"effort": effort, **({} if effort == "none" else {"summary": "auto"})}
        if output := output_format(request):
            fields["text"] = {"format": {"type": "json_schema", **output}}
        if request.conversation:
            fields["prompt_cache_key"] = cache_key(request)
        return HttpRequest("/responses", self.body(request, fields, "input"))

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
            {"role": "user", "content": self._content(said.content, attachments_of(said))}
            for said in turn.said
        )
        if turn.breakpoint and items:
            items[-1]["content" if turn.said else "output"][-1].update(self.dialect.accepted(BREAKPOINT))
        return [*items, {"role": "user", "content": turn.notice}] if turn.notice else items

    def _content(self, text: str, images: Sequence[Image | File]) -> str | list[Json]:
        if not images and not self.format.marks_cache:
            return text or NO_TEXT
        pictures = [
            {"type": "input_file", **as_file_part(one)}
            if one.media_type == PDF
            else {"type": "input_image", "image_url": as_data_url(one), "detail": "auto"}
            for one in images
        ]
        return [*pictures, {"type": "input_text", "text": text or NO_TEXT}]

    def _reply(self, message: AssistantMessage) -> Sequence[object]:
        """One response's items need each other, so they go back together or not at all."""
        native: list[Json] = self.native(message) or []
        slots = sum(item["type"] == "function_call" for item in native)
        if native and slots == len(message.tool_calls) and is_unchanged(message.content, text_of(native)):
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
            "parameters": tool.parameters,
            "strict": False,
        }
        for tool in request.tools
    ]
