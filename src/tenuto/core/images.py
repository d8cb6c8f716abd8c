"""Images, in the form that a provider takes."""

from tenuto.core.errors import ToolError
from tenuto.core.messages import Image
from tenuto.core.tool import ToolOutput
from tenuto.util.text import MB

IMAGE_BYTES = 5 * MB * 3 // 4
"""Providers take 5 MB of base64. An image that one refuses would fail every later request too."""
IMAGE_PIXELS = 8000


def image_type(head: bytes) -> str | None:
    if head.startswith(b"\x89PNG\r\n\x1a\n"):
        return "image/png"
    if head.startswith(b"\xff\xd8\xff"):
        return "image/jpeg"
    if head.startswith((b"GIF87a", b"GIF89a")) and b"\0" in head:
        return "image/gif"
    return "image/webp" if head.startswith(b"RIFF") and head[8:12] == b"WEBP" else None


def image(data: bytes, media_type: str, name: str) -> ToolOutput:
    if len(data) > IMAGE_BYTES:
        raise ToolError(f"{name} is an image of over {IMAGE_BYTES / MB:g} MB. Make a smaller copy to read.")
    if not (size := _dimensions(data, media_type)) or not min(size):
        raise ToolError(f"{name} is a damaged or incomplete image.")
    if max(size) > IMAGE_PIXELS:
        raise ToolError(f"{name} is over {IMAGE_PIXELS} pixels wide or high. Make a smaller copy to read.")
    return ToolOutput(f"{name}: {media_type}, {size[0]}x{size[1]}", images=(Image(data, media_type),))


def _dimensions(data: bytes, media_type: str) -> tuple[int, int] | None:
    """From the header. `None` if the file lacks its format's end."""

    def big(start: int, length: int) -> int:
        return int.from_bytes(data[start : start + length], "big")

    def little(start: int, length: int) -> int:
        return int.from_bytes(data[start : start + length], "little")

    if media_type == "image/png":
        return (big(16, 4), big(20, 4)) if data[12:16] == b"IHDR" and b"IEND" in data else None
    if media_type == "image/gif":
        return (little(6, 2), little(8, 2)) if data.rstrip(b"\0\r\n").endswith(b";") else None
    if media_type == "image/webp":
        sizes = {
            b"VP8 ": (little(26, 2) & 0x3FFF, little(28, 2) & 0x3FFF),
            b"VP8L": ((little(21, 4) & 0x3FFF) + 1, (little(21, 4) >> 14 & 0x3FFF) + 1),
            b"VP8X": (little(24, 3) + 1, little(27, 3) + 1),
        }
        return sizes.get(data[12:16]) if len(data) >= little(4, 4) + 8 else None
    at = 2
    while at + 9 < len(data) and data[at] == 0xFF:
        if 0xC0 <= data[at + 1] <= 0xCF and data[at + 1] not in (0xC4, 0xC8, 0xCC):
            return (big(at + 7, 2), big(at + 5, 2)) if b"\xff\xd9" in data[at:] else None
        at += 1 if data[at + 1] == 0xFF else 2 + big(at + 2, 2)
    return None
