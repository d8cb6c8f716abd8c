"""A question that takes the prompt's place: a list to pick from, or a line of text."""

import asyncio
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from tenuto.terminal.render.lines import Line, cells, clipped, width_of
from tenuto.terminal.render.theme import BOLD, DIM, PLAIN, STRONG


@dataclass(frozen=True, slots=True)
class Choice:
    label: str
    key: str = ""
    """A letter that picks it, as its number does."""
    detail: str = ""
    word: str = ""
    """Typed out and sent, it picks the choice. So does its first letter."""
    numbered: bool = True
    """False for one that is only sometimes offered, so that the others keep their numbers."""


YES = Choice("Yes", "y", word="yes")


@dataclass(slots=True, eq=False)
class Question:
    title: str
    choices: Sequence[Choice] = ()
    """With none, the answer is typed."""
    body: Callable[[int], list[Line]] | None = None
    """What must be read first, at a given width. It is never cut short."""
    unprompted: bool = False
    """The user didn't ask for it, so keys that are already on their way are not meant for it."""
    optional: bool = False
    """A new message dismisses it."""
    notifies: bool = False
    """A user who is away is notified of it, once."""
    escape: str = "dismisses"
    selected: int = 0
    shown_at: float | None = None
    fresh: bool = False
    """What the prompt holds was begun with the question on screen."""
    armed: bool = False
    answer: asyncio.Future[int | str | None] = field(default_factory=asyncio.Future)

    def settle(self, answer: int | str | None) -> None:
        if not self.answer.done():
            self.answer.set_result(answer)

    def move(self, step: int) -> None:
        self.selected = (self.selected + step) % len(self.choices)

    def index_of(self, key: str) -> int | None:
        named = (i for i, choice in enumerate(self.choices) if key.lower() in (self._mark(i), choice.key))
        return next(named, None)

    def index_of_word(self, typed: str) -> int | None:
        typed = typed.strip(" ").lower()
        named = (
            i for i, each in enumerate(self.choices) if typed in (self._mark(i), each.word, each.word[:1])
        )
        return next(named, None) if typed and self.fresh else None

    def lines(self, width: int, rows: int, active: bool) -> list[Line]:
        """The title, and the choices around the selected one."""
        room = max(min(rows - 1, 9), 1)
        first = max(min(self.selected - room // 2, len(self.choices) - room), 0)
        more = f"  {self.selected + 1} of {len(self.choices)}" if len(self.choices) > room else ""
        shown: list[Line] = [[(BOLD, f"  {self.title}"), (DIM, more)]]
        visible = list(enumerate(self.choices))[first : first + room]
        details = max((cells(choice.detail) for _, choice in visible), default=0)
        longest = max((cells(choice.label) for _, choice in visible), default=0)
        column = min(longest, max(width - details - 8, width // 2))
        for index, choice in visible:
            chosen = active and index == self.selected
            style = STRONG if chosen else PLAIN if active else DIM
            label = clipped([(style, choice.label)], column if choice.detail else width)
            detail = f" ({choice.key})" if choice.key and choice.numbered else ""
            detail += " " * (column - width_of(label)) + f"  {choice.detail}" if choice.detail else ""
            shown.append([(style, f"{'›' if chosen else ' '} {self._mark(index)}. "), *label, (DIM, detail)])
        return [clipped(line, width) for line in shown]

    def _mark(self, index: int) -> str:
        """The choice's number, or its key if it has no number."""
        choice = self.choices[index]
        return (
            str(sum(each.numbered for each in self.choices[: index + 1])) if choice.numbered else choice.key
        )
