"""A tool's parameters as every API takes them: an object with properties, and no choice at the top."""

from collections.abc import Iterator, Mapping
from typing import Any

from tenuto.models.base.reply_builder import Json

_JOINS = ("allOf", "anyOf", "oneOf")


def object_schema(schema: Mapping[str, Any]) -> Json:
    """It accepts all that the original does, so no branch is closed to the model."""
    flat = {"type": "object", "properties": {}, **schema}
    if not flat.keys() & {*_JOINS, "$ref"}:
        return flat
    forms: dict[str, list[Any]] = {}
    required: list[str] = []
    for part, always in _parts(schema, schema, True, set()):
        for name, form in (part.get("properties") or {}).items():
            if form not in forms.setdefault(name, []):
                forms[name].append(form)
        required += (part.get("required") or ()) if always else ()
    merged = {name: found[0] if len(found) == 1 else {"anyOf": found} for name, found in forms.items()}
    flat = {key: value for key, value in flat.items() if key not in (*_JOINS, "$ref")}
    flat["properties"] = merged | (flat["properties"] or {})
    return flat | ({"required": list(dict.fromkeys(required))} if required else {})


def _parts(
    part: object, root: Mapping[str, Any], always: bool, seen: set[int]
) -> Iterator[tuple[Mapping[str, Any], bool]]:
    """The schema and its branches, each with whether it holds for every call."""
    if not isinstance(part, Mapping) or id(part) in seen:
        return
    seen.add(id(part))
    yield part, always
    if isinstance(pointer := part.get("$ref"), str) and pointer.startswith("#/"):
        target: object = root
        for key in pointer.split("/")[1:]:
            target = target.get(key) if isinstance(target, Mapping) else None
        yield from _parts(target, root, always, seen)
    for keyword in _JOINS:
        for branch in part.get(keyword) or ():
            yield from _parts(branch, root, always and keyword == "allOf", seen)
