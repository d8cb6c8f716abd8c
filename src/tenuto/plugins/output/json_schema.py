"""JSON Schemas from users and servers: checking one, and checking a value against it. Nothing is fetched."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import islice
from typing import Any

from tenuto.core.errors import ToolError
from tenuto.util.text import one_line

Keys = Sequence[str | int]
SHOWN_FAULTS = 10
_DATA = ("const", "default", "enum", "examples")
_NAMED_SCHEMAS = ("properties", "patternProperties", "$defs", "definitions", "dependentSchemas")


class BadSchema(ValueError):
    def __init__(self, keys: Keys, problem: str) -> None:
        super().__init__(f"{place(keys)}: {problem}" if keys else problem)
        self.keys = keys


class Schema:
    """Raises BadSchema. With no `$schema`, the dialect is 2020-12, or failing that draft 7."""

    def __init__(self, schema: Any, *, python_patterns: bool = True) -> None:
        """Without `python_patterns`, a pattern needn't be one that we could match."""
        from referencing import Registry

        try:
            dialect = _dialect(schema, python_patterns)
            _check_references(schema)
        except RecursionError:
            raise BadSchema((), "it nests too deeply") from None
        # An empty registry, since the default one would download a reference.
        self._validator = dialect(schema, registry=Registry(), format_checker=dialect.FORMAT_CHECKER)

    def faults(self, value: Any) -> str:
        """What is wrong with the value, a line for each fault. Empty if it fits."""
        from jsonschema.exceptions import best_match

        errors = [best_match([error]) for error in islice(self._validator.iter_errors(value), SHOWN_FAULTS)]
        return listed((error.absolute_path, error.message) for error in errors)


def argument_validator(parameters: Any) -> Callable[[dict[str, Any]], dict[str, Any]]:
    """For a tool's calls. A schema that we can't use is left for the provider to judge."""

    @cache
    def schema() -> Schema | None:
        with suppress(BadSchema):
            return Schema(parameters)
        return None

    def validate(arguments: dict[str, Any]) -> dict[str, Any]:
        if (usable := schema()) and (faults := usable.faults(arguments)):
            raise ToolError(f"Invalid arguments:\n{faults}\nCall it again with them fixed.")
        return dict(arguments)

    return validate


def place(keys: Iterable[str | int]) -> str:
    return one_line("$" + "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in keys))


def listed(faults: Iterable[tuple[Iterable[str | int], str]]) -> str:
    return "\n".join(f"- {place(keys)}: {_short(text)}" for keys, text in islice(faults, SHOWN_FAULTS))


def _short(message: str) -> str:
    """A message may quote the whole value, and say what is wrong only after that."""
    return one_line(message if len(message) < 400 else f"{message[:150]} … {message[-200:]}", 400)


def _dialect(schema: Any, python_patterns: bool) -> Any:
    from jsonschema import Draft7Validator, Draft202012Validator, SchemaError
    from jsonschema.validators import validator_for

    if not isinstance(schema, dict | bool):
        raise BadSchema((), "a schema must be an object")
    if isinstance(schema, dict) and not isinstance(schema.get("$schema", ""), str):
        raise BadSchema(("$schema",), "it must be text")
    errors: list[Any] = []
    dialects: list[Any] = [validator_for(schema, usual) for usual in (Draft202012Validator, Draft7Validator)]
    for dialect in dict.fromkeys(dialects):
        try:
            dialect.check_schema(schema, dialect.FORMAT_CHECKER if python_patterns else None)
            return dialect
        except SchemaError as error:
            errors.append(error)
    fault = (errors[0].context or errors)[0]  # Of several forms that would do, the first is the usual one.
    raise BadSchema(list(fault.absolute_path), _short(fault.message))


def _check_references(schema: Any) -> None:
    from referencing import Registry, Resource
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    def resource(node: Any) -> Any:
        return Resource.from_contents(node, default_specification=DRAFT202012)

    def references(node: Any, keys: Keys, resolver: Any) -> Iterator[tuple[Keys, str, Any]]:
        if isinstance(node, list):
            for index, item in enumerate(node):
                yield from references(item, (*keys, index), resolver)
        elif isinstance(node, dict):
            if keys and isinstance(node.get("$id"), str):
                resolver = resolver.in_subresource(resource(node))
            for key, item in node.items():
                if key == "$ref" and isinstance(item, str):
                    yield (*keys, key), item, resolver
                elif key in _NAMED_SCHEMAS and isinstance(item, dict):
                    for name, part in item.items():
                        yield from references(part, (*keys, key, name), resolver)
                elif key not in _DATA:
                    yield from references(item, (*keys, key), resolver)

    for keys, target, resolver in references(schema, (), Registry().resolver_with_root(resource(schema))):
        try:
            resolver.lookup(target)
        except (Unresolvable, ValueError, TypeError):
            advice = "Nothing is fetched, so put what it names under $defs"
            raise BadSchema(keys, f"{one_line(target)} is not in this schema. {advice}") from None
