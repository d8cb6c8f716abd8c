"""Requests for Anthropic's Messages API."""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Final
from urllib.parse import quote

from tenuto.core.errors import ModelError
from tenuto.core.messages import AssistantMessage, Image, Message, ToolCall, ToolResult
from tenuto.core.model import Request
from tenuto.models.anthropic.reasoning import Claude
from tenuto.models.anthropic.reply import AnthropicReplyBuilder
from tenuto.models.base.adapter import Adapter, HttpRequest, known_effort
from tenuto.models.base.body import (
    NO_TEXT,
    Format,
    Turn,
    as_base64,
    fitted_id,
    images_of,
    request_body,
)
from tenuto.models.base.reply_builder import Json, count
from tenuto.models.base.schema import object_schema
from tenuto.models.catalog import Metadata
from tenuto.models.config import ModelConfig
from tenuto.models.providers import Provider

_ID = re.compile(r"[a-zA-Z0-9_-]{1,64}")
_CACHE: Final = {"cache_control": {"type": "ephemeral"}}
_THINKING = ("thinking", "redacted_thinking")
_EXPIRING_NOTICES = "mid-conversation-system-clear-at-2026-08-21"
_CONTEXT_EDITS = "context-management-2025-06-27"
_RESULTS_KEPT = 8
_NO_EXPIRING_NOTICES = re.compile(
    rf"role\W{{0,4}}system|system.{{0,20}}\broles?\b|messages\.\d+\.role|\bclear_at\b|{_EXPIRING_NOTICES}"
)
_NO_CONTEXT_EDITS = re.compile(r"context[_-]management|clear_tool_uses")


class AnthropicModel(Adapter):
    builder = AnthropicReplyBuilder

    def __init__(self, provider: Provider, model: str, settings: ModelConfig) -> None:
        super().__init__(provider, model, settings)
        self._claude = Claude.named(model)
        self.binds_reasoning = self._claude.binds_reasoning
        # A cloud's client may not pass the beta on. There, a notice is a block of text that stays.
        self._notices_expire = self.binds_reasoning and (
            settings.client is None or type(settings.client).__name__ == "AsyncAnthropic"
        )
        self._server_masks = True
        self._format = Format(self._turn, self._reply, marks_cache=True, resends_notice=self._resends_notice)

    async def server_metadata(self) -> Metadata:
        entry = await self.fetch(f"/v1/models/{quote(self.model, safe='')}")
        return Metadata(count(entry, "max_input_tokens") or None, count(entry, "max_tokens") or None)

    def learn(self, fault: ModelError) -> ModelError:
        """A model can bind without saying so in its name, and a model or a gateway can lack a beta."""
        said = str(fault)
        if "bound to a different conversation" in said:
            self.binds_reasoning = True
            self._info = self._info and replace(self._info, binds_reasoning=True)
        if not self.binds_reasoning or fault.kind not in ("permanent", "settings"):
            return fault
        if _NO_CONTEXT_EDITS.search(said):
            self._server_masks = False
        elif _NO_EXPIRING_NOTICES.search(said):
            # Under a new format, the history is encoded afresh.
            self._notices_expire, self._format = False, replace(self._format)
        return fault

    def write(self, request: Request, stream: bool) -> HttpRequest:
        fields: Json = {"model": self.model, "max_tokens": request.max_output_tokens, "stream": stream}
        betas = (
            [_EXPIRING_NOTICES] if self._notices_expire and (request.notice or request.past_notices) else []
        )
        if request.system.strip():
            fields["system"] = [{"type": "text", "text": request.system, **_CACHE}]
        if request.tools:
            fields["tools"] = _tools(request)
            if request.text_only:
                fields["tool_choice"] = {"type": "none"}
        thinking = self._claude.thinking(known_effort(request), request.max_output_tokens)
        if thinking and (not self._claude.thinks_by_budget or self._began_by_thinking(request.messages)):
            fields |= thinking
        if request.clear_results and self._server_masks:
            fields["context_management"] = _clearing(self._info.context_window if self._info else 200_000)
            betas.append(_CONTEXT_EDITS)
        body = request_body(request, self._format, fields, "messages")
        return HttpRequest("/v1/messages", body, {"anthropic-beta": ",".join(betas)} if betas else {})

    def _began_by_thinking(self, messages: Sequence[Message]) -> bool:
        """Thinking by budget is refused in the middle of a tool loop whose first reply has none."""
        first, answered = None, False
        for message in reversed(messages):
            if isinstance(message, AssistantMessage):
                if not answered:
                    break
                first, answered = message, False
            answered |= isinstance(message, ToolResult)
        return first is None or self._thought(first)

    def _thought(self, reply: AssistantMessage) -> bool:
        return any(block["type"] in _THINKING for block in self.native(reply) or ())

    def _resends_notice(self, reply: AssistantMessage) -> bool:
        """Any model may stand behind an alias, so there a notice stays wherever thinking followed it."""
        may_bind = self.binds_reasoning or not self._claude.is_known
        return self._claude.binds_reasoning or (may_bind and self._thought(reply))

    def _turn(self, turn: Turn) -> list[object]:
        blocks: list[Json] = [_result(result) for result in turn.results]
        for message in turn.said:
            blocks += _blocks(message.content, images_of(message))
        if turn.breakpoint and blocks:
            blocks[-1] |= _CACHE
        # A system message must follow a user message.
        if turn.notice and self._notices_expire and blocks:
            notice: Json = {
                "role": "system",
                "content": turn.notice,
                "clear_at": "next_user_message",
            }
            return [{"role": "user", "content": blocks}, notice]
        return [{"role": "user", "content": blocks + (_blocks(turn.notice) if turn.notice else [])}]

    def _reply(self, message: AssistantMessage) -> list[Json]:
        native: list[Json] = self.native(message) or []
        if "".join(block["text"] for block in native if block["type"] == "text") != message.content:
            thoughts = [block for block in native if block["type"] in _THINKING]
            native = [*thoughts, {"type": "text", "text": message.content}]
        calls = iter(message.tool_calls)
        blocks: list[Json] = []
        for block in native:
            if block["type"] == "tool_use":
                blocks += [{**block, **_use(call)}] if (call := next(calls, None)) else []
            elif block["type"] != "text" or block["text"].strip():
                blocks.append(block)
        blocks += map(_use, calls)
        if not blocks or blocks[-1]["type"] in _THINKING:
            blocks += _blocks(NO_TEXT)
        return [{"role": "assistant", "content": blocks}]


def _blocks(text: str, images: Sequence[Image] = ()) -> list[Json]:
    pictures = [
        {
            "type": "image",
            "source": {"type": "base64", "media_type": image.media_type, "data": as_base64(image)},
        }
        for image in images
    ]
    return [*pictures, {"type": "text", "text": text if text.strip() else NO_TEXT}]


def _use(call: ToolCall) -> Json:
    return {"type": "tool_use", "id": fitted_id(call.id, _ID, 24), "name": call.name, "input": call.arguments}


def _result(result: ToolResult) -> Json:
    block: Json = {"type": "tool_result", "tool_use_id": fitted_id(result.call_id, _ID, 24)}
    if result.is_error:
        block["is_error"] = True
    # An error result may hold only text.
    content = _blocks(result.content, () if result.is_error else result.images)
    return {**block, "content": content if len(content) > 1 else content[0]["text"]}


def _tools(request: Request) -> list[Json]:
    return [
        {"name": tool.name, "description": tool.description, "input_schema": object_schema(tool.parameters)}
        for tool in request.tools
    ]


def _clearing(window: int) -> Json:
    """The server clears many results at a time, since each clearing costs the cache."""
    return {
        "edits": [
            {
                "type": "clear_tool_uses_20250919",
                "trigger": {"type": "input_tokens", "value": min(window // 2, 100_000)},
                "keep": {"type": "tool_uses", "value": _RESULTS_KEPT},
                "clear_at_least": {"type": "input_tokens", "value": min(window // 8, 25_000)},
            }
        ]
    }
