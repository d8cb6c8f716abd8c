from tenuto.models.base.schema import object_schema

TEXT = {"type": "string"}


def test_each_branch_of_a_choice_stays_open_also_behind_a_reference():
    kinds = {
        "Cat": {"properties": {"kind": {"const": "cat"}, "name": TEXT}, "required": ["name"]},
        "Dog": {"properties": {"kind": {"const": "dog"}, "name": TEXT}, "anyOf": [{"$ref": "#/$defs/Dog"}]},
    }
    flat = object_schema({"$defs": kinds, "oneOf": [{"$ref": f"#/$defs/{name}"} for name in kinds]})
    properties = {"kind": {"anyOf": [{"const": "cat"}, {"const": "dog"}]}, "name": TEXT}
    assert flat == {"type": "object", "properties": properties, "$defs": kinds}


def test_what_every_call_needs_stays_required():
    base = {"properties": {"a": TEXT}, "required": ["a"]}
    for schema in ({"allOf": [base]}, {"$ref": "#/definitions/Base"}):
        definitions = {"definitions": {"Base": base}}
        assert object_schema(schema | definitions) == {"type": "object", **base, **definitions}
