"""Turning what a model sent into a call whose arguments are always valid JSON."""

import json
import math
from collections.abc import Mapping
from typing import Any

from tenuto.core.limits import ARGUMENT_NESTING
from tenuto.core.messages import ToolCall
from tenuto.util.errors import SettingsError
from tenuto.util.text import encodable, one_line

_TOO_DEEP = f"The arguments nest more than {ARGUMENT_NESTING} deep. Send a flatter value."
CUT_OFF = (
    "The arguments were cut off by the output limit, so the call was not run. "
    "Send it again in smaller pieces."
)
_decode = json.JSONDecoder(strict=False).decode


def parse_call(id: str, name: str, arguments: object) -> ToolCall:
    """Accept arguments as an object, as JSON text (also encoded twice) or as nothing. Never repair them."""
    id, name = encodable(id), encodable(name)
    try:
        return ToolCall(id, name, _as_object(arguments))
    except RecursionError:
        problem = _TOO_DEEP
    except json.JSONDecodeError as error:
        problem = (
            f"The arguments are not valid JSON ({error.msg}) or were cut off, so the call was not run: "
            f"{one_line(error.doc, 120)}\nSend one JSON object. If it was long, send smaller pieces."
        )
    except ValueError as error:
        problem = str(error)
    return ToolCall(id, name, {}, problem)


def _as_object(value: object) -> dict[str, Any]:
    for _ in range(2):
        if isinstance(value, str):
            value = _decode(value) if value.strip() else None
    if value is None:
        return {}
    if not isinstance(value, dict):
        raise ValueError(f"The arguments must be a JSON object, not {type(value).__name__}.")
    checked: dict[str, Any] = storable(value)
    return checked


def storable(value: Any, depth: int = 1) -> Any:
    """A copy of decoded JSON that any encoder takes. Raises ValueError if there is none."""
    if isinstance(value, str):
        return value if value.isascii() else "\0".join(map(encodable, value.split("\0")))
    if isinstance(value, float) and not math.isfinite(value):
        raise ValueError("The arguments hold NaN or Infinity, which JSON doesn't allow.")
    if isinstance(value, dict | list) and depth > ARGUMENT_NESTING:
        raise ValueError(_TOO_DEEP)
    if isinstance(value, dict):
        return {storable(key): storable(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list):
        return [storable(item, depth + 1) for item in value]
    return value


def json_copy(what: str, values: Mapping[str, Any] | None) -> dict[str, Any]:
    """The values as a journal will give them back."""
    try:
        copy: dict[str, Any] = storable(json.loads(json.dumps(dict(values or {}), allow_nan=False)))
    except (TypeError, ValueError, RecursionError) as error:
        raise SettingsError(f"The {what} must hold JSON values only: {error}.") from error
    return copy
