"""A response's bytes as JSON frames, in time linear in its size, however the network cuts it up."""

import codecs
import json
from collections.abc import Iterator
from typing import Any

import msgspec

from tenuto.core.errors import ModelError
from tenuto.core.limits import REPLY_BYTES
from tenuto.util.text import MB

# A stream wraps each token in some 300 bytes, so a valid reply can be many times its own size on the wire.
_WIRE_BYTES = 8 * REPLY_BYTES
_decode = msgspec.json.Decoder().decode


def decode(data: bytes) -> Any:
    """Also take what strict JSON refuses and servers send: half a surrogate pair, broken UTF-8, raw tabs."""
    try:
        return _decode(data)
    except ValueError:
        return json.loads(data.decode("utf-8-sig", "replace"), strict=False)


def too_large() -> ModelError:
    return ModelError(
        f"The reply is over the limit of {REPLY_BYTES // MB} MB. Lower max_output_tokens for this model.",
        "permanent",
        billed=True,
    )


class FrameParser:
    """Server-sent events, JSON Lines or one JSON document.

    The first bytes decide, because some servers ignore `stream` and others mislabel the content.
    """

    def __init__(self, *, json_lines: bool = False) -> None:
        self.done = False
        """`[DONE]` has come."""
        self.whole: bool | None = None
        """The response is one document. None until its first byte."""
        self._json_lines = json_lines
        self._held = bytearray()
        self._event = bytearray()
        self._received = 0

    def feed(self, chunk: bytes) -> Iterator[Any]:
        self._received += len(chunk)
        if self.whole is None:
            chunk = chunk.lstrip(codecs.BOM_UTF8 + b" \t\r\n")
            if chunk:
                self.whole = not self._json_lines and chunk[:1] in b"{[<"
        if self._received > _WIRE_BYTES or len(self._held) + len(self._event) + len(chunk) > REPLY_BYTES:
            raise too_large()
        end = 0 if self.whole else chunk.rfind(b"\n") + 1
        if end:
            lines = (bytes(self._held) + chunk[:end]).splitlines()
            self._held.clear()
            yield from self._read(lines)
        self._held += chunk[end:]

    def end(self) -> Iterator[Any]:
        if self.whole:
            yield decode(bytes(self._held))
        else:
            yield from self._read([*bytes(self._held).splitlines(), b""])

    def _read(self, lines: list[bytes]) -> Iterator[Any]:
        for line in lines:
            if self.done:
                return
            if line.startswith(b"data:"):
                data = line[5:]
                if self._event:
                    self._event += b"\n" + data
                elif len(data) < 12 and data.strip() in (b"[DONE]", b""):
                    self.done |= b"[" in data
                else:
                    # Decoding each line at once also reads servers that leave out the blank line.
                    try:
                        frame = decode(data)
                    except ValueError:
                        self._event += data
                    else:
                        yield frame
            elif not line:
                if self._event:
                    yield decode(bytes(self._event))
                    self._event.clear()
            elif self._json_lines or line.startswith(b"{"):
                yield decode(line)
            elif line.startswith(b"error:"):
                yield {"error": decode(line[6:])}
