import pytest

from tenuto.core.messages import UserMessage
from tenuto.core.model import ToolDefinition
from tenuto.models.base.schema import inlined, object_schema, tool_schema
from tests.models.asking import ADD, answered, ask, ask_until_accepted, model_for, refusal
from tests.support.stand_ins import APIS, StandIn, calls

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


ODD = {
    "$schema": "http://json-schema.org/draft-04/schema#",
    "type": "object",
    "properties": {
        "$filter": TEXT,
        "_filter": TEXT,
        "deep": {"type": "object", "properties": {"ids[]": {"type": "array"}}, "required": ["ids[]"]},
        "pair": {"type": "array", "items": [TEXT, TEXT], "additionalItems": False},
        "size": {"type": "number", "minimum": 0, "exclusiveMinimum": True, "required": True},
        "any": {"type": "any", "description": None, "pattern": "(?<=a)b"},
        "lost": {"$ref": "#/definitions/Missing"},
        "tree": {"$ref": "#/definitions/Tree"},
        "colour": {"allOf": [{"$ref": "#/definitions/Colour"}], "description": "Its colour."},
    },
    "required": ["$filter"],
    "definitions": {
        "Tree": {"type": "object", "properties": {"left": {"$ref": "#/definitions/Tree"}}},
        "Colour": {"type": "string", "enum": ["red"]},
    },
}
TOOLS = [ADD, ToolDefinition("odd", "An odd one.", ODD)]


@pytest.mark.parametrize("api", APIS)
def test_an_odd_schema_is_accepted_by_each_api(api):
    with StandIn(api, ["Hi."]) as server:
        assert ask(model_for(server), [UserMessage("Hi.")], tools=TOOLS).warnings == ()


def test_older_drafts_keep_their_meaning():
    properties = tool_schema(ODD)["properties"]
    assert properties["size"] == {"type": "number", "exclusiveMinimum": 0}
    assert properties["pair"]["prefixItems"] == [TEXT, TEXT]


def test_ollama_gets_what_a_reference_stands_for():
    properties = inlined(tool_schema(ODD))["properties"]
    assert properties["colour"] == {"type": "string", "enum": ["red"], "description": "Its colour."}
    assert properties["tree"]["properties"] == {"left": {"type": "object"}}


def test_claude_calls_with_stand_in_names_and_the_tool_gets_its_own():
    written = {"_filter2": "a", "_filter": "b", "deep": {"ids__": [1]}}
    with StandIn("anthropic", [calls(("odd", written))]) as server:
        model, history = model_for(server), [UserMessage("Hi.")]
        for _ in range(3):
            history += answered(ask(model, history, tools=TOOLS))
    assert history[1].tool_calls[0].arguments == {"$filter": "a", "_filter": "b", "deep": {"ids[]": [1]}}
    assert server.history()[1]["content"][-1]["input"] == written


@pytest.mark.parametrize(
    ("api", "message"),
    [
        ("anthropic", "tools.1.custom.input_schema: JSON schema is invalid."),
        ("responses", "Invalid schema for function 'odd': no."),
        ("gemini", "* GenerateContentRequest.tools[0].function_declarations[1].parameters: no"),
    ],
)
def test_a_schema_that_is_still_refused_goes_as_text_and_the_others_stay(api, message):
    with StandIn(api, lambda body: refusal(message) if "'pair'" in str(body) else "Hi.") as server:
        reply = ask_until_accepted(model_for(server), [UserMessage("Hi.")], tools=TOOLS)
    sent = str(server.requests[-1]["tools"])
    assert "tool odd" in reply.warnings[0] and '"pair"' in sent and "'a'" in sent
