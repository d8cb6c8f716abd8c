"""A server's result, in the form that a model can take."""

import base64
import json
from typing import Any

from tenuto.core.errors import ToolError
from tenuto.core.images import image, image_type
from tenuto.core.tool import ToolOutput

MOST_IMAGES = 20


def as_output(result: Any) -> ToolOutput:
    parts = [_part(block) for block in result.content]
    images = [each for part in parts for each in part.images]
    lines = [part.text for part in parts]
    if result.structured_content is not None and not any(block.type == "text" for block in result.content):
        lines.append(json.dumps(result.structured_content, ensure_ascii=False))
    if len(images) > MOST_IMAGES:
        lines.append(f"[Only the first {MOST_IMAGES} images are shown.]")
    return ToolOutput("\n".join(lines), bool(result.is_error), tuple(images[:MOST_IMAGES]))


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
    except ValueError:
        return ToolOutput(f"[{name} is not valid base64, and is left out.]")
    except ToolError as error:
        return ToolOutput(f"[{error}]")
    return ToolOutput(f"[{name}: {len(data):,} bytes of {media_type or 'data'}, which can't be shown.]")
