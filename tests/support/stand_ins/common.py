import hashlib
import json
from dataclasses import dataclass

INPUT, CACHED, OUTPUT = 120, 100, 30
"""The tokens that each reply reports. The input includes the cached ones."""
PAGE = {"url": "https://example.org/tides", "title": "Tide tables"}


class Refused(Exception):
    """A request that the real service would answer with a 400."""


def require(condition, message):
    if not condition:
        raise Refused(message)


@dataclass
class Answer:
    """A scripted reply in no API's format. A call's arguments are an object, or raw text."""

    number: int
    text: str
    calls: list
    thinking: str
    cut: bool
    tokens: int = INPUT
    search: str = ""
    """A query that the provider ran before it wrote the text, which then cites PAGE."""
    paused: bool = False


def sign(*values):
    return "sig" + hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:29]


def schemas_in(schema):
    """A schema and each one inside it."""
    if isinstance(schema, dict):
        yield schema
        inner = [schema.get("items"), schema.get("additionalProperties")]
        inner += [one for key in ("anyOf", "oneOf", "allOf", "prefixItems") for one in schema.get(key, ())]
        inner += [
            one for key in ("properties", "$defs", "definitions") for one in schema.get(key, {}).values()
        ]
        for one in inner:
            yield from schemas_in(one)


def require_closed(schema, all_required):
    """What the providers demand of the schema of an answer."""
    for part in schemas_in(schema):
        require("minimum" not in part, "output schema: minimum is not supported")
        if part.get("type") == "object":
            require(
                part.get("additionalProperties") is False, "output schema: additionalProperties must be false"
            )
            require(
                not all_required or set(part["required"]) == set(part["properties"]),
                "output schema: required",
            )


def as_text(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def halves(text):
    return [piece for piece in (text[: len(text) // 2], text[len(text) // 2 :]) if piece]


def is_json_object(text):
    try:
        return isinstance(json.loads(text), dict)
    except ValueError:
        return False


def without(value, *keys):
    if isinstance(value, dict):
        return {key: without(item, *keys) for key, item in value.items() if key not in keys}
    return [without(item, *keys) for item in value] if isinstance(value, list) else value


def events(frames, end="\n\n"):
    return [
        (f"event: {frame['type']}\n" if "type" in frame else "") + f"data: {json.dumps(frame)}{end}"
        for frame in frames
    ]
