"""What listeners see of a reply as it comes. Over all of its attempts, they see its text once."""

from collections.abc import Callable
from typing import Self

from tenuto.context.tokens import text_tokens
from tenuto.core.errors import ModelError
from tenuto.core.events import Event, ReasoningDelta, TextDelta, TextDiscarded
from tenuto.core.limits import REPLY_BYTES
from tenuto.core.model import DeltaKind
from tenuto.guards.repetition import SPANS, repeats
from tenuto.loop.step.markup import ThinkingFilter
from tenuto.util.text import MB, encodable

CHECK_EVERY_CHARS = 500


class Repetition(ModelError):
    def __init__(self) -> None:
        super().__init__("The reply repeated itself, and was aborted.", billed=True)


def too_large() -> ModelError:
    return ModelError(f"The reply is larger than {REPLY_BYTES // MB} MB.", "permanent", billed=True)


class DeltaPublisher:
    def __init__(self, record: Callable[[Event], None] | None) -> None:
        self._record = record
        self._shown = ""
        """What an earlier attempt showed, while this one agrees with it."""
        self._pieces: dict[DeltaKind, list[str]] = {"text": []}
        self.restart()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        """If no attempt succeeded, listeners are told to discard its text."""
        self.settle("")

    def restart(self) -> None:
        """Begin another attempt."""
        self._shown = self._shown or self.text()
        self._pieces = {"text": [], "reasoning": [], "call": []}
        self._matched = self._chars = self._checked = 0
        self._thinking = ThinkingFilter()

    def text(self) -> str:
        return "".join(self._pieces["text"])

    def output_tokens(self) -> int:
        return sum(text_tokens("".join(pieces)) for pieces in self._pieces.values())

    def on_delta(self, kind: DeltaKind, text: str) -> None:
        if kind == "text" and not self._thinking.is_done:
            for piece in self._thinking.feed(text):
                self._publish(*piece)
        else:
            self._publish(kind, text)

    def _publish(self, kind: DeltaKind, text: str) -> None:
        if not text:
            return
        self._pieces[kind].append(text)
        self._chars += len(text)
        if self._chars - self._checked >= CHECK_EVERY_CHARS:
            self._check(kind)
        if self._record and kind == "text":
            if new := self._unseen(text) if self._shown else text:
                self._record(TextDelta(encodable(new)))
        elif self._record and kind == "reasoning":
            self._record(ReasoningDelta(encodable(text)))

    def settle(self, text: str) -> None:
        """Leave listeners with exactly this text."""
        shown = encodable(self._shown or self.text())
        self._shown, self._pieces["text"] = "", []
        if self._record and not text.startswith(shown):
            self._record(TextDiscarded())
            shown = ""
        if self._record and len(text) > len(shown):
            self._record(TextDelta(text[len(shown) :]))

    def _check(self, kind: DeltaKind) -> None:
        self._checked = self._chars
        if self._chars > REPLY_BYTES:
            raise too_large()
        # Each piece holds at least one character, and most hold several.
        pieces = self._pieces[kind]
        if kind != "call" and repeats("".join(pieces[-max(SPANS) :])[-max(SPANS) :]):
            raise Repetition

    def _unseen(self, text: str) -> str:
        expected = self._shown[self._matched : self._matched + len(text)]
        if not text.startswith(expected):
            assert self._record
            self._shown = ""
            self._record(TextDiscarded())
            return self.text()
        self._matched += len(expected)
        if self._matched == len(self._shown):
            self._shown = ""
        return text[len(expected) :]
