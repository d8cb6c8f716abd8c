"""Requests for Gemini's generateContent, on Google's own API and on Vertex AI."""

import re
from collections.abc import Sequence
from urllib.parse import quote

from tenuto.core.messages import AssistantMessage, Image, Notice, ToolResult
from tenuto.core.model import Request
from tenuto.models.base.adapter import Adapter, HttpRequest, known_effort
from tenuto.models.base.body import (
    NO_TEXT,
    Format,
    Turn,
    as_base64,
    images_note,
    images_of,
    request_body,
)
from tenuto.models.base.reply_builder import Json, count
from tenuto.models.base.schema import object_schema
from tenuto.models.catalog import Metadata
from tenuto.models.config import ModelConfig
from tenuto.models.gemini.reply import GeminiReplyBuilder, text_of
from tenuto.models.providers import Provider

_UNSIGNED = "skip_thought_signature_validator"
"""What Gemini takes in place of a signature, on a call that another model made."""
_BEFORE_3 = re.compile(r"gemini-[12]\b")
_BUDGETS = {"none": 0, "minimal": 512, "low": 2048, "medium": 8192}
_LEVELS = {"none": "MINIMAL", "minimal": "MINIMAL", "low": "LOW", "medium": "MEDIUM"}


class GeminiModel(Adapter):
    builder = GeminiReplyBuilder

    def __init__(self, provider: Provider, model: str, settings: ModelConfig) -> None:
        super().__init__(provider, model, settings)
        self._path = quote(model if "/" in model else f"models/{model}")
        self._before_3 = bool(_BEFORE_3.search(model))
        self._format = Format(self._turn, self._reply)

    async def server_metadata(self) -> Metadata:
        entry = await self.fetch(self._path)
        return Metadata(count(entry, "inputTokenLimit") or None, count(entry, "outputTokenLimit") or None)

    def write(self, request: Request, stream: bool) -> HttpRequest:
        config: Json = {"maxOutputTokens": request.max_output_tokens}
        if effort := known_effort(request):
            config["thinkingConfig"] = self._thinking(effort)
        fields: Json = {"generationConfig": config}
        if request.system:
            fields["systemInstruction"] = {"parts": [{"text": request.system}]}
        if request.tools:
            declarations = [
                {
                    "name": tool.name,
                    "description": tool.description,
                    "parametersJsonSchema": object_schema(tool.parameters),
                }
                for tool in request.tools
            ]
            fields["tools"] = [{"functionDeclarations": declarations}]
            if request.text_only:
                fields["toolConfig"] = {"functionCallingConfig": {"mode": "NONE"}}
        body = request_body(request, self._format, fields, "contents")
        return HttpRequest(
            self._path + (":streamGenerateContent?alt=sse" if stream else ":generateContent"), body
        )

    def _thinking(self, effort: str) -> Json:
        if "-pro" in self.model and effort in ("none", "minimal"):
            effort = "low"  # The Pro models always think.
        if self._before_3:
            return {"thinkingBudget": _BUDGETS.get(effort, 24_576), "includeThoughts": effort != "none"}
        return {"thinkingLevel": _LEVELS.get(effort, "HIGH"), "includeThoughts": True}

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
            user_parts += [*_inline(images_of(message)), {"text": message.content or NO_TEXT}]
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
        return parts if slots == len(message.tool_calls) and text_of(parts) == message.content else []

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


def _inline(images: Sequence[Image]) -> list[Json]:
    return [{"inlineData": {"mimeType": image.media_type, "data": as_base64(image)}} for image in images]
