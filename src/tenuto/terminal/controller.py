"""What the keys and the status line work on. It is there before the agent has loaded."""

import asyncio
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING

from tenuto.config.settings import Settings
from tenuto.session.meter import Meter
from tenuto.session.modes import MODES, Mode
from tenuto.terminal.help import as_command
from tenuto.terminal.render.lines import Line, clipped
from tenuto.terminal.render.status import status_lines
from tenuto.terminal.render.theme import DIM
from tenuto.terminal.screen.view import View
from tenuto.util.text import one_line

if TYPE_CHECKING:
    from tenuto.terminal.chat import Chat

QUEUED_ROWS = 5


class Controller:
    def __init__(self, settings: Settings, view: View, expand: Callable[[str], str]) -> None:
        self.view, self.expand = view, expand
        self.settings = settings
        """The settings at the start. Once the session has loaded, it holds the current ones."""
        self.mode: Mode = "plan" if settings.plan else settings.permissions
        self.inbox: deque[str] = deque()
        """What was sent, and has not been handled yet."""
        self.wake = asyncio.Event()
        self.leaving = asyncio.Event()
        self.chat: Chat | None = None
        self.job: asyncio.Task[None] | None = None
        view.live, view.status = self._live, self._status

    def send(self, typed: str) -> None:
        if (as_command(typed) or [""])[0] in ("/exit", "/quit"):
            return self.leaving.set()
        self.inbox.append(typed)
        return self.wake.set()

    def busy(self) -> bool:
        return bool(self.inbox or (self.chat and (self.chat.session.run or self.chat.transcript.doing)))

    def interrupt(self) -> None:
        """What was waiting goes back to the prompt, so that nothing starts by itself after a stop."""
        self.view.hint("")
        self.view.draft += "\n".join(self.inbox)
        self.inbox.clear()
        if self.chat and self.chat.session.interrupt():
            return
        if self.view.question:
            self.view.question.settle(None)
        elif self.job:
            self.job.cancel()

    def next_mode(self) -> None:
        modes = list(MODES)
        self.set_mode(modes[(modes.index(self.mode) + 1) % len(modes)])
        name = "Plan mode" if self.mode == "plan" else f"Permissions: {self.mode}"
        self.view.hint(f"{name}. {MODES[self.mode]}")

    def set_mode(self, mode: Mode) -> None:
        self.mode = mode
        if self.chat:
            self.chat.session.set_mode(mode)

    def _status(self) -> list[Line]:
        settings = self.settings
        meter = self.chat.session.meter if self.chat else Meter(settings.budget, settings.model or "")
        jobs = self.chat.session.running_jobs if self.chat else 0
        return status_lines(meter, self.mode, jobs, self.view.width())

    def _live(self) -> list[Line]:
        lines = self.chat.transcript.live() if self.chat else []
        queued = [*(self.chat.transcript.steering if self.chat else ()), *self.inbox]
        rows = [clipped([(DIM, f"  queued › {one_line(text, 400)}")], self.view.width()) for text in queued]
        return [*lines, [], *rows[-QUEUED_ROWS:]] if rows else lines
