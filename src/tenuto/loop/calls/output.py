"""A tool's output on its way into the history: cleaned, clipped to its share, and saved whole."""

from collections.abc import Iterable, Iterator
from io import TextIOWrapper
from pathlib import Path
from typing import BinaryIO

from tenuto.context.clip import clip
from tenuto.context.tokens import TokenMeter, text_tokens
from tenuto.core.limits import RESULT_CHARS, SAVED_OUTPUT_BYTES
from tenuto.core.tool import HISTORY, ToolOutput, saved_path
from tenuto.loop.budget.sizing import RequestSizer
from tenuto.loop.recorder import Recorder
from tenuto.loop.route import ModelRoute
from tenuto.util.secrets import redact
from tenuto.util.text import MB, clean, escape_notice, last_frames

RESULT_SHARE = 0.1
BATCH_SHARE = 0.25
"""The shares of the context window that one result, and one batch of results, may take."""
CHARS_A_TOKEN = 3
"""For tools that page their own output. It is low, so that a page of code isn't clipped again."""
_EDGE_CHARS = 4 * RESULT_CHARS


class OutputBudget:
    """The tokens for one batch's results. What a short result leaves goes to those after it."""

    def __init__(self, sizer: RequestSizer, route: ModelRoute, calls: int, recorder: Recorder) -> None:
        self._calls, self._recorder, self._meter = calls, recorder, sizer.meter
        self._most = sizer.meter.guessed(route.window * RESULT_SHARE)
        of_window = sizer.meter.guessed(route.window * BATCH_SHARE)
        self._tokens_left = int(min(of_window, sizer.tokens_for_results(route, calls)))
        self.result_chars = max(min(self._each() * CHARS_A_TOKEN, RESULT_CHARS), 200)

    def admit(self, call_id: str, output: ToolOutput) -> tuple[str, int]:
        """The text for the history, and how many characters were left out of it."""
        whole = last_frames(output.text)
        if len(whole) > 2 * _EDGE_CHARS:
            # Only the ends can be shown, so the rest is cleaned as it is saved.
            text, unseen = safe_text(whole[:_EDGE_CHARS] + whole[-_EDGE_CHARS:]), len(whole) - 2 * _EDGE_CHARS
        else:
            text, unseen = safe_text(whole), 0
        if spill := _take_spill(output.spill) if output.spill else None:
            unseen += max(spill.seek(0, 2) - len(output.text), 1)
        tokens = self._each()
        for image in output.images:
            tokens -= self._meter.image_tokens(image) // 2
        text, left_out = clip(text, tokens, saved_path(call_id), unseen)
        if left_out:
            chunks = _file_chunks(spill) if spill else _text_chunks(whole)
            self._recorder.save_output(call_id, _saved(chunks))
        self._tokens_left -= text_tokens(text) if self._calls > 1 else 0
        self._calls -= 1
        return text, left_out

    def _each(self) -> int:
        return min(self._most, self._tokens_left // max(self._calls, 1))


def safe_text(text: str) -> str:
    return escape_notice(redact(clean(text)))


def stored_text(text: str, meter: TokenMeter, window: int, among: int = 1) -> str:
    """Outside text for a stored notice, clipped as a result would be."""
    share = min(RESULT_SHARE, BATCH_SHARE / among)
    return clip(redact(clean(last_frames(text))), meter.guessed(window * share), HISTORY)[0]


def _take_spill(path: Path) -> BinaryIO | None:
    """Open the file and delete it, so that it goes however the run ends."""
    try:
        file = path.open("rb")
    except OSError:
        return None
    path.unlink(missing_ok=True)
    return file


def _text_chunks(text: str) -> Iterator[str]:
    return (text[start : start + MB] for start in range(0, len(text), MB))


def _file_chunks(file: BinaryIO) -> Iterator[str]:
    file.seek(0)
    with TextIOWrapper(file, encoding="utf-8", errors="replace", newline="") as reader:
        yield from iter(lambda: reader.read(MB), "")


def _saved(chunks: Iterable[str]) -> Iterator[bytes]:
    """Cleaned bytes, up to the limit. Chunks end at line ends where they can, so no key or code is split."""
    room, rest = SAVED_OUTPUT_BYTES, ""
    for chunk in chunks:
        text = redact(rest + chunk)
        cut = text.rfind("\n") + 1 or max(len(text) - 4_096, 0)
        data, rest = redact(clean(text[:cut])).encode(), text[cut:]
        if len(data) > room:
            yield (
                data[:room]
                + f"\n[The output went on. Only {SAVED_OUTPUT_BYTES // MB} MB are saved.]".encode()
            )
            return
        room -= len(data)
        yield data
    yield redact(clean(rest)).encode()
