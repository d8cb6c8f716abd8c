"""A function's parameters as a JSON Schema, and a model's arguments as that function's."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Annotated, Any, get_origin

from tenuto.core.errors import SettingsError, ToolError
from tenuto.core.tool import Arguments, ToolContext

_SUBSCHEMA_MAPS = ("properties", "$defs", "patternProperties")
_SUBSCHEMAS = ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf", "not")


class Signature:
    def __init__(self, function: Callable[..., Any], name: str) -> None:
        import pydantic

        self._function, self._name = function, name
        self.description, notes = _read_docstring(function)
        self._parameters = list(inspect.signature(function).parameters.values())
        self._context: str | None = None
        self.names: list[str] = []
        fields: dict[str, Any] = {}
        try:
            for parameter in self._parameters:
                if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                    raise TypeError(f"give it named parameters in place of {parameter}")
                if _is_context(parameter):
                    self._context = parameter.name
                    continue
                # Aliases let a parameter be called `schema`, `copy` or `_x`, which a field can't.
                described = {"description": notes[parameter.name]} if parameter.name in notes else {}
                field = pydantic.Field(alias=parameter.name, **described)  # type: ignore[call-overload]
                default = ... if parameter.default is parameter.empty else parameter.default
                fields[f"f{len(fields)}"] = (Annotated[_type_of(parameter, function), field], default)
                self.names.append(parameter.name)
            config = pydantic.ConfigDict(extra="forbid", coerce_numbers_to_str=True)
            self._model = pydantic.create_model(name, __config__=config, **fields)
            self.schema: dict[str, Any] = compact(self._model.model_json_schema())
        except (NameError, TypeError, pydantic.PydanticUserError) as error:
            reason = str(error).splitlines()[0]
            raise SettingsError(f"Can't make a tool of {name}: {reason}") from error
        self.schema.pop("additionalProperties")

    def validate(self, arguments: Arguments) -> Arguments:
        import pydantic

        # Models send null for an optional argument that they mean to leave out.
        fields = self._model.model_fields.values()
        optional = {f.alias for f in fields if not f.is_required()}
        given = {k: v for k, v in arguments.items() if v is not None or k not in optional}
        try:
            try:
                valid = self._model.model_validate(arguments)
            except pydantic.ValidationError:
                valid = self._model.model_validate(given)
        except pydantic.ValidationError as error:
            faults = "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()[:8])
            usage = f"{self._name}({', '.join(self.names)})"
            raise ToolError(f"Invalid arguments: {faults}. Call {usage} again with them fixed.") from error
        return {name: getattr(valid, f"f{index}") for index, name in enumerate(self.names)}

    def bind(self, ctx: ToolContext[Any], arguments: Arguments) -> Callable[[], Any]:
        values = {**arguments, self._context: ctx} if self._context else dict(arguments)
        leading = [values.pop(p.name) for p in self._parameters if p.kind is p.POSITIONAL_ONLY]
        return partial(self._function, *leading, **values)


def compact(schema: Any) -> Any:
    """Drop what costs tokens and tells the model nothing: titles, and `null` for an optional value."""
    if isinstance(schema, list):
        return [compact(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    schema = {key: value for key, value in schema.items() if key != "title"}
    if schema.get("default", ...) is None:
        del schema["default"]
        options = [option for option in schema.get("anyOf", ()) if option != {"type": "null"}]
        if len(options) == 1:
            del schema["anyOf"]
            schema = {**compact(options[0]), **schema}
    for key in schema.keys() & _SUBSCHEMA_MAPS:
        schema[key] = {name: compact(value) for name, value in schema[key].items()}
    for key in schema.keys() & _SUBSCHEMAS:
        schema[key] = compact(schema[key])
    return schema


def _is_context(parameter: inspect.Parameter) -> bool:
    annotation = parameter.annotation
    if isinstance(annotation, str):
        # Left unevaluated, since the context's own type is often imported for type checkers only.
        return annotation.strip("'\"").split("[")[0].split(".")[-1] == "ToolContext"
    if annotation is parameter.empty:
        return parameter.name == "ctx"
    return (get_origin(annotation) or annotation) is ToolContext


def _type_of(parameter: inspect.Parameter, function: Callable[..., Any]) -> Any:
    if parameter.annotation is parameter.empty:
        return Any
    from types import SimpleNamespace
    from typing import get_type_hints

    holder = SimpleNamespace(__annotations__={"x": parameter.annotation})
    names = getattr(inspect.unwrap(getattr(function, "func", function)), "__globals__", {})
    return get_type_hints(holder, names, include_extras=True)["x"]


def _read_docstring(function: Callable[..., Any]) -> tuple[str, dict[str, str]]:
    """The description, and what Google, NumPy or Sphinx style says of each parameter."""
    text = inspect.getdoc(getattr(function, "func", function)) or ""
    if not any(mark in text for mark in ("Args:", "Arguments:", "Parameters", ":param")):
        return text, {}
    import docstring_parser

    parsed = docstring_parser.parse(text)
    notes = {param.arg_name: param.description for param in parsed.params if param.description}
    return (parsed.description or "").strip(), notes
