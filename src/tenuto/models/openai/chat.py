"""Requests for OpenAI's Chat Completions, and for the many servers that imitate it."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from tenuto.core.errors import ModelError
from tenuto.core.messages import AssistantMessage, Image
from tenuto.core.model import Request
from tenuto.models.base.adapter import HttpRequest
from tenuto.models.base.body import (
    NO_TEXT,
    Format,
    Turn,
    as_data_url,
    encode,
    fitted_id,
    images_note,
    images_of,
    request_body,
)
from tenuto.models.base.reply_builder import Json
from tenuto.models.base.schema import object_schema
from tenuto.models.catalog import OPENAI_MODEL
from tenuto.models.config import ModelConfig
from tenuto.models.openai.chat_reply import ChatReplyBuilder
from tenuto.models.openai.common import BREAKPOINT, NEEDS_BREAKPOINTS, OpenAIFamily, cache_key
from tenuto.models.providers import Provider

_ID = re.compile(r"[\w.:-]{1,40}", re.ASCII)
_MISTRAL_ID = re.compile(r"[a-zA-Z0-9]{9}")
# Mistral's rules are its tokenizer's, so they hold on any server that runs its models.
_MISTRAL_MODEL = re.compile(r"(?:mis|mix|minis|magis|devs|codes|pix)tral", re.IGNORECASE)
_WANTS_REASONING = re.compile(
    r"reasoning_content.{0,60}(?:passed back|missing)|missing.{0,3}reasoning_content", re.I
)
_WANTS_NEW_CAP = re.compile(r"use \W?max_completion_tokens", re.IGNORECASE)
_GEMINI_UNSIGNED = {"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}}


class ChatModel(OpenAIFamily):
    builder = ChatReplyBuilder

    def __init__(self, provider: Provider, model: str, settings: ModelConfig) -> None:
        super().__init__(provider, model, settings)
        self._mistral = provider.name == "mistral" or bool(_MISTRAL_MODEL.search(model))
        self._openai = provider.catalog == "openai" and (
            self.url == provider.base_url or bool(OPENAI_MODEL.match(model))
        )
        self._cap = "max_completion_tokens" if self._openai else "max_tokens"
        self._marker: Json = {}
        if provider.takes_cache_control and ("claude" in model or NEEDS_BREAKPOINTS.match(model)):
            self._marker = {"cache_control": {"type": "ephemeral"}}
        elif self._openai and NEEDS_BREAKPOINTS.match(model):
            self._marker = BREAKPOINT
        self._format = Format(self._turn, self._reply, marks_cache=bool(self._marker))

    def learn(self, fault: ModelError) -> ModelError:
        """Behind `--base-url` or a deployment's name, only a refusal shows the server's dialect."""
        if fault.kind not in ("permanent", "settings"):
            return fault
        if _WANTS_NEW_CAP.search(said := str(fault)):
            self._cap = "max_completion_tokens"
        elif "stream_options" in said:
            self.provider = replace(self.provider, takes_stream_options=False)
        elif _WANTS_REASONING.search(said):
            self.provider = replace(self.provider, needs_reasoning_field=True)
            # Under a new format, the history is encoded afresh.
            self._format = replace(self._format)
        return fault

    def write(self, request: Request, stream: bool) -> HttpRequest:
        provider = self.provider
        fields: Json = {"model": self.model, self._cap: request.max_output_tokens, "stream": stream}
        if stream and provider.takes_stream_options:
            fields["stream_options"] = {"include_usage": True}
        if request.tools and not (request.text_only and provider.closes_without_tools):
            fields["tools"] = function_tools(request)
            if request.text_only:
                fields["tool_choice"] = "none"
        if request.reasoning and provider.nests_effort:
            fields["reasoning"] = {"effort": request.reasoning}
        elif request.reasoning:
            fields["reasoning_effort"] = request.reasoning
        if request.conversation and (self._openai or provider.takes_cache_key):
            fields["prompt_cache_key"] = cache_key(request)
        system = [{"role": "system", "content": request.system}] if request.system else []
        body = request_body(request, self._format, fields, "messages", system)
        return HttpRequest("/chat/completions", body)

    def _turn(self, turn: Turn) -> list[Json]:
        items: list[Json] = [
            {
                "role": "tool",
                "tool_call_id": self._id(result.call_id),
                "content": self._content(result.content),
            }
            for result in turn.results
        ]
        said = [(images_note(result), result.images) for result in turn.results if result.images]
        said += [(message.content, tuple(images_of(message))) for message in turn.said]
        stored = [*items, *({"role": "user", "content": self._content(*parts)} for parts in said)]
        if turn.breakpoint and stored:
            stored[-1]["content"][-1].update(self._marker)
        if turn.notice:
            stored.append({"role": "user", "content": turn.notice})
        if self._mistral and items and len(stored) > len(items):
            stored.insert(len(items), {"role": "assistant", "content": "OK."})
        return stored

    def _content(self, text: str, images: Sequence[Image] = ()) -> str | list[Json]:
        """A marker needs parts. They are then used throughout, so that only the marker ever moves."""
        if not images and not self._marker:
            return text or NO_TEXT
        pictures = [{"type": "image_url", "image_url": {"url": as_data_url(image)}} for image in images]
        return [*pictures, {"type": "text", "text": text or NO_TEXT}]

    def _reply(self, message: AssistantMessage) -> list[Json]:
        native = self.native(message) or {}
        item: Json = {"role": "assistant", **native.get("message", {}), "content": message.content or None}
        if not message.tool_calls:
            return [{**item, "content": message.content or NO_TEXT}]
        extras: list[Any] = list(native.get("calls", ()))
        if not native and self.model.removeprefix("models/").startswith("gemini-"):
            extras = [_GEMINI_UNSIGNED]
        item["tool_calls"] = []
        for index, call in enumerate(message.tool_calls):
            written: Json = {
                "id": self._id(call.id),
                "type": "function",
                "function": {"name": call.name, "arguments": encode(call.arguments).decode()},
            }
            item["tool_calls"].append({**(extras[index] if index < len(extras) else {}), **written})
        if self.provider.needs_reasoning_field:
            item.setdefault("reasoning_content", "")
        return [item]

    def _id(self, call_id: str) -> str:
        return fitted_id(call_id, _MISTRAL_ID, 9) if self._mistral else fitted_id(call_id, _ID, 24)


def function_tools(request: Request) -> list[Json]:
    return [
        {
            "type": "function",
            "function": {
                "name": tool.name,
                "description": tool.description,
                "parameters": object_schema(tool.parameters),
            },
        }
        for tool in request.tools
    ]
