"""Telling a paste from typing, where the terminal doesn't mark it, and keeping a long one out of the way."""

import re
import select
from dataclasses import dataclass, field

from prompt_toolkit.input.vt100 import Vt100Input
from prompt_toolkit.key_binding import KeyPress
from prompt_toolkit.keys import Keys

from tenuto.util.text import clean

BURST_SECONDS = 0.02
"""No one types a key this soon after another."""
LONG_LINES, LONG_CHARS = 10, 1000
_FEW_KEYS, _READ_BYTES = 32, 1 << 16
_BURST = re.compile(r"\x1b\[200~|[\r\n\t]|[^\x00-\x1f\x7f][^\x1b\x7f]")
_LINE_ENDS = (Keys.Enter, Keys.ControlJ)
_LABEL = re.compile(r"\[Pasted #\d+: [\d,]+ \w+\]")


class PasteAwareInput(Vt100Input):
    def read_keys(self) -> list[KeyPress]:
        """A burst is gathered first and parsed once. In pieces, a long paste would take quadratic time."""
        pieces = [self.stdin_reader.read(_READ_BYTES)]
        if _BURST.match(pieces[0]):
            while not self.closed and select.select([self], [], [], BURST_SECONDS)[0]:
                pieces.append(self.stdin_reader.read(_READ_BYTES))
        self.vt100_parser.feed("".join(pieces))
        keys, self._buffer = self._buffer, []
        return _as_paste(keys)


def _as_paste(keys: list[KeyPress]) -> list[KeyPress]:
    """A burst of several lines is a paste. One line is typed ahead, so its line end still sends it."""
    if len(keys) < 2 or not all(len(press.data) == 1 and _is_text(press) for press in keys):
        return keys
    text = "".join(press.data for press in keys)
    line = text.rstrip("\r\n")
    if "\r" in line or "\n" in line:
        return [KeyPress(Keys.BracketedPaste, text)]
    if len(line) > _FEW_KEYS:
        keys = [KeyPress(Keys.BracketedPaste, line), *keys[len(line) :]]
    if line and line != text:
        keys = [*(press for press in keys if press.key not in _LINE_ENDS), KeyPress(Keys.Enter, "\r")]
    return keys


def _is_text(press: KeyPress) -> bool:
    return not isinstance(press.key, Keys) or press.key in (*_LINE_ENDS, Keys.Tab)


@dataclass(slots=True)
class Pastes:
    """A long paste stands in the prompt as a label, until it is sent."""

    _texts: dict[str, str] = field(default_factory=dict)

    def admit(self, pasted: str) -> str:
        text = clean(pasted)
        lines = text.rstrip("\n").count("\n") + 1
        if lines <= LONG_LINES and len(text) <= LONG_CHARS:
            return text
        size = f"{lines:,} lines" if lines > 1 else f"{len(text):,} characters"
        label = f"[Pasted #{len(self._texts) + 1}: {size}]"
        self._texts[label] = text
        return label

    def expand(self, typed: str) -> str:
        return _LABEL.sub(lambda found: self._texts.get(found[0], found[0]), typed)
