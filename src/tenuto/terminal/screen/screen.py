"""Drawing: finished lines are printed once, and only the live area below them is ever redrawn."""

import asyncio
import sys
import time
from typing import TextIO

from prompt_toolkit.application import Application

from tenuto.terminal.controller import Controller
from tenuto.terminal.input.editor import Editor
from tenuto.terminal.input.keys import key_bindings
from tenuto.terminal.input.paste import PasteAwareInput
from tenuto.terminal.render.theme import FRAME_SECONDS
from tenuto.terminal.screen.layout import Frame, build_layout, compose
from tenuto.terminal.screen.output import FrameOutput

_REDRAW_SECONDS = 0.03
_DRAG_SECONDS = 0.25
"""The live area stays blank until the window has kept its width this long. Each frame that a terminal
rewraps grows upwards, and what that pushes into the scrollback can't be erased."""


class Screen:
    def __init__(self, editor: Editor, controller: Controller, stream: TextIO) -> None:
        self._editor, self._view, self._busy = editor, editor.view, controller.busy
        self._frame, self._output = Frame(), FrameOutput(stream)
        self._width, self._steady_at = self._output.get_size().columns, 0.0
        self.drawn = asyncio.Event()
        self._app: Application[None] = Application(
            build_layout(self._frame, editor),
            key_bindings=key_bindings(editor, controller),
            input=PasteAwareInput(sys.stdin),
            output=self._output,
            color_depth=self._output.get_default_color_depth(),
            include_default_pygments_style=False,
            erase_when_done=True,
            min_redraw_interval=_REDRAW_SECONDS,
            before_render=self._before_frame,
            after_render=self._after_frame,
        )
        # A lone Esc is told from Alt+key, and from an arrow key's code, by what follows within these.
        self._app.ttimeoutlen, self._app.timeoutlen = 0.05, 0.2
        self._app.key_processor.after_key_press += lambda _: self._view.note_key()
        # A line that reaches the last column wraps early in some terminals.
        self._view.width = lambda: max(self._output.get_size().columns - 1, 8)
        self._view.changed = self._app.invalidate

    async def run(self) -> None:
        """Draw until cancelled, or until the terminal is gone."""
        try:
            await self._app.run_async(self._start_clock, set_exception_handler=False, handle_sigint=False)
        except EOFError:
            pass
        finally:
            self._output.release()
            self._app.renderer.reset()

    def print_rest(self) -> None:
        lines, self._view.finished = self._view.finished, []
        self._output.print_lines(lines)
        self._output.flush()

    def _start_clock(self) -> None:
        async def tick() -> None:
            moving: object = False
            while True:
                await asyncio.sleep(FRAME_SECONDS)
                was_moving, moving = moving, self._busy() or self._view.current_hint() or self._view.question
                if moving or was_moving:
                    self._app.invalidate()

        self._app.create_background_task(tick())

    def _before_frame(self, _: object) -> None:
        view = self._view
        self._output.hold()
        if view.draft:
            self._editor.buffer.insert_text(view.draft, fire_event=False)
            view.draft = ""
        rows, columns = self._output.get_size()
        if columns != self._width:
            self._width, self._steady_at = columns, time.monotonic() + _DRAG_SECONDS
            asyncio.get_running_loop().call_later(_DRAG_SECONDS + _REDRAW_SECONDS, view.changed)
        if time.monotonic() < self._steady_at:
            self._frame.above, self._frame.below, self._frame.placeholder = [[]], [], ""
        else:
            self._editor.arm()
            compose(self._frame, self._editor, rows, self._busy())
        if view.finished:
            self._app.renderer.erase()
            self.print_rest()
        if view.alert:
            self._output.notify(view.alert)
            view.alert = ""

    def _after_frame(self, _: object) -> None:
        self._output.release()
        self.drawn.set()
