"""The prompt's text, and whether a key is meant for it or for a question."""

import time
from pathlib import Path

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import Completion, ThreadedCompleter

from tenuto.terminal.help import COMMANDS
from tenuto.terminal.input.completion import PromptCompleter
from tenuto.terminal.input.history import WorkspaceHistory
from tenuto.terminal.input.paste import Pastes
from tenuto.terminal.input.question import Question
from tenuto.terminal.screen.view import View

QUIET_SECONDS = 0.5
"""Unprompted choices take keys only once they have been on screen this long, with no key pressed."""
_EARLY_ANSWERS = ("y", "n")
"""Alone in the prompt, these are an answer typed just before the question took keys."""


class Editor:
    def __init__(self, workspace: Path, view: View) -> None:
        self.view, self.pastes = view, Pastes()
        self.buffer = Buffer(
            multiline=True,
            history=WorkspaceHistory(workspace, self.pastes.expand),
            completer=ThreadedCompleter(PromptCompleter(workspace, lambda: COMMANDS | view.skills)),
            complete_while_typing=True,
        )
        self.offered = 0
        """The place in the completion menu."""
        self._rest_of_word = ""
        """A choice is made by its first letter, and the user may still type the others."""
        self.buffer.on_text_changed += lambda _: setattr(self, "offered", 0)

    def open_question(self) -> Question | None:
        """The question that keys now go to. While a message is half typed, they stay with that."""
        question = self.view.question
        if not question or question.answer.done():
            return None
        return question if question.armed and not (question.choices and self.buffer.text) else None

    def arm(self) -> None:
        """Called as each frame is drawn."""
        if not (question := self.view.question):
            return
        now = time.monotonic()
        question.shown_at = question.shown_at or now
        if question.notifies and self.view.notify_if_away("Tenuto is waiting for you"):
            question.notifies = False
        text, quiet = self.buffer.text, now - max(question.shown_at, self.view.last_key) >= QUIET_SECONDS
        question.fresh |= not text
        if not question.choices:
            question.armed = question.fresh or not question.unprompted
        elif not text:
            question.armed |= quiet or not question.unprompted
        else:
            question.armed = False
            early = quiet and question.fresh and text.lower() in _EARLY_ANSWERS
            if early and (index := question.index_of(text)) is not None:
                self.take(remember=False)
                self.choose_by_key(question, index)

    def choose_by_key(self, question: Question, index: int) -> None:
        self._rest_of_word = question.choices[index].word[1:]
        question.settle(index)

    def drop_rest_of_word(self) -> None:
        if self.buffer.text.lower() == self._rest_of_word:
            self.buffer.reset()
        self._rest_of_word = ""

    def typed_choice(self) -> int | None:
        question = self.view.question
        return question.index_of_word(self.buffer.text) if question and not question.answer.done() else None

    def completions(self) -> list[Completion]:
        state = self.buffer.complete_state
        return state.completions if state else []

    def accept_completion(self) -> None:
        completion = self.completions()[self.offered % len(self.completions())]
        self.buffer.apply_completion(completion)

    def take(self, *, remember: bool) -> str:
        typed = self.buffer.text
        self.buffer.reset(append_to_history=remember)
        return typed.strip()
