"""Requests for Anthropic's Messages API."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar, Final
from urllib.parse import quote

from tenuto.core.messages import PDF, AssistantMessage, File, Image, Message, ToolCall, ToolResult
from tenuto.core.model import Request
from tenuto.models.anthropic.reasoning import Claude
from tenuto.models.anthropic.reply import PAUSED, AnthropicReplyBuilder, text_of
from tenuto.models.base.adapter import Adapter, HttpRequest
from tenuto.models.base.body import (
    NO_TEXT,
    Format,
    Turn,
    as_base64,
    attachments_of,
    fitted_id,
)
from tenuto.models.base.dialect import known_effort
from tenuto.models.base.faults import Refusal
from tenuto.models.base.reply_builder import Json, count, is_unchanged
from tenuto.models.base.schema import closed_schema
from tenuto.models.catalog import Metadata
from tenuto.models.config import ModelConfig
from tenuto.models.providers import Provider
from tenuto.util.patterns import lazy_pattern

_ID = lazy_pattern(r"[a-zA-Z0-9_-]{1,64}")
_CACHE: Final = {"cache_control": {"type": "ephemeral"}}
_THINKING = ("thinking", "redacted_thinking")
_EXPIRING_NOTICES = "mid-conversation-system-clear-at-2026-08-21"
_CONTEXT_EDITS = "context-management-2025-06-27"
_RESULTS_KEPT = 8
_OLD_SAMPLING = frozenset({"temperature", "top_p"})
"""Only models before 4.7 take these, and only in the API's older version."""
_WEB_SEARCH: Final = {"type": "web_search_20250305", "name": "web_search"}
_NO_EXPIRING_NOTICES = lazy_pattern(
    rf"role\W{{0,4}}system|system.{{0,20}}\broles?\b|messages\.\d+\.role|\bclear_at\b|{_EXPIRING_NOTICES}"
)
_NO_CONTEXT_EDITS = lazy_pattern(r"context[_-]management|clear_tool_uses")


class AnthropicModel(Adapter):
    builder = AnthropicReplyBuilder
    sampling_fields: ClassVar = {
        "temperature": "temperature",
        "top_p": "top_p",
        "stop": "stop_sequences",
        "parallel_tool_calls": "disable_parallel_tool_use",
    }
    optional_fields = ("eager_input_streaming", "format")

    def __init__(self, provider: Provider, model: str, config: ModelConfig) -> None:
        super().__init__(provider, model, config)
        self._claude = Claude.named(model)
        self.binds_reasoning = self._claude.binds_reasoning
        # A cloud's client may not pass the beta on. There, a notice is a block of text that stays.
        self._notices_expire = (
            self.binds_reasoning
            and not provider.cloud
            and (config.client is None or type(config.client).__name__ == "AsyncAnthropic")
        )
        self.can_search = provider.cloud != "bedrock" and "Bedrock" not in type(config.client).__name__
        self._server_masks = True
        if self._claude.version >= (4, 7):
            self.dialect.refused |= _OLD_SAMPLING
        self.format = Format(
            self._turn,
            self._reply,
            marks_cache=True,
            resends_notice=self._resends_notice,
            paused_reply=self._paused_reply,
        )

    async def server_metadata(self) -> Metadata:
        entry = await self.fetch(f"/v1/models/{quote(self.model, safe='')}")
        return Metadata(count(entry, "max_input_tokens") or None, count(entry, "max_tokens") or None)

    def learn(self, request: Request, fault: Refusal) -> bool:
        """A model can bind without saying so in its name, and a model or a gateway can lack a beta."""
        if "bound to a different conversation" in fault.text:
            self.binds_reasoning = True
            self._info = self._info and replace(self._info, binds_reasoning=True)
        elif fault.row.adaptable and self._server_masks and _NO_CONTEXT_EDITS.search(fault.text):
            self._server_masks = False
            return True
        elif fault.row.adaptable and self._notices_expire and _NO_EXPIRING_NOTICES.search(fault.text):
            self._notices_expire = False
            return True
        return False

    def write(self, request: Request, stream: bool) -> HttpRequest:
        fields: Json = {"model": self.model, "max_tokens": request.max_output_tokens, "stream": stream}
        fields |= self.sampling(request)
        parallel = fields.pop("disable_parallel_tool_use", True)
        betas = (
            [_EXPIRING_NOTICES] if self._notices_expire and (request.notice or request.past_notices) else []
        )
        if request.system.strip():
            fields["system"] = [{"type": "text", "text": request.system, **_CACHE}]
        if tools := self._declared(request):
            fields["tools"] = tools
            if request.text_only and not request.keep_cache:
                fields["tool_choice"] = {"type": "none"}
            elif not parallel and "disable_parallel_tool_use" not in self.dialect.refused:
                fields["tool_choice"] = {"type": "auto", "disable_parallel_tool_use": True}
        thinking = self._claude.thinking(known_effort(self.effort(request)), request.max_output_tokens)
        if thinking and (not self._claude.thinks_by_budget or self._began_by_thinking(request.messages)):
            fields |= thinking
        # A search's citations are refused beside a format.
        takes_format = self._claude.version >= (4, 5) and not request.web_search
        if takes_format and request.output_schema and (schema := closed_schema(request.output_schema)):
            output_format = {"type": "json_schema", "schema": schema}
            fields["output_config"] = {**fields.get("output_config", {}), "format": output_format}
        if request.clear_results and self._server_masks:
            fields["context_management"] = _clearing(
                self._info.context_window if self._info else 200_000, request
            )
            betas.append(_CONTEXT_EDITS)
        body = self.body(request, fields, "messages")
        headers = {"anthropic-beta": ",".join(betas)} if betas else {}
        if fields.keys() & _OLD_SAMPLING - self.dialect.refused:
            headers["anthropic-version"] = "2023-06-01"
        return HttpRequest("/v1/messages", body, headers)

    def _declared(self, request: Request) -> list[Json]:
        # Without this, the server holds back each argument until it is whole, which can take minutes.
        eager = self.dialect.accepted({"eager_input_streaming": True})
        tools = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.parameters, **eager}
            for tool in request.tools
        ]
        search = {**_WEB_SEARCH, "max_uses": request.max_searches}
        return [*tools, search] if request.web_search and self.can_search else tools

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
            blocks += _blocks(message.content, attachments_of(message))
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

    def _paused_reply(self, message: AssistantMessage) -> list[Json]:
        return self._reply(message, goes_on=True) if PAUSED in (self.native(message) or ())[-1:] else []

    def _reply(self, message: AssistantMessage, goes_on: bool = False) -> list[Json]:
        native: list[Json] = [block for block in self.native(message) or () if block != PAUSED]
        if not is_unchanged(message.content, text_of(native)):
            thoughts = [block for block in native if block["type"] in _THINKING]
            native = [*thoughts, {"type": "text", "text": message.content}]
        if not (goes_on or message.tool_calls):
            # A search that will never be finished is refused.
            answered = {block.get("tool_use_id") for block in native}
            native = [one for one in native if one["type"] != "server_tool_use" or one["id"] in answered]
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


def _blocks(text: str, attachments: Sequence[Image | File] = ()) -> list[Json]:
    pictures = [
        {
            "type": "document" if one.media_type == PDF else "image",
            "source": {"type": "base64", "media_type": one.media_type, "data": as_base64(one)},
            **({"title": one.name[:500]} if isinstance(one, File) and one.name else {}),
        }
        for one in attachments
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


def _clearing(window: int, request: Request) -> Json:
    """The server clears many results at a time, since each clearing costs the cache."""
    last = next((one for one in reversed(request.messages) if isinstance(one, AssistantMessage)), None)
    unread = len(last.tool_calls) if last else 0
    return {
        "edits": [
            {
                "type": "clear_tool_uses_20250919",
                "trigger": {"type": "input_tokens", "value": min(window // 2, 100_000)},
                "keep": {"type": "tool_uses", "value": max(_RESULTS_KEPT, unread)},
                "exclude_tools": ["read_skill"],
                "clear_at_least": {"type": "input_tokens", "value": min(window // 8, 25_000)},
            }
        ]
    }
