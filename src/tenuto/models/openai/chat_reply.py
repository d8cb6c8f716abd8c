"""Reading a Chat Completions reply, as compatible servers really send it."""

from dataclasses import dataclass, field
from typing import Any

from tenuto.core.model import Finish, Reply
from tenuto.core.usage import Usage
from tenuto.models.base.faults import ErrorFrame
from tenuto.models.base.reply_builder import Json, ReplyBuilder, amount, count, counted, make_call
from tenuto.models.http.sse import decode

_FINISHES: dict[str, Finish] = {"length": "length", "model_length": "length", "content_filter": "refusal"}
_FAILURES = ("error", "network_error", "insufficient_system_resource", "abort")
# Any other field may hold a signature, so it is kept and sent back.
_READ = {"role", "content", "tool_calls", "function_call", "refusal", "images"}
_OUTPUT_ONLY = {"annotations", "audio", "channel", "executed_tools", "index", "prefix", "provider_metadata"}
_NOT_KEPT = frozenset(_READ | _OUTPUT_ONLY | {"name", "token_id", "token_ids", "logprobs"})
_REASONING = ("reasoning_content", "reasoning")
_GROWING = (*_REASONING, "text", "summary")


class _Pieces(list[str]):
    """A text field that grows with each delta."""


@dataclass(slots=True)
class _Call:
    index: object
    id: str = ""
    name: str = ""
    pieces: list[str] = field(default_factory=list)
    parsed: object = None
    """The arguments, from a server that sends an object in place of text."""
    extra: Json = field(default_factory=dict)


class ChatReplyBuilder(ReplyBuilder):
    def __init__(self, api: str, model: str) -> None:
        super().__init__(api, model)
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._calls: list[_Call] = []
        self._at_index: dict[object, _Call] = {}
        self._by_id: dict[str, _Call] = {}
        self._extra: Json = {}
        self._details: list[Json] = []
        self._usage: Json = {}
        self._refused = self._thinks_in_parts = self._has_closing_chunk = False

    def add(self, frame: Json) -> None:
        if usage := frame.get("usage") or (frame.get("x_groq") or {}).get("usage"):
            self._usage = usage
            self._has_closing_chunk = frame.get("choices") == [] and count(usage, "completion_tokens") > 0
        if not (choices := frame.get("choices")):
            return
        choice = choices[0]
        reason = choice.get("finish_reason")
        # Some servers send both fields, one of them blank. A message after deltas only repeats them.
        whole = "message" in choice and (
            "delta" not in choice or (not self.begun and _is_blank(choice["delta"]) and bool(reason))
        )
        self._add_delta(choice.get("message" if whole else "delta") or {}, whole)
        if choice.get("error") or reason in _FAILURES:
            raise ErrorFrame(choice.get("error") or f"the reply ended with {reason}")
        if reason or whole:
            self.finish = _FINISHES.get(reason, self.finish or "stop")
        if reason == "content_filter":
            self.refusal = reason

    def close(self) -> None:
        """Snowflake sends no finish reason. A stream that was cut wouldn't have the closing chunk either."""
        if self.finish is None and self.begun and self._has_closing_chunk:
            self.finish = "stop"

    def _add_delta(self, delta: Json, whole: bool) -> None:
        content = delta.get("content")
        if isinstance(content, list):
            self._add_parts(content)
        elif content:
            self._text.append(self.emit("text", content))
            if len(delta) == 1:
                return
        if refusal := delta.get("refusal"):
            self._refused = True
            self._text.append(self.emit("text", refusal))
        if isinstance(thought := delta.get("reasoning_content") or delta.get("reasoning"), str):
            self._reasoning.append(self.emit("reasoning", thought))
        for position, piece in enumerate(delta.get("tool_calls") or ()):
            self._add_call(piece, position if whole else piece.get("index"), whole)
        # Snowflake sends an empty one with each plain answer.
        if (legacy := delta.get("function_call")) and any(legacy.values()) and not delta.get("tool_calls"):
            self._add_call({"function": legacy}, None, whole)
        for image in delta.get("images") or ():
            header, _, data = image["image_url"]["url"].partition(";base64,")
            if data:
                self.add_file(data, header.removeprefix("data:"))
        for key in delta.keys() - _NOT_KEPT:
            if key == "reasoning_details":
                self._add_details(delta[key] or [], whole)
            else:
                _merge(self._extra, key, delta[key])

    def _add_parts(self, parts: list[Json]) -> None:
        """Mistral's reasoning models send parts in place of text."""
        for part in parts:
            if part.get("type") == "thinking":
                self._thinks_in_parts = True
                self._reasoning += [
                    self.emit("reasoning", inner.get("text", "")) for inner in part["thinking"]
                ]
            else:
                self._text.append(self.emit("text", part.get("text") or ""))

    def _add_call(self, piece: Json, index: object, whole: bool) -> None:
        function = piece.get("function") or {}
        call_id, name = str(piece.get("id") or ""), function.get("name") or ""
        arguments = function.get("arguments")
        call = None if whole else self._continued(index, call_id, name, arguments)
        if call is None:
            call = _Call(index)
            self._calls.append(call)
        self.begun, self.in_call = True, "claude" in self._model
        call.id = call.id or call_id
        self._at_index[index] = self._by_id[call.id] = call
        if name != call.name:
            call.name = name if name.startswith(call.name) else call.name + name
        if not isinstance(arguments, str):
            call.parsed = call.parsed if arguments is None else arguments
        elif arguments:
            # Some servers open a call with "{}" and then stream its real arguments.
            if call.pieces == ["{}"] and arguments.startswith("{"):
                call.pieces.clear()
            call.pieces.append(self.emit("call", arguments))
        for key in piece.keys() - {"id", "index", "type", "function"}:
            _merge(call.extra, key, piece[key])

    def _continued(self, index: object, call_id: str, name: str, arguments: object) -> _Call | None:
        """The call that a delta adds to, if it doesn't start one. Neither ids nor indexes can be trusted."""
        call = self._by_id.get(call_id) if call_id else None
        if index is None:
            call = call or (self._calls[-1] if self._calls else None)
        elif call is None or call.index != index:
            call = self._at_index.get(index)
        if call is None or not name:
            return call
        if call_id and call.id and call_id != call.id:
            return None
        # With the same id or none, a name starts a new call only if the arguments so far are complete.
        opens = not isinstance(arguments, str) or arguments.lstrip()[:1] in ("{", "")
        repeats = call.id and name == call.name and not arguments
        return None if call.name and opens and not repeats and _is_complete(call) else call

    def _add_details(self, details: list[Json], whole: bool) -> None:
        """OpenRouter streams each block of reasoning in pieces, and wants it back joined."""
        for detail in details:
            last = self._details[-1] if self._details and not whole else {}
            same = all(last.get(key) == detail.get(key) for key in ("type", "index"))
            if not (last and same) or "data" in detail or (last.get("signature") and detail.get("text")):
                self._details.append(last := {})
            for key, value in detail.items():
                _merge(last, key, value)

    def reply(self) -> Reply:
        calls = [make_call(call.id, call.name, "".join(call.pieces) or call.parsed) for call in self._calls]
        native: Json = {}
        if fields := _joined(
            {**self._extra, **({"reasoning_details": self._details} if self._details else {})}
        ):
            native["message"] = fields
        if any(call.extra for call in self._calls):
            native["calls"] = [_joined(call.extra) for call in self._calls]
        if self._thinks_in_parts:
            native["thinking"] = "".join(self._reasoning)
        message = self.message("".join(self._text), calls, "".join(self._reasoning), native)
        finish = "refusal" if self._refused else self.finish or "stop"
        return Reply(message, _usage(self._usage), finish, _bill(self._usage))


def _is_blank(delta: Json | None) -> bool:
    return not any(value for key, value in (delta or {}).items() if key != "role")


def _is_complete(call: _Call) -> bool:
    if not call.pieces:
        return call.parsed is not None
    if not call.pieces[-1].rstrip().endswith("}"):
        return False
    text = "".join(call.pieces)
    try:
        decode(text.encode(errors="replace"))
    except ValueError:
        return False
    return True


def _merge(into: Json, key: str, value: Any) -> None:
    held = into.get(key)
    if key in _GROWING and isinstance(value, str):
        into.setdefault(key, _Pieces()).append(value)
    elif isinstance(held, dict) and isinstance(value, dict):
        for inner, item in value.items():
            _merge(held, inner, item)
    elif isinstance(held, list) and isinstance(value, list):
        held += value
    elif value is not None and (value != "" or held is None):
        into[key] = {} if isinstance(value, dict) else value
        if isinstance(value, dict):
            _merge(into, key, value)


def _joined(value: Any) -> Any:
    if isinstance(value, _Pieces):
        return "".join(value)
    if isinstance(value, dict):
        return {key: _joined(item) for key, item in value.items()}
    return [_joined(item) for item in value] if isinstance(value, list) else value


def _usage(usage: Json) -> Usage | None:
    given = count(usage, "prompt_tokens")
    # xAI and Gemini leave reasoning out of the completion, but not out of the total.
    made = max(count(usage, "completion_tokens"), count(usage, "total_tokens") - given)
    cached = count(usage, "prompt_tokens_details", "cached_tokens") or count(usage, "prompt_cache_hit_tokens")
    cached = cached or count(usage, "num_cached_tokens")
    written = count(usage, "prompt_tokens_details", "cache_write_tokens")
    reasoning = count(usage, "completion_tokens_details", "reasoning_tokens")
    return counted(Usage(given, cached, written, made, min(reasoning, made)))


def _bill(usage: Json) -> float | None:
    """With the user's own upstream key, a gateway's `cost` is only its fee."""
    cost = amount(usage.get("cost"))
    if cost is None or not usage.get("is_byok"):
        return cost
    upstream = amount((usage.get("cost_details") or {}).get("upstream_inference_cost"))
    return None if upstream is None else cost + upstream
