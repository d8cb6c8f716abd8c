"""A file's text as a model sees it, and changing it with all else left as it was.

The model sees LF line ends, no byte order mark, and undecodable bytes as Windows-1252. The file's own text
is `raw`: it has the real line ends, and those bytes as surrogates, so it encodes back to the same bytes.
"""

import io
import os
import re
from collections import defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, TextIO

from tenuto.core.errors import ToolError
from tenuto.util.text import MB, SAMPLE_BYTES, WINDOWS_1252, encoding_of, readable
from tenuto.workspace.files import open_regular

EDITABLE_BYTES = 32 * MB
_TO_BYTES = {ord(char): code for code, char in WINDOWS_1252.items() if char != "\ufffd"}
_UNDECODED = re.compile("[\udc80-\udcff]")
_DECODED = re.compile("[^\x00-\x7f\udc80-\udcff]")
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_LINE_END = re.compile(r"\r\n?|\n")


def text_stream(file: BinaryIO) -> TextIO | None:
    """Raw text, whose lines end at LF. `None` for a binary file."""
    file.seek(0)
    if not (found := encoding_of(head := file.read(SAMPLE_BYTES))):
        return None
    encoding, bom = found
    file.seek(len(bom))
    # A CR ends a line only in a file saved that way. In any other, line numbers are those of sed and git.
    start = head.decode(encoding, "replace")
    newline = None if "\r" in start[:-1] and "\n" not in start else "\n"
    return io.TextIOWrapper(file, encoding, "surrogateescape" if encoding == "utf-8" else "replace", newline)


@dataclass(frozen=True, slots=True)
class TextFile:
    raw: str = ""
    encoding: str = "utf-8"
    bom: bytes = b""
    trailing: bytes = b""
    """Half a code unit at the end of a wide encoding."""

    @classmethod
    def load(cls, path: Path, limit: int = EDITABLE_BYTES) -> "TextFile":
        with open_regular(path) as file:
            if os.fstat(file.fileno()).st_size > limit:
                raise ToolError(f"The file is over {limit // MB} MB, too large to edit. Use the shell.")
            data = file.read()
        if not (found := encoding_of(data)):
            raise ToolError("This is a binary file, which can't be edited as text.")
        encoding, bom = found
        end = len(data) - len(data) % len("a".encode(encoding))
        try:
            return cls(data[len(bom) : end].decode(encoding, _errors(encoding)), encoding, bom, data[end:])
        except UnicodeDecodeError as error:
            raise ToolError(f"The file is not valid {encoding}, so an edit would damage it.") from error

    def encode(self, raw: str) -> bytes:
        return self.bom + raw.encode(self.encoding, _errors(self.encoding)) + self.trailing

    @property
    def legacy(self) -> bool:
        """It is in a single-byte code page, and not in UTF-8 with some damage."""
        plain = self.encoding == "utf-8" and not self.bom and not self.raw.isascii()
        return plain and not _DECODED.search(self.raw)

    @property
    def line_end(self) -> str | None:
        both = self.raw.count("\r\n")
        counts = {"\n": self.raw.count("\n") - both, "\r\n": both, "\r": self.raw.count("\r") - both}
        return max(counts, key=counts.__getitem__) if any(counts.values()) else None


def restyle(new: str, old_raw: str, line_end: str | None, *, legacy: bool) -> str:
    """`new` as raw text to stand in place of `old_raw`. Lines that stay keep their very bytes.

    Raises UnicodeEncodeError if a legacy code page can't hold it.
    """
    if line_end is None and not legacy and not _UNDECODED.search(old_raw):
        return new
    old_lines = _LINE.findall(old_raw)
    kept: defaultdict[str, deque[int]] = defaultdict(deque)
    for index, line in enumerate(old_lines):
        kept[readable(line)].append(index)
    result, at = [], 0
    for line in re.findall(r"[^\n]*\n|[^\n]+", new.replace("\r\n", "\n")):
        if same := kept.get(line):
            while len(same) > 1 and same[0] < at:
                same.popleft()
            result.append(old_lines[same[0]])
            at = same[0] + 1
            continue
        # A changed line takes the style of the one that stood here.
        former = old_lines[min(at, len(old_lines) - 1)] if old_lines else ""
        ending = found[0] if (found := _LINE_END.search(former)) else line_end or "\n"
        body = _in_bytes_of(line.removesuffix("\n"), former.rstrip("\r\n"), legacy)
        result.append(body + ending if line.endswith("\n") else body)
        at += 1
    return "".join(result)


def _in_bytes_of(text: str, former: str, legacy: bool) -> str:
    if text.isascii() or not (legacy or _UNDECODED.search(former)):
        return text
    before = readable(former)
    head = shared_start(text, before)
    tail = shared_start(text[head:][::-1], before[head:][::-1])
    middle = text[head : len(text) - tail]
    if legacy:
        middle.encode("cp1252")
    damaged = {ord(WINDOWS_1252[ord(char)]): ord(char) for char in former if _UNDECODED.match(char)}
    middle = middle.translate(_TO_BYTES | damaged if legacy else {})
    return former[:head] + middle + former[len(former) - tail :]


def shared_start(one: Sequence[str], other: Sequence[str]) -> int:
    pairs = enumerate(zip(one, other, strict=False))
    return next((index for index, (a, b) in pairs if a != b), min(len(one), len(other)))


def _errors(encoding: str) -> str:
    return "surrogateescape" if encoding == "utf-8" else "surrogatepass"
