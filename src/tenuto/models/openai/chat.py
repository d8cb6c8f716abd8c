"""Requests for OpenAI's Chat Completions, and for the many servers that imitate it."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar

from msgspec import structs

from tenuto.core.errors import ModelError
from tenuto.core.messages import PDF, AssistantMessage, File, Image
from tenuto.core.model import Request
from tenuto.models.anthropic.reasoning import Claude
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
    images_note,
)
from tenuto.models.base.faults import Refusal
from tenuto.models.base.reply_builder import Json
from tenuto.models.base.settings import SAMPLING
from tenuto.models.catalog import OPENAI_MODEL
from tenuto.models.config import ModelConfig
from tenuto.models.openai.chat_reply import ChatReplyBuilder
from tenuto.models.openai.common import BREAKPOINT, NEEDS_BREAKPOINTS, OpenAIFamily, cache_key, output_format
from tenuto.models.providers import Provider
from tenuto.util.patterns import lazy_pattern

_ID = lazy_pattern(r"[\w.:-]{1,40}", re.ASCII)
_MISTRAL_ID = lazy_pattern(r"[a-zA-Z0-9]{9}")
# Mistral's rules are its tokenizer's, so they hold on any server that runs its models.
_MISTRAL_MODEL = lazy_pattern(r"(?:mis|mix|minis|magis|devs|codes|pix)tral", re.IGNORECASE)
_WANTS_REASONING = lazy_pattern(
    r"reasoning_content.{0,60}(?:passed back|missing)|missing.{0,3}reasoning_content", re.I
)
_WANTS_NEW_CAP = lazy_pattern(r"use \W?max_completion_tokens", re.IGNORECASE)
_NO_TOOLS_WITH_EFFORT = "Function tools with reasoning_effort are not supported"
_NO_THINKING_PARTS = lazy_pattern(
    r"think.?chunk|reasoning input|type.{1,8}thinking|tag .{1,2}thinking", re.IGNORECASE
)
_THINKING = "thinking parts"
_LOOP_ID = lazy_pattern(r"call(\d{5,9})")
_GEMINI_UNSIGNED = {"extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}}


class ChatModel(OpenAIFamily):
    builder = ChatReplyBuilder
    sampling_fields: ClassVar = {name: name for name in SAMPLING}
    optional_fields: set[str]

    def __init__(self, provider: Provider, model: str, config: ModelConfig) -> None:
        super().__init__(provider, model, config)
        self._mistral = provider.name == "mistral" or bool(_MISTRAL_MODEL.search(model))
        self._openai = provider.catalog in ("openai", "azure") and (
            self.url == provider.base_url or bool(OPENAI_MODEL.match(model))
        )
        self._kimi = "kimi" in model.lower()
        # From GPT-5.6, OpenAI takes tools here only without reasoning.
        self._tools_need_no_effort = self._openai and bool(NEEDS_BREAKPOINTS.match(model))
        self._on_responses = f"{provider.name.removesuffix('-chat')}:{model}"
        self.binds_reasoning = Claude.named(model).binds_reasoning
        self.optional_fields = {
            "stream_options",
            "prompt_cache_key",
            "response_format",
            "cache_control",
            *BREAKPOINT,
        }
        self._cap = "max_completion_tokens" if self._openai else "max_tokens"
        self._marker: Json = {}
        if provider.takes_cache_control and ("claude" in model or NEEDS_BREAKPOINTS.match(model)):
            self._marker = {"cache_control": {"type": "ephemeral"}}
        elif self._openai and NEEDS_BREAKPOINTS.match(model):
            self._marker = BREAKPOINT
        self.format = Format(
            self._turn,
            self._reply,
            marks_cache=bool(self._marker),
            resends_notice=lambda _: self.binds_reasoning,
        )

    def learn(self, request: Request, fault: Refusal) -> bool:
        """Behind a base URL or a deployment's name, only a refusal shows the server's dialect."""
        if "bound to a different conversation" in fault.text:
            self.binds_reasoning = True
            self._info = self._info and replace(self._info, binds_reasoning=True)
        if not fault.row.adaptable:
            return False
        if _WANTS_NEW_CAP.search(fault.text):
            self._cap = "max_completion_tokens"
        elif _WANTS_REASONING.search(fault.text):
            self.provider = structs.replace(self.provider, needs_reasoning_field=True)
        elif _NO_TOOLS_WITH_EFFORT in fault.text and not self._tools_need_no_effort:
            self._tools_need_no_effort = True
        elif self._tools_need_no_effort and request.tools and "effort" in fault.text:
            raise ModelError(
                f"{self.name} can't call tools on Chat Completions. Use {self._on_responses}.", "settings"
            )
        elif (
            self._mistral and _NO_THINKING_PARTS.search(fault.text) and _THINKING not in self.dialect.refused
        ):
            self.dialect.refused.add(_THINKING)
        else:
            return False
        return True

    def effort_hint(self) -> str:
        return f" To reason and call tools, use {self._on_responses}." if self._tools_need_no_effort else ""

    def effort(self, request: Request) -> str | None:
        return "none" if self._tools_need_no_effort and request.tools else super().effort(request)

    def write(self, request: Request, stream: bool) -> HttpRequest:
        provider, effort = self.provider, self.effort(request)
        fields: Json = {"model": self.model, self._cap: request.max_output_tokens, "stream": stream}
        fields |= self.sampling(request)
        if provider.name == "mistral" and "seed" in fields:
            fields["random_seed"] = fields.pop("seed")
        if stream and provider.takes_stream_options:
            fields["stream_options"] = {"include_usage": True}
        if request.tools and not (request.text_only and provider.closes_without_tools):
            fields["tools"] = function_tools(request)
            if request.text_only:
                fields["tool_choice"] = "none"
        else:
            fields.pop("parallel_tool_calls", None)
        if effort == "none" and provider.has_thinking_switch:
            fields["thinking"] = {"type": "disabled"}
        elif effort:
            fields |= (
                {"reasoning": {"effort": effort}} if provider.nests_effort else {"reasoning_effort": effort}
            )
        # Other servers hold the whole reply to the schema, which leaves the model no way to write a call.
        if self._openai and (output := output_format(request)):
            fields["response_format"] = {"type": "json_schema", "json_schema": output}
        if request.conversation and (self._openai or provider.takes_cache_key):
            fields["prompt_cache_key"] = cache_key(request)
        system = [{"role": "system", "content": request.system}] if request.system else []
        return HttpRequest("/chat/completions", self.body(request, fields, "messages", system))

    def _turn(self, turn: Turn) -> list[Json]:
        items: list[Json] = [
            {
                "role": "tool",
                "tool_call_id": self._id(result.call_id, result.name),
                "content": self._content(result.content),
            }
            for result in turn.results
        ]
        said: list[tuple[str, Sequence[Image | File]]] = [
            (images_note(result), result.images) for result in turn.results if result.images
        ]
        said += [(message.content, tuple(attachments_of(message))) for message in turn.said]
        stored = [*items, *({"role": "user", "content": self._content(*parts)} for parts in said)]
        if turn.breakpoint and stored:
            stored[-1]["content"][-1].update(self.dialect.accepted(self._marker))
        if turn.notice:
            stored.append({"role": "user", "content": turn.notice})
        if self._mistral and items and len(stored) > len(items):
            stored.insert(len(items), {"role": "assistant", "content": "OK."})
        return stored

    def _content(self, text: str, attachments: Sequence[Image | File] = ()) -> str | list[Json]:
        """A marker needs parts. They are then used throughout, so that only the marker ever moves."""
        if not attachments and not self._marker:
            return text or NO_TEXT
        parts: list[Json] = [
            {"type": "file", "file": as_file_part(one)}
            if one.media_type == PDF
            else {"type": "image_url", "image_url": {"url": as_data_url(one)}}
            for one in attachments
        ]
        return [*parts, {"type": "text", "text": text or NO_TEXT}]

    def _reply(self, message: AssistantMessage) -> list[Json]:
        native = self.native(message) or {}
        own = dict(native.get("message", {}))
        if self.provider.needs_reasoning_field and not own.get("reasoning_content"):
            own["reasoning_content"] = " "  # DeepSeek V4 Pro is reported to refuse an empty one too.
        # A server may refuse any field of its own reply.
        self.optional_fields.update(own)
        item: Json = {"role": "assistant", **self.dialect.accepted(own)}
        item["content"] = message.content or (None if message.tool_calls else NO_TEXT)
        if native.get("thinking") and _THINKING not in self.dialect.refused:
            thought = {"type": "thinking", "thinking": [{"type": "text", "text": native["thinking"]}]}
            item["content"] = [
                thought,
                *([{"type": "text", "text": item["content"]}] if item["content"] else []),
            ]
        if not message.tool_calls:
            return [item]
        extras: list[Any] = list(native.get("calls", ()))
        if not native and self.model.removeprefix("models/").startswith("gemini-"):
            extras = [_GEMINI_UNSIGNED]
        item["tool_calls"] = []
        for index, call in enumerate(message.tool_calls):
            written: Json = {
                "id": self._id(call.id, call.name),
                "type": "function",
                "function": {"name": call.name, "arguments": encode(call.arguments).decode()},
            }
            item["tool_calls"].append({**(extras[index] if index < len(extras) else {}), **written})
        return [item]

    def _id(self, call_id: str, name: str) -> str:
        if self._kimi and (number := _LOOP_ID.fullmatch(call_id)):
            # Kimi reads a call's name from its id, and copies the form that the history shows it.
            return f"functions.{name}:{int(number[1]) - 1}"
        return fitted_id(call_id, _MISTRAL_ID, 9) if self._mistral else fitted_id(call_id, _ID, 24)


def function_tools(request: Request) -> list[Json]:
    return [
        {
            "type": "function",
            "function": {
                "name": tool.name,
                "description": tool.description,
                "parameters": tool.parameters,
            },
        }
        for tool in request.tools
    ]
