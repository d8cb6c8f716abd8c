"""Typed answers: the answer must be JSON that fits a type or a schema, or it goes back to the model."""

import json
import re
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any

from tenuto.core.calls.arguments import storable
from tenuto.core.limits import ARGUMENT_NESTING
from tenuto.core.plugin import Wiring
from tenuto.core.tool import Runtime
from tenuto.plugins.output.json_schema import BadSchema, Schema, listed
from tenuto.util.errors import SettingsError
from tenuto.util.text import one_line
from tenuto.util.typing import for_pydantic

INSTRUCTION = "Your final answer must be one JSON value that fits this JSON Schema, with no other text:\n{}"
CLOSING = "The answer must still be one JSON value that fits the schema, with no other text."
REFUSED = "Your answer can't be used. {}\nAnswer again, with only the JSON."
MOST_CANDIDATES = 20
_FENCE = re.compile(r"^[ \t]*(?:```+|~~~+)[^\n]*$", re.MULTILINE)
_OPENING = re.compile(r"[{\[]")
_LIKE_JSON = re.compile(r'\{\s*["}]|\[\s*(?:[-\d"{\[\]]|true|false|null)')
_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[{}\[\]]', re.DOTALL)


class TypedOutput:
    def __init__(self, wanted: Any) -> None:
        """`wanted` is a JSON Schema, or a type that pydantic validates."""
        schema, self._validate = _by_schema(wanted) if isinstance(wanted, Mapping) else _by_type(wanted)
        self._schema = schema
        self._instruction = INSTRUCTION.format(json.dumps(schema, ensure_ascii=False))
        self._wants_text = schema.get("type") == "string" or "enum" in schema

    @asynccontextmanager
    async def attach(self, runtime: Runtime, wiring: Wiring) -> AsyncIterator[None]:
        wiring.main_instructions.append(self._instruction)
        wiring.output_schema = self._schema
        wiring.reviews.append(self._review)
        wiring.closing_notes.append(CLOSING)
        yield

    def parse(self, text: str) -> Any:
        """The value in an answer, which may have a code fence or prose around it. Raises ValueError."""
        text = text.strip()
        try:
            return self._value(_the_json_in(text, self._value))
        except ValueError:
            if not self._wants_text:
                raise
        return self._value(json.dumps(text))  # Models leave the quotes out.

    async def _review(self, answer: str) -> str | None:
        try:
            self.parse(answer)
        except ValueError as error:
            return REFUSED.format(error)
        return None

    def _value(self, source: str) -> Any:
        try:
            return self._validate(_decoded(source))
        except ValueError:
            raise
        except Exception as error:
            raise ValueError(f"Its validation failed with {one_line(repr(error))}.") from error


def _by_schema(wanted: Mapping[str, Any]) -> tuple[Any, Callable[[Any], Any]]:
    try:
        plain = json.loads(json.dumps(dict(wanted)))
        schema = Schema(plain)
    except (BadSchema, TypeError, RecursionError) as error:
        raise SettingsError(f"The output_type is not a valid JSON Schema: {error}.") from error

    def validate(value: Any) -> Any:
        if faults := schema.faults(value):
            raise ValueError(f"It doesn't fit the schema:\n{faults}")
        return value

    return plain, validate


def _by_type(wanted: Any) -> tuple[Any, Callable[[Any], Any]]:
    from pydantic import TypeAdapter, ValidationError

    try:
        adapter = wanted if isinstance(wanted, TypeAdapter) else TypeAdapter(for_pydantic(wanted))
        schema = adapter.json_schema()
    except Exception as error:
        raise SettingsError(
            f"The output_type must be a type that pydantic validates, or a JSON Schema as a dict, "
            f"not {wanted!r:.80}. {one_line(str(error), 300)}"
        ) from error

    def validate(value: Any) -> Any:
        try:
            # As JSON, so that a strict type takes a date or a tuple in its JSON form.
            return adapter.validate_json(json.dumps(value))
        except ValidationError as error:
            faults = listed((each["loc"], each["msg"]) for each in error.errors())
            raise ValueError(f"It doesn't fit the schema:\n{faults}") from None

    return schema, validate


def _decoded(source: str) -> Any:
    try:
        return storable(json.loads(source, strict=False))
    except json.JSONDecodeError as error:
        raise ValueError(f"It is not valid JSON: {error}.") from None
    except (ValueError, RecursionError):
        raise ValueError(f"It holds an unusable number, or nests over {ARGUMENT_NESTING} deep.") from None


def _the_json_in(text: str, validate: Callable[[str], Any]) -> str:
    """The part of the text that is meant as the answer. Never a piece of a larger, broken value."""
    if _accepts(_decoded, text):
        return text
    fenced = [block.strip() for block in _FENCE.split(text)[1::2]]
    found = [block for block in fenced if _accepts(_decoded, block) or _LIKE_JSON.match(block)]
    found = found or [part for part in _bracketed(text) if _LIKE_JSON.match(part)]
    candidates = sorted(dict.fromkeys(found), key=len, reverse=True)[:MOST_CANDIDATES]
    fitting = [each for each in candidates if _accepts(validate, each)]
    if len({json.dumps(_decoded(each), sort_keys=True) for each in fitting}) > 1:
        raise ValueError("It holds more than one JSON value.")
    return candidates[0] if candidates else text


def _accepts(parse: Callable[[str], Any], text: str) -> bool:
    with suppress(ValueError):
        parse(text)
        return True
    return False


def _bracketed(text: str) -> Iterator[str]:
    """Each outermost pair of brackets, with what it holds."""
    end = 0
    while opening := _OPENING.search(text, end):
        depth, end = 0, len(text)
        for token in _TOKEN.finditer(text, opening.start()):
            depth += (token[0] in "{[") - (token[0] in "}]")
            if not depth:
                end = token.end()
                break
        yield text[opening.start() : end]
