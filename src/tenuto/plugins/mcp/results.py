"""A server's result, in the form that a model can take."""

import base64
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from tenuto.core.content.images import image, image_type
from tenuto.core.errors import ToolError
from tenuto.core.tool import ToolOutput
from tenuto.util.text import decode, encoding_of

MOST_IMAGES = 20
_SHORT = 200
_TEXT_TYPE = re.compile(r"^text/|json|xml|yaml|toml|javascript")


def as_output(result: Any) -> ToolOutput:
    parts = [_part(block) for block in result.content]
    images = [each for part in parts for each in part.images]
    lines = [part.text for part in parts]
    if result.structured_content is not None:
        lines += _unless_repeated(result.structured_content, result.content)
    if len(images) > MOST_IMAGES:
        lines.append(f"[Only the first {MOST_IMAGES} images are shown.]")
    return ToolOutput("\n".join(lines), bool(result.is_error), tuple(images[:MOST_IMAGES]))


def _unless_repeated(structured: Any, blocks: list[Any]) -> list[str]:
    """Most servers give the same data twice. Some give a summary as text, and the data only here."""
    shown = set(_values([block.model_dump(mode="json") for block in blocks]))
    for block in blocks:
        with suppress(AttributeError, ValueError, RecursionError):
            shown.update(_values(json.loads(block.text)))
    if blocks and shown.issuperset(_values(structured)):
        return []
    text = json.dumps(structured, ensure_ascii=False)
    for value in (value for value in shown if len(value) > _SHORT):
        text = text.replace(json.dumps(value, ensure_ascii=False), '"[given above]"')
    return [text]


def _values(data: Any) -> Iterator[str]:
    if isinstance(data, dict | list):
        for item in data.values() if isinstance(data, dict) else data:
            yield from _values(item)
    elif data is not None:
        yield str(data)


def _part(block: Any) -> ToolOutput:
    match block.type:
        case "text":
            return ToolOutput(block.text)
        case "resource_link":
            return ToolOutput(f"{block.name}: {block.uri} {block.description or ''}".rstrip())
        case "resource" if hasattr(block.resource, "text"):
            return ToolOutput(f"{block.resource.uri}:\n{block.resource.text}")
        case "resource":
            return _binary(block.resource.blob, block.resource.mime_type, str(block.resource.uri))
    return _binary(block.data, block.mime_type, block.type)


def _binary(encoded: str, media_type: str | None, name: str) -> ToolOutput:
    """An image goes by its real type. One that a provider refused would fail every later request."""
    try:
        data = base64.b64decode(encoded)
        if real_type := image_type(data[:64]):
            return image(data, real_type, name)
        if _TEXT_TYPE.search(media_type or "") and encoding_of(data):
            return ToolOutput(f"{name}:\n{decode(data)}")
    except ValueError:
        return ToolOutput(f"[{name} is not valid base64, and is left out.]")
    except ToolError as error:
        return ToolOutput(f"[{error}]")
    return ToolOutput(f"[{name}: {len(data):,} bytes of {media_type or 'data'}, which can't be shown.]")
