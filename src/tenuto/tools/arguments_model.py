"""The schema and the validation of a tool's arguments, by pydantic."""

from collections.abc import Sequence
from typing import Annotated, Any

from tenuto.core.errors import ToolError
from tenuto.core.tool import Arguments
from tenuto.tools.annotations import Field
from tenuto.util.typing import for_pydantic

_SUBSCHEMA_MAPS = ("properties", "$defs", "patternProperties")
_SUBSCHEMAS = ("items", "prefixItems", "additionalProperties", "anyOf", "oneOf", "allOf", "not")


class ArgumentsModel:
    def __init__(self, tool: str, fields: Sequence[Field], names: dict[str, Any]) -> None:
        """`names` resolve the annotations. Raises TypeError for one that pydantic can't take."""
        import pydantic

        self._tool, self._fields = tool, fields
        declared: dict[str, Any] = {}
        try:
            for index, field in enumerate(fields):
                # Aliases let a parameter be called `schema`, `copy` or `_x`, which a field can't.
                described = {"description": field.note} if field.note else {}
                info = pydantic.Field(alias=field.name, **described)  # type: ignore[call-overload]
                declared[f"f{index}"] = (Annotated[for_pydantic(field.kind, names), info], field.default)
            config = pydantic.ConfigDict(extra="forbid", coerce_numbers_to_str=True)
            self._model = pydantic.create_model(tool, __config__=config, **declared)
            self._model.model_rebuild(_types_namespace=names)
            self.schema: dict[str, Any] = compact(_schema_of(self._model))
        except pydantic.PydanticUserError as error:
            raise TypeError(str(error)) from error
        self.schema.pop("additionalProperties")

    def validate(self, arguments: Arguments) -> Arguments:
        import pydantic

        try:
            try:
                valid = self._model.model_validate(arguments)
            except pydantic.ValidationError:
                # Models send null for an optional argument that they mean to leave out.
                optional = {f.alias for f in self._model.model_fields.values() if not f.is_required()}
                given = {k: v for k, v in arguments.items() if v is not None or k not in optional}
                valid = self._model.model_validate(given)
        except pydantic.ValidationError as error:
            faults = "; ".join(f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()[:8])
            usage = f"{self._tool}({', '.join(field.name for field in self._fields)})"
            raise ToolError(f"Invalid arguments: {faults}. Call {usage} again with them fixed.") from error
        return {field.name: getattr(valid, f"f{index}") for index, field in enumerate(self._fields)}


def _schema_of(model: Any) -> Any:
    from pydantic.json_schema import GenerateJsonSchema

    class Quiet(GenerateJsonSchema):
        """A default that isn't JSON, such as a sentinel, is left out with no warning."""

        ignored_warning_kinds = GenerateJsonSchema.ignored_warning_kinds | {"non-serializable-default"}

    return model.model_json_schema(schema_generator=Quiet)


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
    if "prefixItems" in schema:
        schema.setdefault("items", {})  # OpenAI refuses an array without it.
    for key in schema.keys() & _SUBSCHEMA_MAPS:
        schema[key] = {name: compact(value) for name, value in schema[key].items()}
    for key in schema.keys() & _SUBSCHEMAS:
        schema[key] = compact(schema[key])
    return schema
