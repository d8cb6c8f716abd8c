"""Making text from users, models and tools safe to store, send and show."""

import codecs
import re

MB = 1024 * 1024

_SURROGATE = re.compile("[\ud800-\udfff]")
_ESCAPE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|[\]P^_X][^\x07\x1b\n]{0,2048}(?:\x07|\x1b\\)|[ -/]*[0-~])")
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_BIDI = re.compile("[\u202a-\u202e\u2066-\u2069]")
_TAG = re.compile(r"<(\\*\s{0,8}/?\s{0,8}runtime-notice)", re.IGNORECASE)
_ESCAPED_TAG = re.compile(r"<\\(\\*\s{0,8}/?\s{0,8}runtime-notice)", re.IGNORECASE)
_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)


def encodable(text: str) -> str:
    """Join surrogate pairs and replace lone halves, which no encoder takes. Also drop NUL."""
    if not text.isascii() and _SURROGATE.search(text):
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
    return text.replace("\0", "")


def clean(text: str) -> str:
    """Plain text: no escape codes or control characters, and LF line ends."""
    text = encodable(text)
    if not _CONTROL.search(text):
        return text
    text = _ESCAPE.sub("", text).replace("\r\n", "\n").replace("\r", "\n")
    return _CONTROL.sub("", text)


def printable(text: str) -> str:
    """Text for a terminal: clean, and unable to reorder what is shown around it."""
    return _BIDI.sub("", clean(text))


def one_line(text: str, width: int = 200) -> str:
    line = " ".join(printable(text[: width * 8]).split())
    return line if len(line) <= width else line[: width - 1] + "…"


def sniff_encoding(data: bytes) -> tuple[str, bytes]:
    """The encoding of a file as people save it, and its byte order mark, if any."""
    for bom, encoding in _BOMS:
        if data.startswith(bom):
            return encoding, bom
    head = data[:4096]
    even, odd = head[0::2].count(0), head[1::2].count(0)
    if max(even, odd) > len(head) * 0.3 and min(even, odd) <= len(head) * 0.02:
        return ("utf-16-le" if odd > even else "utf-16-be"), b""
    return "utf-8", b""


def decode(data: bytes) -> str:
    """Read a text file's bytes, whatever saved it. Line ends become LF."""
    encoding, bom = sniff_encoding(data)
    body = data[len(bom) :]
    try:
        text = body.decode(encoding)
    except UnicodeDecodeError:
        text = body.decode(encoding, "replace")
        # No valid multi-byte character at all means a legacy code page, not damaged UTF-8.
        if encoding == "utf-8" and text.replace("\ufffd", "").isascii():
            text = body.decode("cp1252", "replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def as_notice(text: str) -> str:
    """Mark text as the runtime's own, so that it never passes for the user."""
    return f"<runtime-notice>\n{escape_notice(text)}\n</runtime-notice>"


def escape_notice(text: str) -> str:
    """Add one backslash to each notice tag, so that tool output can't pass for the runtime."""
    return _TAG.sub(r"<\\\1", text)


def unescape_notice(text: str) -> str:
    """The exact inverse of `escape_notice`, for text that the model writes back to a file."""
    return _ESCAPED_TAG.sub(r"<\1", text)
