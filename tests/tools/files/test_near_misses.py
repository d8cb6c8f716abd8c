import pytest

from tenuto.core.calls.near_misses import fit_arguments
from tenuto.util.text import last_frames
from tests.support.tool_calls import caller

SCHEMA = {
    "type": "object",
    "properties": {
        "labels": {"type": "array", "items": {"type": "string"}},
        "count": {"anyOf": [{"type": "integer"}, {"type": "null"}]},
        "dry_run": {"type": "boolean"},
        "zip": {"type": "string"},
        "either": {"type": ["string", "integer"]},
        "owner": {"$ref": "#/$defs/Owner"},
        "state": {"type": "string", "enum": ["in_progress", "done"]},
        "command": {"type": "string"},
    },
    "$defs": {"Owner": {"type": "object", "properties": {"user_id": {"type": "integer"}}}},
}


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ({"labels": '["a"]', "count": "2"}, {"labels": ["a"], "count": 2}),
        ({"labels": "['a', 1]", "count": 2.0}, {"labels": ["a", "1"], "count": 2}),
        ({"label": "a", "dryRun": "True"}, {"labels": ["a"], "dry_run": True}),
        ({"owner": '{"userId": "7"}', "zip": 75001}, {"owner": {"user_id": 7}, "zip": "75001"}),
        ({"state": "In Progress", "zip": None, "count": None}, {"state": "in_progress", "count": None}),
        ({"cmd": ["bash", "-lc", "a b"], "description": "Why"}, {"command": "bash -lc 'a b'"}),
        ({"arguments": {"count": "2"}}, {"count": 2}),
    ],
)
def test_a_near_miss_is_read_by_the_schema(given, meant):
    assert fit_arguments(SCHEMA, given) == meant


@pytest.mark.parametrize(
    "given",
    [
        {"zip": "007", "either": "2"},
        {"count": "2.5", "labels": "a, b", "dry_run": "maybe"},
        {"count": "NaN"},
        {"command": "ls", "cmd": "rm x", "force": True},
    ],
)
def test_what_fits_or_could_mean_two_things_is_left_alone(given):
    assert fit_arguments(SCHEMA, given) == given


@pytest.mark.parametrize("schema", [{}, {"properties": 3}, {"properties": {"a": {"$ref": "#/properties/a"}}}])
def test_an_open_or_broken_schema_changes_nothing(schema):
    assert fit_arguments(schema, {"a": "1"}) == {"a": "1"}


def test_the_file_tools_take_other_agents_names(tmp_path):
    use = caller(tmp_path, permissions="edit")
    use("write_file", filePath="a", file_text="x x")
    use("edit_file", file_path="a", old_string="x", new_string="y", replace_all="true")
    assert (tmp_path / "a").read_text() == "y y"


@pytest.mark.parametrize("frame", ["\r{}% done", "Step {} of 600\r", "{}/600 items\r", "{}\r"])
def test_a_progress_bar_leaves_its_last_frame(frame):
    bar = "".join(frame.format(n) for n in range(601))
    assert last_frames(f"Start\r\n{bar}\nEnd") == f"Start\r\n{frame.format(600).strip()}\nEnd"


@pytest.mark.parametrize("text", ["one\rtwo\rthree\r", "a,b\r1,2\r3,4\r5,6\r", "a\r\nb\r\r\n"])
def test_lines_that_end_in_cr_are_not_frames(text):
    assert last_frames(text) == text


def test_a_description_that_may_be_the_calls_content_is_not_dropped():
    schema = {"properties": {"title": {"type": "string"}, "body": {"type": "string"}}}
    assert "description" in fit_arguments(schema, {"title": "Bug", "description": "It crashes."})
