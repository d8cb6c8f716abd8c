"""How many tokens a request holds: a guess by kind of character, corrected by the provider's counts."""

import string
from collections.abc import Callable
from math import ceil

from msgspec.json import encode

from tenuto.context.attachments import image_tokens, pdf_tokens
from tenuto.core.events import RequestStarted, SetupChanged
from tenuto.core.messages import PDF, AssistantMessage, Image, Message, Notice, ToolResult, UserMessage
from tenuto.core.model import ModelInfo
from tenuto.core.state import State
from tenuto.core.usage import Usage
from tenuto.util.text import as_notice

REQUEST_TOKENS = 24
MESSAGE_TOKENS = 8
CALL_TOKENS = 20
HIGHEST_RATIO = 4.0
SURPRISE = (3, 2)
"""How many times our guess the uncounted text may really be: before a model's first bill, and after it."""
LEAST_WINDOW = 1_024
MARGIN = 0.35
"""The share that a cap adds to text that no provider has counted. It covers prose at three bytes a token."""

_KINDS = {"a": string.ascii_lowercase, "A": string.ascii_uppercase, "0": string.digits, " ": " \t"}
_KIND_OF = bytes(
    ord("u" if byte > 127 else next((kind for kind, of in _KINDS.items() if chr(byte) in of), "."))
    for byte in range(256)
)


def text_tokens(text: str | bytes) -> int:
    """Prose takes a token for four bytes. Digits, marks, other scripts and mixed case take more."""
    if not text:
        return 0
    kinds = (text if isinstance(text, bytes) else text.encode(errors="replace")).translate(_KIND_OF)
    count = kinds.count
    digits = count(b"0")
    switches = float(count(b"aA"))
    if digits:
        # A letter after a digit suggests a hash. The reverse is common in names too, so it counts less.
        switches += 1.5 * (count(b"0a") + count(b"0A")) + 0.5 * (count(b"a0") + count(b"A0"))
    return ceil((len(kinds) + digits + count(b".")) / 4 + count(b"u") * 0.15 + switches * 1.15)


_ANY_MODEL = ModelInfo()


def message_tokens(message: Message, info: ModelInfo = _ANY_MODEL) -> int:
    tokens = MESSAGE_TOKENS + text_tokens(message.content)
    if isinstance(message, AssistantMessage):
        tokens += text_tokens(message.reasoning) if message.native else 0
        for call in message.tool_calls:
            tokens += CALL_TOKENS + text_tokens(encode((call.id, call.name, call.arguments)))
    elif isinstance(message, UserMessage | ToolResult):
        tokens += sum(image_tokens(image, info) for image in message.images)
    for file in message.files if isinstance(message, UserMessage) else ():
        tokens += pdf_tokens(file.data) if file.media_type == PDF else text_tokens(file.data)
    return tokens


def notice_tokens(notice: str | None) -> int:
    return MESSAGE_TOKENS + text_tokens(notice) if notice else 0


def is_pinned(message: Message, summary: str) -> bool:
    """The user's messages and the summary, which even a shortened request holds."""
    if isinstance(message, Notice):
        return bool(summary) and message.content == as_notice(summary)
    return isinstance(message, UserMessage)


class TokenMeter:
    """The size of one agent's history. It measures each message once."""

    def __init__(
        self, state: State, model: Callable[[], str], info: Callable[[], ModelInfo] = ModelInfo
    ) -> None:
        """`model` names the model that will be asked. Counts by other models are ignored."""
        self._state, self.model, self.info = state, model, info
        self._ratio = 1.0
        """The provider's count over our guess. Never below 1, since new text may be unlike the old."""
        self._setup: SetupChanged | None = None
        self._fixed = REQUEST_TOKENS
        self._measured: dict[int, tuple[Message, int]] = {}
        """Each message's size, by its identity, so that a rewrite needn't measure them all again."""
        self._bill: tuple[str, int] | None = None
        """A model, and the input that it last billed. The same text won't be billed higher next time."""
        self._overhead = 0
        """Billed input that our text can't account for, such as a gateway's own prompt."""
        self._unbilled = self._unbilled_pinned = 0
        """Our guess for the messages added since that bill: all of them, and the pinned ones."""
        self._smallest: tuple[str, int, int] | None = None
        """The model, our guess and its count for the shortest request billed. It shows the overhead best."""
        self._inherited = ""
        self.stuck_at = 0
        """A count that stayed flat while the history doubled. It is likely the server's real window."""
        self._restart()

    def _key(self) -> tuple[int, str, ModelInfo]:
        return self._state.history.epoch, self.model(), self.info()

    def _restart(self) -> None:
        self._epoch = self._key()
        self._ends = [0]
        self._pinned = 0
        self._counted: tuple[RequestStarted, Usage] | None = None
        self._baseline = (0, 0)
        """Our guess and the provider's count for the last request whose count was plausible."""

    def reuse(self, model: Callable[[], str], info: Callable[[], ModelInfo]) -> None:
        """Serve another run of the same conversation, whose model may be another."""
        self.model, self.info, self.stuck_at = model, info, 0

    def inherit(self, parent: "TokenMeter") -> None:
        """Until it has a count of its own, a sub-agent goes by what its parent learned of the same model."""
        parent._update()
        if not self._state.history.counted and parent.model() == self.model():
            self._ratio, self._overhead = parent._ratio, parent._overhead
            self._inherited = self.model() if parent._has_bill() else ""

    def _has_bill(self) -> bool:
        self._update()
        return self.model() in (self._inherited, self._bill and self._bill[0])

    def tokens(self, notice: str | None = None) -> int:
        """The size of the next request."""
        return self._uncounted(notice) + self._baseline[1]

    def margin(self, notice: str | None = None) -> int:
        """The safety margin that a cap adds to `tokens`. Negative if the provider bills far fewer."""
        uncounted = self._uncounted(notice)
        tokens = self._baseline[1] + uncounted
        safe = tokens + ceil(max(uncounted, 0) * MARGIN) + self.overhead()
        new = self._hidden() + self.scaled(self._unbilled + notice_tokens(notice))
        return self._within_bill(safe, new) - tokens

    def overhead(self) -> int:
        """Input that will be billed, and that `tokens` lacks until this history has been counted."""
        return 0 if self._baseline[1] else self._overhead

    def highest(self, notice: str | None) -> int:
        """A size that even unusual text stays under. It is too cautious to stop a run by."""
        uncounted = max(self._uncounted(notice), 0) * SURPRISE[self._has_bill()]
        return self._baseline[1] + self.overhead() + uncounted

    def worst(self, extra: int) -> int:
        """The most that the shortest request, with `extra` tokens added, may be billed."""
        safe = int((self.least() + extra) * (1 + MARGIN)) + self._overhead
        return self._within_bill(safe, self.scaled(self._unbilled_pinned) + extra)

    def fixed(self) -> int:
        """The system prompt and the tools."""
        self._update()
        return self.scaled(self._fixed)

    def total(self) -> int:
        return self.fixed() + self.span(0)

    def least(self) -> int:
        """The shortest request: the system prompt, the tools and the pinned messages."""
        return self.fixed() + self.scaled(self._pinned)

    def span(self, start: int, end: int | None = None) -> int:
        self._update()
        return self.scaled(self._ends[-1 if end is None else end] - self._ends[start])

    def image_tokens(self, image: Image) -> int:
        return image_tokens(image, self.info())

    def guess(self, message: Message) -> int:
        """A message's size before scaling. One that is in the history isn't measured again."""
        known = self._measured.get(id(message))
        return known[1] if known else message_tokens(message, self.info())

    def scaled(self, guess: int) -> int:
        return ceil(guess * self._ratio)

    def guessed(self, tokens: float) -> int:
        """The provider's tokens, as `text_tokens` would count them."""
        return int(tokens / self._ratio)

    def _uncounted(self, notice: str | None) -> int:
        self._update()
        guess = self._fixed + self._ends[-1] + notice_tokens(notice)
        return self._hidden() + self.scaled(guess - self._baseline[0])

    def _hidden(self) -> int:
        """The last reply's reasoning. We can't read it, but it may be sent back and billed as input."""
        return self._counted[1].reasoning_tokens if self._counted else 0

    def _within_bill(self, tokens: int, new: int) -> int:
        if self._bill and self._bill[0] == self.model():
            return min(tokens, self._bill[1] + ceil(new * (1 + MARGIN)))
        return tokens

    def _update(self) -> None:
        history = self._state.history
        known: dict[int, tuple[Message, int]] = {}
        if self._key() != self._epoch:
            known, self._measured = self._measured, {}
            if self.model() != self._epoch[1]:  # What one model billed says nothing of another.
                self._ratio, self._overhead = 1.0, 0
            self._restart()
        if (setup := history.setup) and setup is not self._setup:
            self._setup, self._bill, self._smallest = setup, None, None
            tools = sum(MESSAGE_TOKENS + text_tokens(encode(tool)) for tool in setup.tools)
            self._fixed = REQUEST_TOKENS + text_tokens(setup.system) + tools
        for message in history.messages[len(self._ends) - 1 :]:
            is_known = id(message) in known and not getattr(message, "images", ())  # Models differ on images.
            size = known[id(message)][1] if is_known else self.guess(message)
            self._measured[id(message)] = (message, size)
            self._ends.append(self._ends[-1] + size)
            pinned = size if is_pinned(message, history.summary) else 0
            self._pinned += pinned
            if id(message) not in known:
                self._unbilled += size
                self._unbilled_pinned += pinned
        if (counted := history.counted) and counted is not self._counted and counted[0].model == self.model():
            self._counted = counted
            self._learn(*counted)

    def _learn(self, request: RequestStarted, usage: Usage) -> None:
        history = self._state.history
        guess = self._fixed + self._ends[request.messages] + notice_tokens(request.notice)
        count = usage.input_tokens + history.cleared_tokens
        self._bill, self._overhead = (request.model, count), max(count - int(guess * HIGHEST_RATIO), 0)
        self._unbilled = self._ends[-1] - self._ends[request.messages]
        since = history.messages[request.messages :]
        self._unbilled_pinned = sum(self.guess(m) for m in since if is_pinned(m, history.summary))
        grown, counted = guess - self._baseline[0], count - self._baseline[1]
        # A server that truncates reports a count that has stopped growing with the history.
        if count < guess and counted < grown * 0.4:
            if LEAST_WINDOW <= count < guess / 2 and counted < grown * 0.1:
                self.stuck_at = count
            return
        self._baseline = (guess, usage.input_tokens)
        self._ratio = min(max((count + 50) / (guess + 50), 1.0), HIGHEST_RATIO)
        if not self._smallest or self._smallest[0] != request.model or guess < self._smallest[1]:
            self._smallest = (request.model, guess, count)
        self._overhead = max(self._overhead, self._smallest[2] - self.scaled(self._smallest[1] + 50))
