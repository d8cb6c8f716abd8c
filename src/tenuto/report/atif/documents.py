"""The JSON documents in a file, with their line numbers, however the file was saved."""

import gzip
import io
import json
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass

from tenuto.util.text import MB, decode

FILE_BYTES = 256 * MB
"""Also once it is unpacked."""
DOCUMENT_CHARS = 64 * MB
MOST_BRACKETS = 4_000_000
"""In a document. An empty list takes two bytes to write, and thirty times that to hold."""

_FILE_TOO_LARGE = f"It is larger than {FILE_BYTES // MB} MB. Split it into smaller files."
_TOO_LARGE = f"The document is larger than {DOCUMENT_CHARS // MB} MB."
_NOT_BLANK = re.compile(r"[^\s\ufeff]")
# Python's writers leave NaN in metrics, and hand-made files leave tabs in strings.
_DECODER = json.JSONDecoder(parse_constant=str, strict=False)


@dataclass(frozen=True, slots=True)
class Malformed:
    line: int
    problem: str


def read_documents(data: bytes, name: str) -> Iterator[tuple[int, object] | Malformed]:
    """A bad line of JSON Lines is skipped. In a file laid out otherwise, nothing after a fault is read."""
    is_gzip = data.startswith(b"\x1f\x8b")
    try:
        data = gzip.GzipFile(fileobj=io.BytesIO(data)).read(FILE_BYTES + 1) if is_gzip else data
    except (OSError, EOFError, zlib.error) as error:
        yield Malformed(1, f"The gzip data is damaged or cut short: {error}.")
        return
    if len(data) > FILE_BYTES:
        yield Malformed(1, _FILE_TOO_LARGE)
        return
    text = decode(data)
    by_line, line, counted, at = _is_by_line(text, name), 1, 0, 0
    while (at := _skip_blank(text, at)) < len(text):
        line, counted = line + text.count("\n", counted, at), at
        end = _line_end(text, at) if by_line else len(text)
        yield from _values(text[at:end], line)
        at = end


def _is_by_line(text: str, name: str) -> bool:
    start = _skip_blank(text, 0)
    first = text[start : _line_end(text, start)].rstrip()
    named = name.lower().removesuffix(".gz").endswith((".jsonl", ".ndjson"))
    return first[:1] + first[-1:] == "{}" or (named and first not in ("{", "["))


def _values(text: str, line: int) -> Iterator[tuple[int, object] | Malformed]:
    if len(text) > DOCUMENT_CHARS:
        yield Malformed(line, _TOO_LARGE)
        return
    if len(text) > MOST_BRACKETS and text.count("[") + text.count("{") > MOST_BRACKETS:
        yield Malformed(line, f"The document has more than {MOST_BRACKETS:,} opening brackets.")
        return
    first_line, at = line, 0
    while at < len(text):
        try:
            value, end = _DECODER.raw_decode(text, at)
        except json.JSONDecodeError as error:
            problem = f"It is not valid JSON: {error.msg.removesuffix(' at')} at column {error.colno}."
            yield Malformed(first_line + error.lineno - 1, problem)
            return
        except RecursionError:
            yield Malformed(line, "The document nests too deeply.")
            return
        except ValueError:
            yield Malformed(line, "A number has too many digits.")
            return
        yield line, value
        end = _skip_blank(text, end)
        line, at = line + text.count("\n", at, end), end


def _skip_blank(text: str, at: int) -> int:
    return found.start() if (found := _NOT_BLANK.search(text, at)) else len(text)


def _line_end(text: str, at: int) -> int:
    return end if (end := text.find("\n", at)) >= 0 else len(text)
