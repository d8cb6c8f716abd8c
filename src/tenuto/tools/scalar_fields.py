"""Tools that take only text, whole numbers and booleans, as most do.

pydantic takes as long to import as all of Tenuto. Such a tool needs it only once a model sends other types.
"""

from collections.abc import Sequence
from typing import Any

from tenuto.core.tool import Arguments
from tenuto.tools.annotations import Field

_JSON_TYPES = {str: "string", int: "integer", bool: "boolean"}


def is_scalar(field: Field) -> bool:
    has_fitting_default = field.default is ... or type(field.default) is field.kind
    return any(field.kind is kind for kind in _JSON_TYPES) and has_fitting_default


def schema_of(fields: Sequence[Field]) -> dict[str, Any]:
    """The same that pydantic would give, in the same order."""
    schema: dict[str, Any] = {"properties": {field.name: _property(field) for field in fields}}
    if required := [field.name for field in fields if field.default is ...]:
        schema["required"] = required
    return schema | {"type": "object"}


def exact_values(fields: Sequence[Field], arguments: Arguments) -> Arguments | None:
    """The arguments with their defaults. `None` if any is missing, unknown or of another type."""
    values = {field.name: arguments.get(field.name, field.default) for field in fields}
    all_fit = all(type(values[field.name]) is field.kind for field in fields)
    return values if all_fit and arguments.keys() <= values.keys() else None


def _property(field: Field) -> dict[str, Any]:
    default = {} if field.default is ... else {"default": field.default}
    description = {"description": field.note} if field.note else {}
    return {**default, **description, "type": _JSON_TYPES[field.kind]}
