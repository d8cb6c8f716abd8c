"""A server's list of tools: read page by page, with each bad tool left out alone."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import count
from typing import Any

from tenuto.core.calls.arguments import storable
from tenuto.plugins.output.json_schema import BadSchema, Schema
from tenuto.util.text import clean, one_line

MOST_TOOLS = 5_000
MOST_PAGES = 1_000
DESCRIPTION_CHARS = 4_000
_TEXTS = ("name", "title", "description")
_COMBINERS = ("allOf", "anyOf", "oneOf")


@dataclass(frozen=True, eq=False)
class ListedTool:
    name: str
    description: str
    schema: dict[str, Any]
    read_only: bool

    @cached_property
    def size(self) -> int:
        """In characters."""
        return len(self.name) + len(self.description) + len(str(self.schema))

    @cached_property
    def fault(self) -> str | None:
        """Why a provider would refuse its schema, and with it the whole request. Slow to find."""
        try:
            Schema(self.schema, python_patterns=False)
        except BadSchema as error:
            return f"its schema is not valid: {error}"
        return None

    @cached_property
    def parameters(self) -> dict[str, Any]:
        """The schema as providers take it: one object at the top. The server still checks the real one."""
        schema = {k: v for k, v in self.schema.items() if k not in (*_COMBINERS, "not", "enum", "$schema")}
        properties: dict[str, Any] = {}
        for part in (part for key in _COMBINERS for part in self.schema.get(key, ())):
            properties.update(part.get("properties", {}) if isinstance(part, dict) else {})
        completed: dict[str, Any] = _with_items(schema | {"properties": properties | schema["properties"]})
        return completed


@dataclass(slots=True)
class Listing:
    tools: list[ListedTool] = field(default_factory=list)
    """By name, so that the order doesn't change between runs."""
    warnings: list[str] = field(default_factory=list)
    instructions: str = ""

    async def drop_bad_tools(self, message: Any, call_next: Any) -> Any:
        """Middleware for the SDK's client, which would refuse a whole page for one bad tool."""
        page = await call_next(message)
        if message.method != "tools/list" or not isinstance(page.get("tools"), list):
            return page
        return page | {"tools": [tool for each in page["tools"] if (tool := self._repaired(each))]}

    async def read(self, client: Any) -> None:
        found: dict[str, ListedTool] = {}
        cursors: list[str | None] = [None]
        for pages in count(1) if client.server_capabilities.tools is not None else ():
            page = await client.list_tools(cursor=cursors[-1])
            for tool in page.tools:
                description = clean(tool.description or tool.title or "").strip()[:DESCRIPTION_CHARS]
                read_only = bool(tool.annotations and tool.annotations.read_only_hint)
                found.setdefault(tool.name, ListedTool(tool.name, description, tool.input_schema, read_only))
            if not page.next_cursor:
                break
            if page.next_cursor in cursors or pages >= MOST_PAGES or len(found) >= MOST_TOOLS:
                self.warnings.append(
                    f"has a list of tools that doesn't end. The first {len(found)} are used."
                )
                break
            cursors.append(page.next_cursor)
        if not found:
            self.warnings.append("has no usable tools.")
        self.tools = [found[name] for name in sorted(found)]
        self.instructions = clean(client.instructions or "").strip()[:DESCRIPTION_CHARS]

    def _repaired(self, tool: Any) -> dict[str, Any] | None:
        """Only the fields that we use, so that a fault in another costs nothing."""
        from mcp_types.methods import validate_server_result
        from pydantic import ValidationError

        name = tool.get("name") if isinstance(tool, dict) else None
        try:
            if not isinstance(name, str) or not name.strip():
                raise ValueError("it has no name")
            if isinstance(how := tool.get("execution"), dict) and how.get("taskSupport") == "required":
                raise ValueError("it only runs as an MCP task, which Tenuto doesn't support")
            schema = tool.get("inputSchema") or {}
            if not isinstance(schema, dict) or schema.get("type", "object") != "object":
                raise ValueError("its inputSchema is not that of an object")
            kept = {key: tool[key] for key in _TEXTS if isinstance(tool.get(key), str)}
            given = {key: value for key, value in storable(schema).items() if value is not None}
            kept["inputSchema"] = {"type": "object", "properties": {}} | given
            hints = tool["annotations"] if isinstance(tool.get("annotations"), dict) else {}
            kept["annotations"] = {"readOnlyHint": hints.get("readOnlyHint") is True}
            validate_server_result("tools/list", "2025-11-25", {"tools": [kept]})
            return kept
        except ValueError as error:
            why = "its schema is not valid" if isinstance(error, ValidationError) else str(error).rstrip(".")
            self.warnings.append(skipped(str(name), why))
            return None


def skipped(tool: str, why: str) -> str:
    return f"has a tool, '{one_line(tool, 80)}', that is skipped: {why}."


def _with_items(node: Any) -> Any:
    """OpenAI refuses an array that doesn't say what it holds."""
    if isinstance(node, list):
        return [_with_items(item) for item in node]
    if not isinstance(node, dict):
        return node
    copy = {key: _with_items(value) for key, value in node.items()}
    return {"items": {}} | copy if node.get("type") == "array" else copy
