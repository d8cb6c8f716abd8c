"""What the app has to show. The rest of the app writes here, and only the screen draws it."""

import asyncio
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

from tenuto.terminal.input.question import Choice, Question
from tenuto.terminal.render.lines import Line, paragraphs
from tenuto.terminal.render.theme import BAD, CAUTION, DIM, PLAIN

HINT_SECONDS = 2.0
AWAY_SECONDS = 5.0
"""Someone who has pressed no key for this long may be looking elsewhere."""


@dataclass(slots=True)
class View:
    width: Callable[[], int] = lambda: 80
    changed: Callable[[], None] = lambda: None
    finished: list[Line] = field(default_factory=list)
    """To be printed once, above the live area."""
    live: Callable[[], list[Line]] = list
    status: Callable[[], list[Line]] = list
    question: Question | None = None
    skills: dict[str, str] = field(default_factory=dict)
    """Each skill's description, by its slash command."""
    draft: str = ""
    """Text to put back in the prompt."""
    alert: str = ""
    """To be sent as a bell and a desktop notification."""
    last_key: float = field(default_factory=time.monotonic)
    _hint: tuple[str, float] = ("", 0.0)
    _after_gap: bool = False
    _asking: asyncio.Lock = field(default_factory=asyncio.Lock)

    def show(self, lines: Iterable[Line], *, gap: bool = True) -> None:
        if lines := list(lines):
            self.finished += [[], *lines] if gap and not self._after_gap else lines
            self._after_gap = not lines[-1]
            self.changed()

    def note(self, text: str) -> None:
        self.show(paragraphs((DIM, "· "), DIM, text, self.width()))

    def warn(self, text: str) -> None:
        self.show(paragraphs((CAUTION, "! "), PLAIN, text, self.width()))

    def error(self, text: str) -> None:
        self.show(paragraphs((BAD, "✗ "), BAD, text, self.width()))

    def hint(self, text: str) -> None:
        self._hint = text, time.monotonic() + HINT_SECONDS
        self.changed()

    def current_hint(self) -> str:
        return self._hint[0] if time.monotonic() < self._hint[1] else ""

    def notify_if_away(self, text: str) -> bool:
        if away := time.monotonic() - self.last_key >= AWAY_SECONDS:
            self.alert = text
            self.changed()
        return away

    def note_key(self) -> None:
        self.last_key = time.monotonic()

    def dismiss_optional(self) -> None:
        if self.question and self.question.optional:
            self.question.settle(None)

    async def ask(self, question: Question) -> int | str | None:
        """One at a time. `None` if it was dismissed."""
        async with self._asking:
            self.question = question
            self.changed()
            try:
                return await question.answer
            finally:
                self.question = None
                self.changed()

    async def pick(self, title: str, choices: Sequence[Choice], *, unprompted: bool = False) -> int | None:
        answer = await self.ask(Question(title, choices, unprompted=unprompted))
        return answer if isinstance(answer, int) else None

    async def read(self, title: str) -> str:
        return str(await self.ask(Question(title)) or "")
