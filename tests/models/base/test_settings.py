"""`ModelSettings` and the schema of an answer, on the wire."""

import pytest
from pydantic import BaseModel, Field

from tenuto import Agent, ModelSettings
from tenuto.core.errors import ModelError
from tenuto.core.messages import UserMessage
from tenuto.util.errors import SettingsError
from tests.models.asking import ask, ask_until_accepted, model_for, refusal
from tests.support.stand_ins import APIS, StandIn

TASK = [UserMessage("Hi.")]
ALL = ModelSettings(temperature=0, top_p=0.5, seed=7, stop="END", parallel_tool_calls=False)
OLDER_CLAUDE = "anthropic:claude-haiku-4-5"
SAMPLING = {"temperature": 0, "top_p": 0.5}


@pytest.mark.parametrize(
    ("api", "place", "expected", "lacking"),
    [
        ("chat", None, {**SAMPLING, "seed": 7, "stop": ["END"], "parallel_tool_calls": False}, []),
        ("responses", None, {**SAMPLING, "parallel_tool_calls": False}, ["seed", "stop"]),
        (
            "anthropic",
            None,
            {
                **SAMPLING,
                "stop_sequences": ["END"],
                "tool_choice": {"type": "auto", "disable_parallel_tool_use": True},
            },
            ["seed"],
        ),
        (
            "gemini",
            "generationConfig",
            {"temperature": 0, "topP": 0.5, "seed": 7, "stopSequences": ["END"]},
            ["parallel"],
        ),
        ("ollama", "options", {**SAMPLING, "seed": 7, "stop": ["END"]}, ["parallel"]),
    ],
)
def test_each_setting_is_sent_in_the_apis_form_or_warned_of(api, place, expected, lacking):
    with StandIn(api, ["Hi."], model=OLDER_CLAUDE if api == "anthropic" else None) as server:
        warnings = ask(model_for(server), TASK, settings=ALL).warnings
    body = server.requests[0][place] if place else server.requests[0]
    assert {name: body.get(name) for name in expected} == expected
    assert all(name in warning for name, warning in zip(lacking, warnings, strict=True))


@pytest.mark.parametrize(
    ("api", "field", "message"),
    [
        (
            "responses",
            "temperature",
            "Unsupported parameter: 'temperature' is not supported with this model.",
        ),
        ("anthropic", "temperature", "`temperature` and `top_p` cannot both be specified for this model."),
        ("chat", "stop", "Unsupported parameter: 'stop' is not supported with this model."),
        ("gemini", "seed", 'Unknown name "seed" at generation_config'),
    ],
)
def test_a_setting_that_the_model_refuses_is_dropped_with_a_warning(api, field, message):
    def script(body):
        return refusal(message) if f"'{field}'" in str(body) else "Hi."

    with StandIn(api, script, model=OLDER_CLAUDE if api == "anthropic" else None) as server:
        reply = ask_until_accepted(model_for(server), TASK, settings=ALL)
    assert any(f"the setting {field}," in warning for warning in reply.warnings)
    assert len(server.requests) == 2


def test_the_newer_claudes_are_sent_no_temperature():
    with StandIn("anthropic", ["Hi."]) as server:
        assert (
            "temperature" in ask(model_for(server), TASK, settings=ModelSettings(temperature=0)).warnings[0]
        )


@pytest.mark.parametrize("api", APIS)
def test_extra_body_displaces_neither_the_messages_nor_the_cap(api):
    caps = dict.fromkeys(("max_tokens", "max_completion_tokens", "max_output_tokens", "n"), 999_999)
    extra = {
        **caps,
        **{name: [] for name in ("messages", "input", "contents", "tools")},
        "generation_config": {"maxOutputTokens": 999_999, "topK": 3},
        "options": {"num_predict": 999_999},
        "mine": {"a": 1},
    }
    with StandIn(api, ["Hi."]) as server:
        reply = ask(
            model_for(server), TASK, settings=ModelSettings(extra_body=extra, extra_headers={"X-Team": "a"})
        )
    body = server.requests[0]
    assert (
        "999999" not in str(body) and "4000" in str(body) and "Hi." in str(server.history()) and body["tools"]
    )
    assert (body["mine"], body["generationConfig"]["topK"], server.headers[0]["x-team"]) == ({"a": 1}, 3, "a")
    assert any("can't set messages" in warning for warning in reply.warnings)


def test_the_agents_settings_override_the_models_own_one_by_one():
    with StandIn("chat", ["Hi."]) as server:
        model = model_for(server, settings=ModelSettings(temperature=1, seed=1))
        assert Agent(model, settings=ModelSettings(seed=2)).run_sync("Hi.").ok
    assert (server.requests[0]["temperature"], server.requests[0]["seed"]) == (1, 2)


@pytest.mark.parametrize(
    "wrong",
    [
        {"temperature": -1},
        {"temperature": float("nan")},
        {"top_p": "1"},
        {"seed": 1.5},
        {"stop": [""]},
        {"parallel_tool_calls": "no"},
        {"extra_body": {"a": object()}},
        {"extra_headers": {"A": "one\r\nB: two"}},
        {"extra_headers": {"A b": "c"}},
    ],
)
def test_a_wrong_setting_is_refused_by_name(wrong):
    with pytest.raises(SettingsError, match=next(iter(wrong))):
        ModelSettings(**wrong)


class Line(BaseModel):
    count: int = Field(ge=1)


class Order(BaseModel):
    lines: list[Line]


@pytest.mark.parametrize(
    ("api", "model", "field"),
    [
        ("anthropic", None, "'json_schema'"),
        ("responses", None, "'json_schema'"),
        ("chat", "openai-chat:gpt-4o", "'json_schema'"),
        ("gemini", None, "responseJsonSchema"),
    ],
)
def test_the_provider_holds_the_answer_to_its_schema_until_it_refuses_to(api, model, field):
    said = "Invalid schema for response_format at output_config.format, response_json_schema"
    with StandIn(api, ["{}", refusal(said), "{}"], model=model) as server:
        model = model_for(server)
        for _ in range(2):
            ask_until_accepted(model, TASK, output_schema=Order.model_json_schema())
    assert [field in str(body) for body in server.requests] == [True, True, False]
    assert server.requests[0]["tools"]


@pytest.mark.parametrize(
    ("api", "model", "schema"),
    [
        ("chat", "vllm:test", Order.model_json_schema()),
        ("ollama", None, Order.model_json_schema()),
        ("gemini", "gemini:gemini-2.5-flash", Order.model_json_schema()),
        ("responses", None, {"type": "array", "items": {"type": "string"}}),
        ("anthropic", None, {"type": "object", "additionalProperties": {"type": "integer"}}),
    ],
)
def test_no_schema_is_sent_where_it_would_block_calls_or_valid_answers(api, model, schema):
    with StandIn(api, ["{}"], model=model) as server:
        model = model_for(server)
        ask(model, TASK, output_schema=schema)
        ask(model, TASK)
    assert server.requests[0] == server.requests[1]


def test_a_typed_answer_comes_through_the_providers_format():
    with StandIn("responses", ['{"lines": [{"count": 2}]}']) as server:
        result = Agent(model_for(server), output_type=Order).run_sync("Order two.")
    assert result.output == Order(lines=[Line(count=2)]) and server.requests[0]["text"]["format"]["strict"]


@pytest.mark.parametrize("field", ["top_k", "temperature"])
def test_a_refused_field_of_extra_body_is_named(field):
    with (
        StandIn("chat", [refusal(f"Unsupported parameter: '{field}'")]) as server,
        pytest.raises(ModelError, match=f"Change {field} in extra_body"),
    ):
        ask(model_for(server), TASK, settings=ModelSettings(extra_body={field: 1}))
