"""Reading a reply of Anthropic's Messages API."""

from collections import defaultdict

from tenuto.core.errors import ModelError
from tenuto.core.model import DeltaKind, Finish, Reply
from tenuto.core.usage import Usage
from tenuto.models.base.reply_builder import Json, ReplyBuilder, count, counted, make_call
from tenuto.util.text import one_line

PAUSED = {"type": "paused"}
"""Ends the stored blocks of a paused reply. It is never sent."""
_FINISHES: dict[str, Finish] = {
    "max_tokens": "length",
    "model_context_window_exceeded": "length",
    "pause_turn": "paused",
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
        self._has_text = False
        self._stop_reason: str | None = None

    def add(self, frame: Json) -> None:
        match frame.get("type"):
            case "content_block_delta":
                delta = frame["delta"]
                if delta["type"] in _DELTAS:
                    name, kind = _DELTAS[delta["type"]]
                    self._pieces[frame["index"], name].append(self.emit(kind, delta[name]))
                elif delta["type"] == "citations_delta":
                    block = self._blocks[frame["index"]]
                    block["citations"] = [*(block.get("citations") or ()), delta["citation"]]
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
        before = self._blocks.get(index - 1, {})
        self._blocks[index] = block
        self.in_call = block["type"] in ("tool_use", "server_tool_use")
        if block["type"] == "text" and before.get("type") == "web_search_tool_result" and self._has_text:
            self.emit("text", "\n\n")
        self._has_text |= block["type"] == "text"
        self.emit("text", block.get("text") or "")
        self.emit("reasoning", block.get("thinking") or "")

    def _add_totals(self, message: Json) -> None:
        """Counts are cumulative, so a later one replaces an earlier."""
        self.begun = True
        self._usage |= {
            key: value for key, value in (message.get("usage") or {}).items() if value is not None
        }
        self._stop_reason = message.get("stop_reason") or self._stop_reason
        if isinstance(details := message.get("stop_details"), dict):
            parts = (str(details[key]) for key in ("category", "explanation") if details.get(key))
            self.refusal = one_line(": ".join(parts), 400)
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
            elif block["type"] == "server_tool_use" and (arguments := block.pop("partial_json", "")):
                block["input"] = make_call("", "", arguments).arguments
        text = text_of(blocks)
        self._add_searches(blocks)
        if self._stop_reason == "model_context_window_exceeded" and not (text.strip() or calls):
            raise ModelError(f"{self._model} filled its window before it answered.", "overflow", billed=True)
        reasoning = "\n\n".join(block["thinking"] for block in blocks if block.get("thinking"))
        # Thinking that the output cap cut off has no signature, and would be refused.
        kept = [block for block in blocks if block["type"] != "thinking" or block.get("signature")]
        message = self.message(text, calls, reasoning, [*kept, PAUSED] if self.finish == "paused" else kept)
        return Reply(message, _usage(self._usage), self.finish or "stop", cleared_tokens=self._cleared)

    def _add_searches(self, blocks: list[Json]) -> None:
        results = [block["content"] for block in blocks if block["type"] == "web_search_tool_result"]
        found = [result for result in results if isinstance(result, list)]
        self.searches = count(self._usage, "server_tool_use", "web_search_requests") or len(found)
        cited = [citation for block in blocks for citation in block.get("citations") or ()]
        for page in cited or [page for result in found for page in result]:
            self.add_source(page.get("url"), page.get("title"))


def text_of(blocks: list[Json]) -> str:
    """Citations split a sentence into blocks, so only a search starts a new paragraph."""
    pieces: list[str] = []
    for before, block in zip([{}, *blocks], blocks, strict=False):
        if block["type"] == "text":
            after_search = pieces and before.get("type") == "web_search_tool_result"
            pieces += ("\n\n" if after_search else "", block["text"])
    return "".join(pieces)


def _usage(usage: Json) -> Usage | None:
    read, written = count(usage, "cache_read_input_tokens"), count(usage, "cache_creation_input_tokens")
    thinking = count(usage, "output_tokens_details", "thinking_tokens")
    given = count(usage, "input_tokens") + read + written
    return counted(Usage(given, read, written, count(usage, "output_tokens"), thinking))
