"""Requests for Gemini's generateContent, on Google's own API and on Vertex AI."""

import re
from collections.abc import Sequence
from typing import ClassVar
from urllib.parse import quote

from tenuto.core.messages import AssistantMessage, File, Image, Notice, ToolResult
from tenuto.core.model import Request
from tenuto.models.base.adapter import Adapter, HttpRequest
from tenuto.models.base.body import (
    NO_TEXT,
    Format,
    Turn,
    as_base64,
    attachments_of,
    images_note,
)
from tenuto.models.base.dialect import known_effort
from tenuto.models.base.reply_builder import Json, count, is_unchanged
from tenuto.models.base.schema import closed_schema
from tenuto.models.catalog import Metadata
from tenuto.models.config import ModelConfig
from tenuto.models.gemini.reply import GeminiReplyBuilder, text_of
from tenuto.models.providers import Provider

_UNSIGNED = "skip_thought_signature_validator"
"""What Gemini takes in place of a signature, on a call that another model made."""
_BEFORE_3 = re.compile(r"gemini-[12]\b")
_SCHEMA_FIELDS = {"responseMimeType", "responseJsonSchema"}
_BUDGETS = {"none": 0, "minimal": 512, "low": 2048, "medium": 8192}
_LEVELS = {"none": "MINIMAL", "max": "HIGH"}


class GeminiModel(Adapter):
    builder = GeminiReplyBuilder
    sampling_fields: ClassVar = {
        "temperature": "temperature",
        "top_p": "topP",
        "seed": "seed",
        "stop": "stopSequences",
    }
    optional_fields = (
        "includeThoughts",
        "responseMimeType",
        "responseJsonSchema",
        "includeServerSideToolInvocations",
    )
    refused_image_types = ("image/gif",)

    def __init__(self, provider: Provider, model: str, config: ModelConfig) -> None:
        super().__init__(provider, model, config)
        self._path = quote(model if "/" in model else f"models/{model}")
        self._before_3 = bool(_BEFORE_3.search(model))
        # Before Gemini 3, neither a search nor a schema for the answer works beside tools.
        self.can_search = not self._before_3
        self._thinks = "gemini-" in model and "image" not in model and bool(self.dialect.efforts)
        self.format = Format(self._turn, self._reply)

    async def server_metadata(self) -> Metadata:
        entry = await self.fetch(self._path)
        return Metadata(count(entry, "inputTokenLimit") or None, count(entry, "outputTokenLimit") or None)

    def write(self, request: Request, stream: bool) -> HttpRequest:
        config: Json = {"maxOutputTokens": request.max_output_tokens, **self.sampling(request)}
        if effort := known_effort(self.effort(request)):
            config["thinkingConfig"] = self._thinking(effort)
        elif self._thinks:
            config["thinkingConfig"] = {"includeThoughts": True}  # Else its thinking looks like silence.
        takes_schema = not (self._before_3 and request.tools) and not self.dialect.refused & _SCHEMA_FIELDS
        if takes_schema and request.output_schema and (schema := closed_schema(request.output_schema)):
            config |= {"responseMimeType": "application/json", "responseJsonSchema": schema}
        fields: Json = {"generationConfig": config}
        if request.system:
            fields["systemInstruction"] = {"parts": [{"text": request.system}]}
        if request.tools:
            declarations = [
                {"name": tool.name, "description": tool.description, "parametersJsonSchema": tool.parameters}
                for tool in request.tools
            ]
            fields["tools"] = [{"functionDeclarations": declarations}]
            if request.text_only:
                fields["toolConfig"] = {"functionCallingConfig": {"mode": "NONE"}}
        if request.web_search and self.can_search:
            if not request.text_only:
                fields.setdefault("tools", []).append({"googleSearch": {}})
            if "aiplatform" not in self.url and not self.provider.cloud:
                fields.setdefault("toolConfig", {})["includeServerSideToolInvocations"] = True
        method = ":streamGenerateContent?alt=sse" if stream else ":generateContent"
        return HttpRequest(self._path + method, self.body(request, fields, "contents"))

    def _thinking(self, effort: str) -> Json:
        if self._before_3:
            return {"thinkingBudget": _BUDGETS.get(effort, 24_576), "includeThoughts": effort != "none"}
        return {"thinkingLevel": _LEVELS.get(effort, effort.upper()), "includeThoughts": True}

    def _turn(self, turn: Turn) -> list[Json]:
        said = [*turn.said, *([Notice(turn.notice)] if turn.notice else [])]
        # After results, a notice in a part of its own harms the answer, so it ends the last result.
        notices = ""
        while turn.results and said and isinstance(said[0], Notice):
            notices += "\n\n" + said.pop(0).content
        parts = self._native_parts(turn.after) if turn.after else []
        with_ids = any("id" in part.get("functionCall", ()) for part in parts)
        answers = [
            self._answer(result, notices if result is turn.results[-1] else "", with_ids)
            for result in turn.results
        ]
        user_parts: list[Json] = []
        for result in turn.results:
            if result.images and self._before_3:
                user_parts += [*_inline(result.images), {"text": images_note(result)}]
        for message in said:
            user_parts += [*_inline(attachments_of(message)), {"text": message.content or NO_TEXT}]
        return [{"role": "user", "parts": parts} for parts in (answers, user_parts) if parts]

    def _answer(self, result: ToolResult, notices: str, with_id: bool) -> Json:
        outcome = {"error" if result.is_error else "output": result.content + notices}
        answer: Json = {"name": result.name, "response": outcome}
        if with_id:
            answer["id"] = result.call_id
        if result.images and not self._before_3:
            answer["parts"] = _inline(result.images)
        return {"functionResponse": answer}

    def _native_parts(self, message: AssistantMessage) -> list[Json]:
        """The parts as they came, unless the loop has since changed the text or dropped calls."""
        parts: list[Json] = self.native(message) or []
        slots = sum("functionCall" in part for part in parts)
        return (
            parts
            if slots == len(message.tool_calls) and is_unchanged(message.content, text_of(parts))
            else []
        )

    def _reply(self, message: AssistantMessage) -> list[Json]:
        parts = self._native_parts(message)
        if not parts:
            slots: list[Json] = [{"functionCall": {}} for _ in message.tool_calls]
            if slots and not self._before_3:
                slots[0]["thoughtSignature"] = _UNSIGNED
            parts = [{"text": message.content or NO_TEXT}, *slots] if message.content or not slots else slots
        with_ids = any("id" in part.get("functionCall", ()) for part in parts)
        calls = (
            {**({"id": call.id} if with_ids else {}), "name": call.name, "args": call.arguments}
            for call in message.tool_calls
        )
        filled = [{**part, "functionCall": next(calls)} if "functionCall" in part else part for part in parts]
        return [{"role": "model", "parts": filled}]


def _inline(images: Sequence[Image | File]) -> list[Json]:
    return [{"inlineData": {"mimeType": image.media_type, "data": as_base64(image)}} for image in images]
