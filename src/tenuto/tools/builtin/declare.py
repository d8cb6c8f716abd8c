"""Declaring a built-in tool. The schemas are written by hand, so they stay short and need no pydantic."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

import msgspec

from tenuto.core.errors import ToolError
from tenuto.core.model import ToolDefinition
from tenuto.core.tool import Arguments, Tool, ToolContext, ToolOutput
from tenuto.util.text import one_line

Run = Callable[[ToolContext[Any], Arguments], Awaitable[ToolOutput]]
_REQUIRED: Any = object()
_TYPES: dict[str, Any] = {
    "string": str,
    "integer": int,
    "number": int | float,
    "boolean": bool,
    "array": list,
}


@dataclass(frozen=True, slots=True)
class Param:
    type: str
    description: str = ""
    default: Any = _REQUIRED
    items: dict[str, Any] | None = None

    @property
    def schema(self) -> dict[str, Any]:
        fields = {"type": self.type, "description": self.description, "items": self.items}
        return {key: value for key, value in fields.items() if value}


def builtin(name: str, description: str, params: dict[str, Param], run: Run, **options: Any) -> Tool:
    """`options` are further fields of `Tool`."""
    required = [key for key, param in params.items() if param.default is _REQUIRED]
    schema: dict[str, Any] = {"type": "object", "properties": {k: p.schema for k, p in params.items()}}
    if required:
        schema["required"] = required

    def validate(arguments: Arguments) -> Arguments:
        faults = [f"{one_line(key, 40)} is not an argument" for key in arguments if key not in params]
        valid = {}
        for key, param in params.items():
            value = arguments.get(key)
            # Models send null or "" for an optional argument that they mean to leave out.
            if value in (None, "") and key not in required:
                valid[key] = param.default
            elif value is None:
                faults.append(f"{key} is missing")
            elif (coerced := _coerce(value, param.type)) is None:
                faults.append(f"{key} must be of type {param.type}")
            else:
                valid[key] = coerced
        if faults:
            usage = ", ".join(key if key in required else f"{key}?" for key in params)
            raise ToolError(f"Invalid arguments: {'; '.join(faults[:8])}. Call {name}({usage}) again.")
        return valid

    return Tool(definition=ToolDefinition(name, description, schema), run=run, validate=validate, **options)


def _coerce(value: Any, kind: str) -> Any:
    """Small models put numbers, flags and lists in quotes. `None` if it can't be read as that type."""
    if kind == "string" and type(value) in (int, float):
        return str(value)
    try:
        value = msgspec.json.decode(value) if kind == "array" and isinstance(value, str) else value
        value = msgspec.convert(value, _TYPES[kind], strict=False)
    except (msgspec.DecodeError, RecursionError):
        return None
    return value if kind not in ("integer", "number") or abs(value) < 2**63 else None
