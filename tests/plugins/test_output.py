import datetime
from dataclasses import dataclass
from typing import Literal

import pytest
from pydantic import BaseModel, ConfigDict, field_validator

from tenuto import Agent, Budget, SettingsError
from tenuto.testing import ScriptedModel, call
from tests.support.runs import play

SCHEMA = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


class Invoice(BaseModel):
    model_config = ConfigDict(strict=True)
    due: datetime.date

    @field_validator("due")
    @classmethod
    def in_this_century(cls, due):
        return {20: due}[due.year // 100]


@dataclass
class Point:
    x: int


@pytest.mark.parametrize(
    ("wanted", "answer", "value"),
    [
        (Invoice, '{"due": "2026-01-02"}', Invoice(due=datetime.date(2026, 1, 2))),
        (list[Point], '[{"x": 1}]', [Point(1)]),
        (int, "0", 0),
        (bool, "```json\nfalse\n```", False),
        (Literal["yes", "no"], "yes", "yes"),
        (str, "see [1]", "see [1]"),
        (SCHEMA, '```json\r\n{"n": 1}\r\n```\r\nThat is all [really].', {"n": 1}),
        (SCHEMA, 'As [1] says: {"n": 1, "s": "a } in text"}. Done.', {"n": 1, "s": "a } in text"}),
        (SCHEMA, 'As [a long note on the source] says, {"n": 1}', {"n": 1}),
        (SCHEMA, 'I ran:\n```sh\nls\n```\nSo:\n```\n{"n": 2}\n```', {"n": 2}),
        (SCHEMA, '\ufeff{"n": 1, "s": "\\ud800"}', {"n": 1, "s": "\ufffd"}),
        ({"$defs": {"n": SCHEMA}, "items": {"$ref": "#/$defs/n"}}, '[{"n": 1}]', [{"n": 1}]),
    ],
)
def test_the_value_is_found_in_the_answer(wanted, answer, value):
    result = play([answer], output_type=wanted).result
    assert result.ok and result.output == value


@pytest.mark.parametrize(
    ("wanted", "answer", "told"),
    [
        (SCHEMA, '{"n": "one"}', "$.n: 'one' is not of type 'integer'"),
        (SCHEMA, "It is one.", "not valid JSON"),
        ({"required": ["n"]}, '{"m": 1}', "'n' is a required property"),
        (SCHEMA, '{"outer": {"n": 1}, "cut', "not valid JSON"),
        (SCHEMA, '{"a": 1,, "inner": {"n": 1}}', "not valid JSON"),
        (SCHEMA, 'Either {"n": 1} or {"n": 2}', "more than one"),
        (list[int], 'I found [1, 2, "three"], see [1]', "$[2]"),
        (float, "NaN", "unusable number"),
        (list, "[" * 100_000, "nests over"),
        (Invoice, '{"due": "1926-01-02"}', "KeyError"),
        ({"type": "string", "format": "date"}, '"soon"', "is not a 'date'"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_invalid_answer_goes_back_with_the_error(wanted, answer, told):
    played = play([answer, "{", "{"], output_type=wanted)
    assert told in played.result.messages[2].content
    assert (played.result.stop_reason, played.result.output) == ("check_failed", None)


def test_the_closing_answer_follows_the_schema():
    played = play([call("echo", text="a"), '{"n": 3}'], output_type=SCHEMA, budget=Budget(iterations=1))
    assert (played.result.stop_reason, played.result.output) == ("iteration_limited", {"n": 3})
    assert "fits the schema" in played.requests[-1].notice and '"required"' in played.requests[-1].system


def test_a_sub_agent_answers_freely():
    played = play(
        [call("spawn_subagent", task="Count."), "Three.", '{"n": 3}'], output_type=SCHEMA, subagents=True
    )
    assert played.result.output == {"n": 3} and "Schema" not in played.requests[1].system


def test_the_value_is_plain_json_in_the_results_dict():
    assert play(['{"due": "2026-01-02"}'], output_type=Invoice).result.to_dict()["output"] == {
        "due": "2026-01-02"
    }


@pytest.mark.parametrize(
    ("wanted", "cause"),
    [
        ({"type": "strng"}, r"\$\.type"),
        ({"properties": {"default": {"$ref": "other.json"}}}, "Nothing is fetched"),
        ({"$ref": "#/$defs/absent"}, "not in this schema"),
        ({"pattern": "("}, "regex"),
        ({"n": int}, "not a valid JSON Schema"),
        (ScriptedModel, "type that pydantic validates"),
    ],
)
def test_a_wrong_output_type_is_refused_at_once(wanted, cause):
    with pytest.raises(SettingsError, match=cause):
        Agent(ScriptedModel([]), output_type=wanted)
