"""The prompt's text, and whether a key is meant for it or for a question."""

import time
from pathlib import Path

from prompt_toolkit.buffer import Buffer
from prompt_toolkit.completion import Completion, ThreadedCompleter

from tenuto.terminal.completion import PromptCompleter
from tenuto.terminal.history import WorkspaceHistory
from tenuto.terminal.paste import Pastes
from tenuto.terminal.question import Question
from tenuto.terminal.view import View

QUIET_SECONDS = 0.5
"""An unbidden question takes keys only once it has been on screen this long, with no key pressed."""


class Editor:
    def __init__(self, workspace: Path, view: View) -> None:
        self.view, self.pastes = view, Pastes()
        self.buffer = Buffer(
            multiline=True,
            history=WorkspaceHistory(workspace, self.pastes.expand),
            completer=ThreadedCompleter(PromptCompleter(workspace)),
            complete_while_typing=True,
        )
        self.offered = 0
        """The place in the completion menu."""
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
        if question.rings and self.view.call_back("Tenuto is waiting for you"):
            question.rings = False
        if question.choices and self.buffer.text:
            question.armed = False
        elif not question.armed and not (question.unbidden and self.buffer.text):
            quiet = now - max(question.shown_at, self.view.last_key)
            question.armed = quiet >= QUIET_SECONDS or not question.unbidden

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
