"""Reading a reply of OpenAI's Responses API."""

from collections.abc import Sequence

from tenuto.core.model import DeltaKind, Reply
from tenuto.core.usage import Usage
from tenuto.models.base.faults import ErrorFrame
from tenuto.models.base.reply_builder import Json, ReplyBuilder, amount, count, counted, make_call

_DELTAS: dict[object, DeltaKind] = {
    "response.output_text.delta": "text",
    "response.refusal.delta": "text",
    "response.reasoning_summary_text.delta": "reasoning",
    "response.reasoning_text.delta": "reasoning",
    "response.function_call_arguments.delta": "call",
}
_SENT_BACK = ("reasoning", "message", "function_call", "web_search_call")


class ResponsesReplyBuilder(ReplyBuilder):
    def __init__(self, api: str, model: str) -> None:
        super().__init__(api, model)
        self._items: list[Json] = []
        self._usage: Json = {}
        self._text: list[str] = []

    def add(self, frame: Json) -> None:
        kind = frame.get("type")
        if kind in _DELTAS:
            piece = self.emit(_DELTAS[kind], frame["delta"])
            if _DELTAS[kind] == "text":
                self._text.append(piece)
        elif kind == "response.output_item.added":
            self.begun = True
            if self._text and frame["item"]["type"] == "message":
                self._text.append(self.emit("text", "\n\n"))
        elif kind == "response.output_item.done":
            self._items.append(frame["item"])
        elif kind in ("response.completed", "response.incomplete", "response.failed"):
            self._end({"status": kind.removeprefix("response."), **frame["response"]})
        elif kind == "error":
            raise ErrorFrame(frame)
        elif "output" in frame:
            self._end(frame)
            self.emit("text", text_of(self._items))

    def _end(self, response: Json) -> None:
        status = response.get("status") or "completed"
        if response.get("error") or status not in ("completed", "incomplete"):
            raise ErrorFrame(response.get("error") or f"the reply ended as {status}")
        self.ended, self._usage = True, response.get("usage") or {}
        # An item that the output cap cut off may never have been reported as done.
        if len(output := response.get("output") or []) > len(self._items):
            self._items = output
        reason = (response.get("incomplete_details") or {}).get("reason")
        self.refusal = reason if reason == "content_filter" else ""
        self.finish = (
            "stop" if status == "completed" else "refusal" if reason == "content_filter" else "length"
        )

    def reply(self) -> Reply:
        calls, thoughts, finish = [], [], self.finish or "stop"
        for item in self._items:
            if item["type"] == "function_call":
                item.pop("status", None)
                call_id, arguments = item.pop("call_id", ""), item.pop("arguments", "")
                calls.append(make_call(call_id, item.pop("name"), arguments))
            elif item["type"] == "reasoning":
                thoughts += [part["text"] for part in item.get("summary") or item.get("content") or ()]
            elif item["type"] == "image_generation_call" and item.get("result"):
                self.add_file(item["result"], f"image/{item.get('output_format') or 'png'}")
            elif any(part.get("type") == "refusal" for part in item.get("content") or ()):
                finish = "refusal"
        self._add_searches()
        text = text_of(self._items) or "".join(self._text)
        message = self.message(text, calls, "\n\n".join(thoughts), _resendable(self._items))
        return Reply(message, _usage(self._usage), finish, amount(self._usage.get("cost")))

    def _add_searches(self) -> None:
        actions = [item.get("action") or {} for item in self._items if item["type"] == "web_search_call"]
        # Opening a page, or looking in one, has no fee.
        self.searches = sum(action.get("type", "search") == "search" for action in actions)
        parts = (part for item in self._items if item["type"] == "message" for part in item["content"])
        cited = [note for part in parts for note in part.get("annotations") or () if note.get("url")]
        for page in cited or [page for action in actions for page in action.get("sources") or ()]:
            self.add_source(page.get("url"), page.get("title"))


def text_of(items: Sequence[Json]) -> str:
    """A reply can have several messages, such as a commentary and then the answer."""
    messages = (item["content"] for item in items if item["type"] == "message")
    texts = ("".join(part.get("text") or part.get("refusal") or "" for part in parts) for parts in messages)
    return "\n\n".join(filter(None, texts))


def _resendable(output: list[Json]) -> list[Json]:
    """Reasoning is refused unless it carries its own content and the item that followed it."""
    items = [{key: value for key, value in item.items() if value is not None} for item in output]
    while items and items[-1]["type"] == "reasoning":
        items.pop()
    unencrypted = (
        item for item in items if item["type"] == "reasoning" and not item.get("encrypted_content")
    )
    if any(not item.get("content") for item in unencrypted) or any(
        item["type"] not in _SENT_BACK for item in items
    ):
        return []
    return items


def _usage(usage: Json) -> Usage | None:
    return counted(
        Usage(
            count(usage, "input_tokens"),
            count(usage, "input_tokens_details", "cached_tokens"),
            count(usage, "input_tokens_details", "cache_write_tokens"),
            count(usage, "output_tokens"),
            count(usage, "output_tokens_details", "reasoning_tokens"),
        )
    )
