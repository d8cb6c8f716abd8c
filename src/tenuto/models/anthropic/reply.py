"""Reading a reply of Anthropic's Messages API."""

from collections import defaultdict

from tenuto.core.errors import ModelError
from tenuto.core.model import DeltaKind, Finish, Reply
from tenuto.core.usage import Usage
from tenuto.models.base.reply_builder import Json, ReplyBuilder, count, counted, make_call

_FINISHES: dict[str, Finish] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "pause_turn": "length",
    "refusal": "refusal",
}
_DELTAS: dict[str, tuple[str, DeltaKind]] = {
    "text_delta": ("text", "text"),
    "thinking_delta": ("thinking", "reasoning"),
    "input_json_delta": ("partial_json", "call"),
    "signature_delta": ("signature", "ping"),
}


class AnthropicReplyBuilder(ReplyBuilder):
    def __init__(self, api: str, model: str) -> None:
        super().__init__(api, model)
        self._blocks: dict[int, Json] = {}
        self._pieces: defaultdict[tuple[int, str], list[str]] = defaultdict(list)
        self._usage: Json = {}
        self._cleared = 0
        self._stop_reason: str | None = None

    def add(self, frame: Json) -> None:
        match frame.get("type"):
            case "content_block_delta":
                delta = frame["delta"]
                if delta["type"] in _DELTAS:
                    name, kind = _DELTAS[delta["type"]]
                    self._pieces[frame["index"], name].append(self.emit(kind, delta[name]))
            case "content_block_start":
                self._start(frame["index"], frame["content_block"])
            case "message_start":
                self._add_totals(frame["message"])
            case "message_delta":
                self._add_totals({**frame, **frame["delta"]})
            case "message_stop":
                self._end()
            case "message" | None if "content" in frame:
                for index, block in enumerate(frame["content"]):
                    self._start(index, block)
                self._add_totals(frame)
                self._end()

    def _start(self, index: int, block: Json) -> None:
        self._blocks[index] = block
        self.emit("text", block.get("text") or "")
        self.emit("reasoning", block.get("thinking") or "")

    def _add_totals(self, message: Json) -> None:
        """Counts are cumulative, so a later one replaces an earlier."""
        self.begun = True
        self._usage |= {
            key: value for key, value in (message.get("usage") or {}).items() if value is not None
        }
        self._stop_reason = message.get("stop_reason") or self._stop_reason
        if edits := (message.get("context_management") or {}).get("applied_edits"):
            self._cleared = sum(count(edit, "cleared_input_tokens") for edit in edits)

    def _end(self) -> None:
        self.ended = True
        if self._stop_reason:
            self.finish = _FINISHES.get(self._stop_reason, "stop")

    def reply(self) -> Reply:
        for (index, name), pieces in self._pieces.items():
            self._blocks[index][name] = (self._blocks[index].get(name) or "") + "".join(pieces)
        blocks, calls = list(self._blocks.values()), []
        for block in blocks:
            if block["type"] == "tool_use":
                given = block.pop("input", None)
                arguments = block.pop("partial_json", "") or given
                calls.append(make_call(block.pop("id", ""), block.pop("name"), arguments))
        text = "".join(block["text"] for block in blocks if block["type"] == "text")
        if self._stop_reason == "model_context_window_exceeded" and not (text.strip() or calls):
            raise ModelError(f"{self._model} filled its window before it answered.", "overflow", billed=True)
        reasoning = "\n\n".join(block["thinking"] for block in blocks if block.get("thinking"))
        # Thinking that the output cap cut off has no signature, and would be refused.
        kept = [block for block in blocks if block["type"] != "thinking" or block.get("signature")]
        message = self.message(text, calls, reasoning, kept)
        return Reply(message, _usage(self._usage), self.finish or "stop", cleared_tokens=self._cleared)


def _usage(usage: Json) -> Usage | None:
    read, written = count(usage, "cache_read_input_tokens"), count(usage, "cache_creation_input_tokens")
    thinking = count(usage, "output_tokens_details", "thinking_tokens")
    given = count(usage, "input_tokens") + read + written
    return counted(Usage(given, read, written, count(usage, "output_tokens"), thinking))
