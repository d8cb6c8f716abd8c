import gzip
import json
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tenuto import StallGuard
from tenuto.report.atif import documents
from tenuto.report.atif.read import Malformed, Trajectory, read_trajectories
from tenuto.report.replay import replay
from tests.support.cli import tenuto
from tests.support.shared import ROOT, shared_file

USER = {"source": "user", "message": "Café?"}


def step(at="a", result="same", name="look", **extra):
    made = {"tool_call_id": "c", "function_name": name, "arguments": {"at": at}}
    seen = {"source_call_id": "c", "content": result, "extra": extra}
    return {"source": "agent", "message": "", "tool_calls": [made], "observation": {"results": [seen]}}


def document(steps, name="run", **more):
    numbered = [{"step_id": number, **each} for number, each in enumerate([USER, *steps], 1)]
    agent = {"name": "other", "version": "1"}
    return {"schema_version": "ATIF-v1.8", "session_id": name, "agent": agent, "steps": numbered, **more}


def read(text, name="run.json"):
    return list(read_trajectories(text if isinstance(text, bytes) else text.encode(), name))


def verdict(steps, stall=StallGuard(), limit=None, **more):  # noqa: B008
    (run,) = read(json.dumps(document(steps, **more)))
    found = replay(run, stall, limit)
    return found.nudged_at, found.stopped_at


STUCK = document([step()] * 12, "café")
LINE = json.dumps(STUCK, ensure_ascii=False)


def test_json_has_a_line_for_each_run_of_each_file_and_of_standard_input(tmp_path):
    (tmp_path / "one.json").write_text(json.dumps(STUCK, indent=2))
    lines = f"{json.dumps(document([step()], 'calm'))}\n{LINE}\n"
    (tmp_path / "two.jsonl.gz").write_bytes(gzip.compress(lines.encode()))
    done = tenuto("replay", "one.json", "two.jsonl.gz", "-", "--json", cwd=tmp_path, input=LINE)
    stuck = {"id": "café", "nudged_at": [6], "stopped_at": 11}
    calm = {"id": "calm", "nudged_at": [], "stopped_at": None}
    assert list(map(json.loads, done.stdout.splitlines())) == [stuck, calm, stuck, stuck]
    assert (done.returncode, done.stderr) == (0, "")


def test_settings_come_from_flags_over_the_config(tmp_path):
    (tmp_path / "run.json").write_text(LINE)
    (tmp_path / "tenuto.toml").write_text("stall_strict = true")

    def told(*flags):
        return tenuto("replay", "run.json", *flags, cwd=tmp_path).stdout

    assert told() == "café: nudged at step 11\n1 run: 1 nudged, 0 stopped.\n"
    assert "nudged at step 6; stopped at step 11 (stalled)" in told("--no-strict")
    assert told("--exempt", "look", "--max-iterations", "12").startswith(
        "café: stopped at step 13 (iteration"
    )


def test_each_fault_is_named_and_the_good_runs_are_still_replayed(tmp_path):
    (tmp_path / "runs.jsonl").write_text(f'{LINE}\n\n{LINE[:50]}\n{{"steps": 3}}\n{LINE}\n')
    (tmp_path / "folder").mkdir()
    done = tenuto("replay", "runs.jsonl", "gone.json", "folder", "nightly", "--json", cwd=tmp_path)
    assert (done.returncode, len(done.stdout.splitlines())) == (2, 2)
    starts = (
        "runs.jsonl, line 3: It is not valid JSON",
        "runs.jsonl, line 4: It can't be read as ATIF",
        "There is no file gone.json",
        "folder is a folder",
        "nightly is not a file. There is no conversation",
    )
    for line, start in zip(done.stderr.splitlines(), starts, strict=True):
        assert line.startswith(f"tenuto: {start}")


def test_a_users_message_resets_and_a_system_step_does_not():
    assert verdict([*[step()] * 9, USER, *[step()] * 9]) == ([6, 16], None)
    assert verdict([*[step()] * 9, {"source": "system", "message": "Hm."}, step()]) == ([6], 12)


def test_the_outcome_changes_nothing_and_is_error_does():
    assert verdict([step()] * 10, extra={"outcome": "success"}) == ([6], 11)
    assert verdict([step(n, "no", is_error=True) for n in range(5)]) == ([6], None)
    assert verdict([step(n, "no", is_error=False) for n in range(5)]) == ([], None)


def test_the_iteration_limit_applies_only_when_given_and_spares_an_answer_on_the_last():
    steps = [step(number) for number in range(120)]
    assert verdict(steps) == ([], None)
    assert verdict(steps, limit=120) == ([], 121)
    assert verdict([*steps, {"source": "agent", "message": "Done."}], limit=121) == ([], None)
    assert verdict([*steps[:60], USER, *steps[60:]], limit=61) == ([], None)


def calls_of(**fields):
    made = [{"tool_call_id": id, "function_name": "f", "arguments": {}} for id in "xy"]
    (run,) = read(json.dumps(document([{"source": "agent", "message": "", "tool_calls": made} | fields])))
    return run.steps[1].calls


@pytest.mark.parametrize(
    ("results", "expected"),
    [
        ([{"source_call_id": "y", "content": "2"}, {"source_call_id": "x", "content": "1"}], ["1", "2"]),
        ([{"content": "1"}, {"content": "2"}], ["1", "2"]),
        ([{"content": "one screen"}], ["one screen", "one screen"]),
        ([{"content": "2"}, {"source_call_id": "x", "content": "1"}], ["1", "2"]),
        ([{"source_call_id": "x", "content": "1"}, {"source_call_id": "x", "content": "2"}], ["1\n2", ""]),
        ([{"source_call_id": "x", "content": [{"type": "text", "text": "1"}]}, {"content": None}], ["1", ""]),
        (None, ["", ""]),
    ],
)
def test_results_find_their_calls_as_other_agents_write_them(results, expected):
    assert [call.result for call in calls_of(observation={"results": results})] == expected


def test_arguments_may_be_json_text_or_no_object_at_all():
    made = [{"function_name": "f", "arguments": given} for given in ('{"a": 1}', "ls -l", None, [1])]
    found = [call.arguments for call in calls_of(tool_calls=made)]
    assert found == [{"a": 1}, {"input": "ls -l"}, {}, {"input": [1]}]


def test_another_picture_is_another_result():
    def shot(path):
        return step(result=[{"type": "image", "source": {"media_type": "image/png", "path": path}}])

    assert verdict([shot("same.png")] * 10) == ([6], 11)
    assert verdict([shot(f"shot-{letter}.png") for letter in "abcdefghijkl"])[1] is None


def test_steps_copied_from_an_earlier_document_do_not_count():
    assert verdict([step() | {"is_copied_context": True}] * 10) == ([], None)


PRETTY = json.dumps(STUCK, indent=2, ensure_ascii=False)
SAVED = {
    **{name: PRETTY.encode(name) for name in ("utf-8-sig", "utf-16", "utf-16-be", "utf-32", "cp1252")},
    "crlf": PRETTY.replace("\n", "\r\n").encode(),
    "no indent": json.dumps(STUCK, indent=0).encode(),
    "gzipped utf-16": gzip.compress(f"\n{LINE}\r\n\r\n".encode("utf-16")),
    "in a list": json.dumps([STUCK], indent=1).encode(),
    "with NaN": json.dumps(STUCK | {"final_metrics": {"total_cost_usd": float("nan")}}).encode(),
    "ids as text": json.dumps(
        STUCK | {"steps": [s | {"step_id": str(s["step_id"])} for s in STUCK["steps"]]}
    ),
}


@pytest.mark.parametrize("name", ["run.json", "RUN.JSONL"])
@pytest.mark.parametrize("form", SAVED)
def test_a_file_reads_the_same_however_it_was_saved(form, name):
    (run,) = read(SAVED[form], name)
    assert (run.id, run.steps[0].text, replay(run, StallGuard()).stopped_at) == ("café", "Café?", 11)


def test_files_joined_end_to_end_are_read_whole():
    assert read(PRETTY + "\n" + PRETTY) == read((LINE + "\n").encode("utf-8-sig") * 2) == read(LINE) * 2


DEEP = '{"steps": [{"source": "agent", "tool_calls": [{"function_name": "f", "arguments": {"a": %s}}]}]}'


@pytest.mark.parametrize(
    ("data", "line", "words"),
    [
        ("", 1, "empty"),
        ("[]", 1, "Expected `object`"),
        ('{"steps": []}', 1, "no steps"),
        ('\n\n{"steps": [{"source": "robot"}]}', 3, "user, agent or system"),
        ('{"steps": [{"source": "agent", "tool_calls": [{}]}]}', 1, "$.steps[0].tool_calls[0]"),
        ('{\n "steps": [\n  {"source": "user"}\n  {}\n ]\n}', 4, "not valid JSON"),
        ("[" * 1_000_000, 1, "nests too deeply"),
        (DEEP % ("[" * 100 + "]" * 100), 1, "at most 100 deep"),
        (DEEP % ("9" * 100_000), 1, "too many digits"),
        ("[]," * 4_000_001, 1, "opening brackets"),
        (json.dumps({"steps": [{"source": "user"}] * 200_001}), 1, "more than 200,000 steps"),
        (
            json.dumps(document([step() | {"tool_calls": step()["tool_calls"] * 1_001}])),
            1,
            "1,000 tool calls",
        ),
        (gzip.compress(LINE.encode())[:-20], 1, "gzip"),
    ],
    ids=range(13),
)
def test_a_malformed_file_is_named_by_line_and_cause(data, line, words):
    (fault,) = read(data)
    assert fault.line == line
    assert words in fault.problem


def test_a_file_of_rubbish_is_given_up_after_twenty_faults():
    faults = read("rubbish\n" * 100_000, "runs.jsonl")
    assert len(faults) == 21
    assert "too many faults" in faults[-1].problem


def test_sizes_are_limited_after_unpacking(monkeypatch):
    monkeypatch.setattr(documents, "DOCUMENT_CHARS", len(LINE))
    assert [type(found) for found in read(f"{LINE}\n{LINE} \n{LINE}")] == [Trajectory, Malformed, Trajectory]
    monkeypatch.setattr(documents, "FILE_BYTES", 10_000)
    (fault,) = read(gzip.compress(b" " * 10_001) + b"never reached")
    assert "larger than" in fault.problem


FIELDS = st.sampled_from(
    [
        *("source", "step_id", "message", "tool_calls", "observation", "results", "content", "extra"),
        *("arguments", "tool_call_id", "function_name", "source_call_id", "is_error", "chars"),
        *("stall_digest", "purpose", "steering", "type", "text"),
    ]
)
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.sampled_from(["", "c", "text", "\ud800", "{"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(FIELDS, inner, max_size=3),
    max_leaves=5,
)


@settings(max_examples=150, derandomize=True, deadline=None, database=None)
@given(st.integers(0, 4), FIELDS, VALUES)
def test_any_value_in_any_field_is_replayed_or_called_malformed(place, field, value):
    odd = step()
    result = odd["observation"]["results"][0]
    (odd, odd["tool_calls"][0], odd["observation"], result, result["extra"])[place][field] = value
    (found,) = read(json.dumps(document([odd])))
    assert isinstance(found, Malformed) or replay(found, StallGuard()).stopped_at is None


@pytest.mark.slow
def test_on_recorded_runs_no_good_run_is_stopped_and_stuck_steps_are_saved():
    command = [sys.executable, ROOT / "benchmarks/stall.py", shared_file("trajectories/runs.jsonl.gz")]
    table = [line.split(" | ") for line in subprocess.check_output(command, text=True).splitlines()]
    ours, strict, first_rule = table[4:7]
    assert ours[1] == "0"
    assert float(ours[2].split("(")[1].rstrip("%)")) <= 2
    assert float(ours[4].rstrip("% |")) >= 8.5
    assert strict[1:] == first_rule[1:]
    assert strict[4] == "7.3% |"


def told_later(each, form):
    (result,) = each.pop("observation")["results"]
    link = {"tool_call_id": result.pop("source_call_id")}
    later = {
        "in the result": {"source": "user", "observation": {"results": [result | {"extra": link}]}},
        "in the step": {"source": "agent", "observation": {"results": [result]}, "extra": link},
        "as the message": {"source": "tool", "message": result["content"], "extra": link},
    }
    return [each, later[form]]


@pytest.mark.parametrize("form", ["in the result", "in the step", "as the message"])
def test_results_in_the_next_step_are_read(form):
    def steps(results):
        return [part for result in results for part in told_later(step(result=result), form)]

    assert verdict(steps(map(str, range(8)))) == ([], None)
    assert verdict(steps(["same"] * 12)) == ([10], 20)


def test_a_random_chunk_id_does_not_make_results_differ():
    results = (
        f"Chunk ID: {number * 7919:06x}\nWall time: 0.{number} seconds\nOutput:\nsame" for number in range(12)
    )
    assert verdict([step(result=result) for result in results]) == ([6], 11)


@pytest.mark.slow
def test_a_file_with_only_empty_results_gets_a_warning():
    done = tenuto("replay", "-", input=json.dumps(document([step(result="")] * 2)))
    assert done.returncode == 0 and "Every result in - is empty" in done.stderr
