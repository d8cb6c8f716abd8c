"""Reading a reply of Gemini's generateContent."""

from collections.abc import Sequence
from itertools import groupby

from tenuto.core.model import Finish, Reply
from tenuto.core.usage import Usage
from tenuto.models.base.faults import ErrorFrame
from tenuto.models.base.reply_builder import Json, ReplyBuilder, count, counted, make_call
from tenuto.util.text import one_line

# Any other reason is one of Gemini's many filters.
_FINISHES: dict[str, Finish] = {"STOP": "stop", "MAX_TOKENS": "length", "CONTINUATION": "length"}
_FAILURES = (
    "MALFORMED_FUNCTION_CALL",
    "MALFORMED_RESPONSE",
    "MISSING_THOUGHT_SIGNATURE",
    "OTHER",
    "TOO_MANY_TOOL_CALLS",
    "UNEXPECTED_TOOL_CALL",
)


class GeminiReplyBuilder(ReplyBuilder):
    def __init__(self, api: str, model: str) -> None:
        super().__init__(api, model)
        self._parts: list[Json] = []
        self._thoughts: list[str] = []
        self._usage: Json = {}
        self._queries: set[str] = set()

    def add(self, frame: Json) -> None:
        self._usage |= frame.get("usageMetadata") or {}
        if (feedback := frame.get("promptFeedback") or {}).get("blockReason"):
            self.finish, self.refusal = (
                "refusal",
                _explained(feedback["blockReason"], feedback.get("blockReasonMessage")),
            )
        for candidate in (frame.get("candidates") or [])[:1]:
            self.begun = True
            for part in (candidate.get("content") or {}).get("parts") or ():
                self._add_part(part)
            grounding = candidate.get("groundingMetadata") or {}
            self._queries.update(grounding.get("webSearchQueries") or ())
            for page in (chunk.get("web") or {} for chunk in grounding.get("groundingChunks") or ()):
                self.add_source(page.get("uri"), page.get("title"))
            reason = candidate.get("finishReason")
            if reason in _FAILURES:
                raise ErrorFrame(f"the reply ended with {_explained(reason, candidate.get('finishMessage'))}")
            if reason and reason != "FINISH_REASON_UNSPECIFIED":
                self.finish = _FINISHES.get(reason, "refusal")
                self.refusal = (
                    "" if reason in _FINISHES else _explained(reason, candidate.get("finishMessage"))
                )

    def _add_part(self, part: Json) -> None:
        if part.get("thought"):
            self._thoughts.append(self.emit("reasoning", part.get("text") or ""))
        elif "functionCall" in part:
            self.emit("call", str(part["functionCall"].get("args") or "{}"))
        elif "toolCall" in part:
            self._queries.update((part["toolCall"].get("args") or {}).get("queries") or ())
        elif "inlineData" in part:
            self.add_file(part["inlineData"]["data"], part["inlineData"]["mimeType"])
        else:
            self.emit("text", part.get("text") or "")
        if part.get("thoughtSignature") or not (part.get("thought") or part.get("text") == ""):
            self._parts.append(part)

    def reply(self) -> Reply:
        calls, parts = [], list[Json]()
        # Plain text is joined. A signature must stay on the very part that carried it.
        for plain, group in groupby(self._parts, lambda part: part.keys() == {"text"}):
            run = list(group)
            parts += [{"text": "".join(part["text"] for part in run)}] if plain else run
        for part in parts:
            if (call := part.get("functionCall")) is not None:
                calls.append(make_call(call.get("id"), call.pop("name"), call.pop("args", None)))
        self.searches = len(self._queries - {""})
        message = self.message(text_of(parts), calls, "".join(self._thoughts), parts)
        return Reply(message, _usage(self._usage), self.finish or "stop")


def _explained(reason: object, message: object) -> str:
    return one_line(f"{reason}: {message}" if message else str(reason), 400)


def text_of(parts: Sequence[Json]) -> str:
    return "".join(part.get("text") or "" for part in parts if not part.get("thought"))


def _usage(usage: Json) -> Usage | None:
    given = count(usage, "promptTokenCount") + count(usage, "toolUsePromptTokenCount")
    thoughts = count(usage, "thoughtsTokenCount")
    made = count(usage, "candidatesTokenCount") + thoughts
    return counted(Usage(given, count(usage, "cachedContentTokenCount"), 0, made, thoughts))
