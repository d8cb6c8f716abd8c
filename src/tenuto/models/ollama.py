"""Ollama's native API. Its compatible one can't set the window, and drops old messages in silence."""

import re
from dataclasses import replace
from typing import ClassVar

from tenuto.core.errors import ModelError
from tenuto.core.messages import AssistantMessage, Message, ToolCall
from tenuto.core.model import ModelInfo, Reply, Request
from tenuto.core.usage import Usage
from tenuto.models.base.adapter import Adapter, HttpRequest
from tenuto.models.base.body import (
    Format,
    Turn,
    as_base64,
    attachments_of,
    encode,
)
from tenuto.models.base.dialect import known_effort
from tenuto.models.base.faults import Refusal
from tenuto.models.base.reply_builder import Json, ReplyBuilder, count, counted, make_call
from tenuto.models.base.schema import closed_schema
from tenuto.models.config import ModelConfig
from tenuto.models.openai.chat import function_tools
from tenuto.models.providers import Provider

_USUAL_WINDOW = 32_768
"""Ollama allocates the whole window at once, and a model's longest rarely fits in memory."""
_MODELFILE_WINDOW = re.compile(r"^num_ctx\s+(\d{1,9})", re.MULTILINE)


class _OllamaReplyBuilder(ReplyBuilder):
    def __init__(self, api: str, model: str) -> None:
        super().__init__(api, model)
        self._text: list[str] = []
        self._thoughts: list[str] = []
        self._calls: list[ToolCall] = []
        self._usage: Usage | None = None

    def add(self, frame: Json) -> None:
        message = frame.get("message") or {}
        self._thoughts.append(self.emit("reasoning", message.get("thinking") or ""))
        self._text.append(self.emit("text", message.get("content") or ""))
        for call in message.get("tool_calls") or ():
            name, arguments = call["function"]["name"], call["function"].get("arguments")
            self.emit("call", str(arguments))
            self._calls.append(make_call(call.get("id"), name, arguments))
        if frame.get("done"):
            self.ended, self.finish = True, "length" if frame.get("done_reason") == "length" else "stop"
            given, made = count(frame, "prompt_eval_count"), count(frame, "eval_count")
            self._usage = counted(Usage(input_tokens=given, output_tokens=made))

    def reply(self) -> Reply:
        thinking = "".join(self._thoughts)
        native = {"thinking": thinking} if thinking else None
        message = self.message("".join(self._text), self._calls, thinking, native)
        return Reply(message, self._usage, self.finish or "stop")


class OllamaModel(Adapter):
    builder = _OllamaReplyBuilder
    sampling_fields: ClassVar = {name: name for name in ("temperature", "top_p", "seed", "stop")}
    optional_fields = ("format",)
    streams_json_lines = True

    def __init__(self, provider: Provider, model: str, config: ModelConfig) -> None:
        self._asked = config.context_window
        super().__init__(provider, model, replace(config, context_window=self._asked or _USUAL_WINDOW))
        self.url = self.url.rstrip("/").removesuffix("/v1").removesuffix("/api")
        self.format = Format(self._turn, self._reply)

    def learn(self, request: Request, fault: Refusal) -> bool:
        if re.search(r"model \S+ not found", str(fault)):
            raise ModelError(f"Ollama has no model {self.model}. Run: ollama pull {self.model}", "settings")
        if "more system memory" in str(fault):
            cure = f"Lower {self.config.name_of('context_window')}, or choose a smaller model."
            raise ModelError(f"{fault} {cure}", "settings")
        return False

    async def find_info(self) -> ModelInfo:
        """The window is ours to choose, up to what the model was trained for, where Ollama clamps it."""
        info = await super().find_info()
        shown = await self.fetch("/api/show", encode({"model": self.model}))
        facts = shown.get("model_info")
        architecture = facts.get("general.architecture") if isinstance(facts, dict) else None
        trained = count(facts, f"{architecture}.context_length")
        in_modelfile = _MODELFILE_WINDOW.search(str(shown.get("parameters")))
        wanted = self._asked or (in_modelfile and int(in_modelfile[1])) or _USUAL_WINDOW
        window = min(wanted, trained or wanted)
        clamped = (
            f"{self.name} has a window of {window:,} tokens, so the {wanted:,} that were set are not used."
        )
        return replace(
            info, context_window=window, warnings=(clamped,) if self._asked and window < wanted else ()
        )

    def write(self, request: Request, stream: bool) -> HttpRequest:
        window = self._info.context_window if self._info else self.config.context_window
        fields: Json = {
            "model": self.model,
            "stream": stream,
            "options": {
                "num_ctx": window,
                "num_predict": request.max_output_tokens,
                **self.sampling(request),
            },
            "truncate": False,
            "shift": False,
        }
        # Ollama has no tool_choice.
        if request.tools and not request.text_only:
            fields["tools"] = function_tools(request)
        if effort := known_effort(self.effort(request)):
            # gpt-oss takes only a level, and the other models only a switch.
            fields["think"] = effort if "gpt-oss" in self.model else effort != "none"
        # A format leaves the model no way to write a call.
        if (
            request.output_schema
            and "tools" not in fields
            and (schema := closed_schema(request.output_schema))
        ):
            fields["format"] = schema
        system = [{"role": "system", "content": request.system}] if request.system else []
        return HttpRequest("/api/chat", self.body(request, fields, "messages", system))

    def _turn(self, turn: Turn) -> list[Json]:
        items = [
            {**_said("tool", result), "tool_name": result.name, "tool_call_id": result.call_id}
            for result in turn.results
        ]
        items += (_said("user", message) for message in turn.said)
        return [*items, {"role": "user", "content": turn.notice}] if turn.notice else items

    def _reply(self, message: AssistantMessage) -> list[Json]:
        item: Json = {"role": "assistant", "content": message.content, **(self.native(message) or {})}
        if message.tool_calls:
            item["tool_calls"] = [
                {"id": call.id, "function": {"name": call.name, "arguments": call.arguments}}
                for call in message.tool_calls
            ]
        return [item]


def _said(role: str, message: Message) -> Json:
    images = [as_base64(image) for image in attachments_of(message)]
    return {"role": role, "content": message.content, **({"images": images} if images else {})}
