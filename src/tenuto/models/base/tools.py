"""Tools as one API takes them, so that one odd schema can't fail every request."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from msgspec import Struct, structs

from tenuto.core.messages import AssistantMessage, Message
from tenuto.core.model import Request, ToolDefinition
from tenuto.models.base.body import encode, with_messages
from tenuto.models.base.schema import Json, inlined, mapped, tool_schema

M = TypeVar("M", bound=Message)
_CLAUDE_KEY = re.compile(r"[a-zA-Z0-9_.-]{1,64}")
_REFUSED_SCHEMA = (
    r"(?i)schema for (?:function|tool) \W{1,2}([\w.-]+)|tools\.(\d+)\.(?:\w+\.)?input_schema"
    r"|function_?declarations\[(\d+)\]\.parameters|tools[\[.](\d+)\]?\.(?:function\.)?parameters"
)


class _Fitted(Struct, frozen=True):
    given: Sequence[ToolDefinition]
    refused: frozenset[str]
    tools: Sequence[ToolDefinition]
    """`given` itself, if the API takes them as they are."""
    aliases: dict[str, dict[str, str]]
    """For each tool that needs any, the names that the model sees in place of its parameters' own."""


class Tools:
    def __init__(self, *, plain_keys: bool, inline: bool) -> None:
        self._plain_keys, self._inline = plain_keys, inline
        self._refused = frozenset[str]()

    def applied(self, request: Request, warnings: list[str]) -> Request:
        fitted = self._fitted(request)
        for name in sorted(
            self._refused.intersection(tool.name for tool in request.tools) if self._refused else ()
        ):
            warnings.append(f"The provider refused the schema of the tool {name}, so it is sent as text.")
        if fitted.aliases:
            request = with_messages(
                request, _Fitted, fitted.aliases, lambda one: _renamed(one, fitted.aliases)
            )
        return request if fitted.tools is request.tools else replace(request, tools=fitted.tools)

    def restored(self, request: Request, message: AssistantMessage) -> AssistantMessage:
        """The reply, with the parameters of its calls under their own names."""
        aliases = self._fitted(request).aliases
        return _renamed(message, {tool: {v: k for k, v in names.items()} for tool, names in aliases.items()})

    def learn(self, request: Request, refusal: str) -> bool:
        found = re.search(_REFUSED_SCHEMA, refusal)
        named = found[found.lastindex or 0] if found else None
        tools = {tool.name for index, tool in enumerate(request.tools) if named in (tool.name, str(index))}
        before, self._refused = self._refused, self._refused | tools
        return self._refused != before

    def _fitted(self, request: Request) -> _Fitted:
        kept: _Fitted | None = request.memo.get(self)
        if kept is None or kept.given is not request.tools or kept.refused != self._refused:
            aliases: dict[str, dict[str, str]] = {}
            fitted = [self._fit(tool, aliases) for tool in request.tools]
            tools = request.tools if fitted == list(request.tools) else fitted
            kept = request.memo[self] = _Fitted(request.tools, self._refused, tools, aliases)
        return kept

    def _fit(self, tool: ToolDefinition, aliases: dict[str, dict[str, str]]) -> ToolDefinition:
        if tool.name in self._refused:
            description = f"{tool.description}\nIts arguments must fit: {encode(tool.parameters).decode()}"
            anything = {"type": "object", "properties": {}, "additionalProperties": True}
            return ToolDefinition(tool.name, description, anything)
        schema = tool_schema(tool.parameters)
        if self._plain_keys and (names := _aliases(schema)):
            aliases[tool.name] = names
            schema = mapped(schema, lambda part: _with_aliases(part, names))
        return ToolDefinition(tool.name, tool.description, inlined(schema) if self._inline else schema)


def _aliases(schema: Json) -> dict[str, str]:
    names: list[str] = []

    def collect(part: Json) -> Json:
        names.extend(part.get("properties", ()))
        return part

    mapped(schema, collect)
    aliases: dict[str, str] = {}
    for name in names:
        if not _CLAUDE_KEY.fullmatch(name) and name not in aliases:
            stem = alias = re.sub(r"[^a-zA-Z0-9_.-]", "_", name)[:56] or "_"
            number = 1
            while alias in names or alias in aliases.values():
                alias = f"{stem}{(number := number + 1)}"
            aliases[name] = alias
    return aliases


def _with_aliases(part: Json, aliases: Mapping[str, str]) -> Json:
    if "properties" in part:
        part["properties"] = {
            aliases.get(name, name): {"title": name, **form}
            if name in aliases and isinstance(form, dict)
            else form
            for name, form in part["properties"].items()
        }
    if "required" in part:
        part["required"] = [aliases.get(name, name) for name in part["required"]]
    return part


def _renamed(message: M, names: Mapping[str, Mapping[str, str]]) -> M:
    if not (names and isinstance(message, AssistantMessage)):
        return message
    calls = (
        structs.replace(call, arguments=_with_keys(call.arguments, names[call.name]))
        if call.name in names
        else call
        for call in message.tool_calls
    )
    return structs.replace(message, tool_calls=tuple(calls))


def _with_keys(value: Any, names: Mapping[str, str]) -> Any:
    if isinstance(value, dict):
        return {names.get(key, key): _with_keys(item, names) for key, item in value.items()}
    return [_with_keys(item, names) for item in value] if isinstance(value, list) else value
