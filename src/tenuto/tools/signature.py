"""A function's parameters as a JSON Schema, and a model's arguments as that function's."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any

from tenuto.core.tool import Arguments, ToolContext
from tenuto.tools import scalar_fields
from tenuto.tools.annotations import Field, is_context, names_around, note_in, type_of, without_partials
from tenuto.tools.arguments_model import ArgumentsModel
from tenuto.util.errors import SettingsError


class Signature:
    def __init__(self, function: Callable[..., Any], name: str) -> None:
        self._function, self._name = function, name
        plain, fixed = without_partials(function)
        self.description, notes = _read_docstring(plain)
        self._context: str | None = None
        self._fields: list[Field] = []
        try:
            # What the program has fixed is not the model's to see or to change.
            self._parameters = [
                p for p in inspect.signature(function).parameters.values() if p.name not in fixed
            ]
            names = names_around(plain)
            for parameter in self._parameters:
                if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                    raise TypeError(f"give it named parameters in place of {parameter}")
                if is_context(kind := type_of(parameter, names)):
                    self._context = parameter.name
                    continue
                note = notes.get(parameter.name) or note_in(kind)
                default = ... if parameter.default is parameter.empty else parameter.default
                self._fields.append(Field(parameter.name, kind, default, note))
            is_scalar = all(map(scalar_fields.is_scalar, self._fields))
            self._model = None if is_scalar else ArgumentsModel(name, self._fields, names)
            self.schema = self._model.schema if self._model else scalar_fields.schema_of(self._fields)
        except (NameError, TypeError, ValueError) as error:
            reason = str(error).splitlines()[0]
            raise SettingsError(f"Can't make a tool of {name}: {reason}") from error
        self.names = [field.name for field in self._fields]

    def validate(self, arguments: Arguments) -> Arguments:
        if not self._model and (exact := scalar_fields.exact_values(self._fields, arguments)) is not None:
            return exact
        self._model = self._model or ArgumentsModel(self._name, self._fields, {})
        return self._model.validate(arguments)

    def bind(self, ctx: ToolContext[Any], arguments: Arguments) -> Callable[[], Any]:
        values = {**arguments, self._context: ctx} if self._context else dict(arguments)
        leading = [values.pop(p.name) for p in self._parameters if p.kind is p.POSITIONAL_ONLY]
        return partial(self._function, *leading, **values)


def _read_docstring(function: Callable[..., Any]) -> tuple[str, dict[str, str]]:
    """The description, and what Google, NumPy or Sphinx style says of each parameter."""
    text = inspect.getdoc(function) or ""
    if not inspect.isroutine(function) and inspect.isfunction(call := type(function).__call__):
        text = inspect.cleandoc(call.__doc__ or text)
    if not any(mark in text for mark in ("Args:", "Arguments:", "Parameters", ":param")):
        return text, {}
    import docstring_parser

    parsed = docstring_parser.parse(text)
    notes = {param.arg_name: param.description for param in parsed.params if param.description}
    return (parsed.description or "").strip(), notes
