"""Writing to the terminal: each frame in one piece, so that it doesn't flicker."""

import os
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from typing import TextIO

from prompt_toolkit.data_structures import Size
from prompt_toolkit.output import ColorDepth
from prompt_toolkit.output.vt100 import Vt100_Output
from prompt_toolkit.styles import Attrs, Style

from tenuto.terminal.render.lines import Line, safe

_SHOW_NOTIFICATIONS = ("iTerm.app", "WezTerm", "ghostty", "xterm-kitty")
"""Other terminals print OSC 9, or take it for something else."""


class FrameOutput(Vt100_Output):
    def __init__(self, stream: TextIO) -> None:
        depth = ColorDepth.DEPTH_1_BIT if os.environ.get("NO_COLOR") else ColorDepth.DEPTH_4_BIT
        # Knowing the cursor's row would make the live area fill the rest of the screen.
        super().__init__(stream, self._measure, os.environ.get("TERM"), depth, enable_cpr=False)
        self._held = False

    def hold(self) -> None:
        self._held = True

    def release(self) -> None:
        self._held = False
        self.flush()

    def flush(self) -> None:
        if not self._held:
            with suppress(OSError):  # The window was closed. The run must still record its end.
                super().flush()

    def erase_down(self) -> None:
        """From the second column: in the top left corner, tmux would first copy the screen to scrollback."""
        self.write_raw("\x1b[K\x1b[C\x1b[J\r")

    def print_lines(self, lines: Iterable[Line]) -> None:
        for line in lines:
            current = ""
            for style, text in safe(line):
                if style != current:
                    self.set_attributes(_attributes(current := style), self.get_default_color_depth())
                self.write(text)
            if current:
                self.reset_attributes()
            self.write_raw("\r\n")

    def notify(self, text: str) -> None:
        if os.environ.get("TERM_PROGRAM") in _SHOW_NOTIFICATIONS or self.term in _SHOW_NOTIFICATIONS:
            self.write_raw(f"\x1b]9;{text}\x1b\\")
        self.bell()

    def _measure(self) -> Size:
        try:
            columns, rows = os.get_terminal_size(self.fileno())
        except OSError:
            columns = rows = 0
        return Size(rows or 24, columns or 80)


@cache
def _attributes(style: str) -> Attrs:
    return Style([]).get_attrs_for_style_str(style)
