"""What an editor sends, in Tenuto's terms: a prompt's blocks, and its MCP servers."""

import base64
from collections.abc import Sequence
from typing import Any
from urllib.parse import unquote, urlsplit

from acp import schema

from tenuto.core.content.images import image, image_type
from tenuto.core.errors import ToolError
from tenuto.core.messages import Image
from tenuto.session.prompts import attached_file
from tenuto.util.errors import SettingsError
from tenuto.util.text import one_line

Block = (
    schema.TextContentBlock
    | schema.ImageContentBlock
    | schema.AudioContentBlock
    | schema.ResourceContentBlock
    | schema.EmbeddedResourceContentBlock
)
McpServer = schema.McpServerStdio | schema.HttpMcpServer | schema.SseMcpServer | schema.AcpMcpServer


def message_of(blocks: Sequence[Block]) -> tuple[str, str, list[Image]]:
    """The words, the attached files' text and the images. A file is named where the user mentioned it."""
    words = files = ""
    images: list[Image] = []
    for block in blocks:
        match block:
            case schema.TextContentBlock():
                part = block.text
            case schema.ResourceContentBlock():
                part = f"@{_name(block.uri)}"
            case schema.ImageContentBlock():
                part = ""
                images += _images(block.data, "The attached image")
            case schema.EmbeddedResourceContentBlock(resource=resource):
                part = f"@{_name(resource.uri)}"
                if isinstance(resource, schema.TextResourceContents):
                    files += attached_file(_name(resource.uri), resource.text)
                elif (resource.mime_type or "").startswith("image/"):
                    images += _images(resource.blob, _name(resource.uri))
            case _:
                raise SettingsError("Tenuto takes no audio. Send text, files or images.")
        words += " " + part if words[-1:].strip() and part[:1].strip() else part
    return words if words.strip() or not images else "See the attached image.", files, images


def mcp_tables(servers: Sequence[McpServer]) -> tuple[dict[str, dict[str, Any]], list[str]]:
    """The servers as `[mcp.NAME]` tables, and a warning for each that can't be used."""
    tables: dict[str, dict[str, Any]] = {}
    warnings = []
    for server in servers:
        if isinstance(server, schema.McpServerStdio):
            env = {each.name: each.value for each in server.env}
            tables[server.name] = {"command": server.command, "args": server.args, "env": env}
        elif isinstance(server, schema.HttpMcpServer):
            headers = {each.name: each.value for each in server.headers}
            tables[server.name] = {"url": server.url, "headers": headers}
        else:
            warnings.append(f"The MCP server '{one_line(server.name, 80)}' is skipped: use stdio or http.")
    return tables, warnings


def _name(uri: str) -> str:
    """A local file's path, with the selected lines if the editor names any."""
    if not uri.startswith("file:///"):
        return uri
    parts = urlsplit(uri)
    return unquote(parts.path) + (f"#{parts.fragment}" if parts.fragment else "")


def _images(encoded: str, name: str) -> Sequence[Image]:
    try:
        data = base64.b64decode(encoded)
        if media_type := image_type(data[:64]):
            return image(data, media_type, name).images
    except ToolError as error:
        raise SettingsError(str(error)) from None
    except ValueError:
        raise SettingsError(f"{name} is not valid base64.") from None
    raise SettingsError(f"{name} is not a PNG, JPEG, GIF or WebP image.")
