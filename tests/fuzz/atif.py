"""ATIF trajectories.

A sound file gives exactly the steps that it was made from, however it was saved. A damaged one gives a fault
with a line that exists, or a trajectory that can be replayed, and it never costs the sound line after it.
"""

import gzip
import json

from tenuto import StallGuard
from tenuto.report.atif.read import Malformed, read_trajectories
from tenuto.report.replay import replay
from tests.fuzz.choices import Choices

LAST = {"session_id": "last", "steps": [{"source": "user", "message": "Hello."}]}


def check(data):
    choose = Choices(data)
    damage = choose.pick(None, "spoil", "spoil", "garble")
    steps = [_step(choose) for _ in range(1 + choose.below(4))]
    document = _document(choose, steps)
    for _ in range(1 + choose.below(3) if damage == "spoil" else 0):
        document = choose.spoil(document)
    by_line = damage == "spoil" or choose.pick(True, False)
    text = json.dumps(document, indent=None if by_line else 1, ensure_ascii=bool(damage or choose.below(2)))
    text += f"\n{json.dumps(LAST)}\n" if by_line else ""
    saved = text.replace("\n", choose.pick("\n", "\r\n")).encode(choose.pick("utf-8", "utf-8-sig", "utf-16"))
    saved = gzip.compress(saved, mtime=0) if choose.below(8) == 7 else saved
    saved = choose.garble(saved) if damage == "garble" else saved

    found = list(read_trajectories(saved, "a.jsonl" if by_line else "a.json"))

    assert found, saved
    for item in found:
        if isinstance(item, Malformed):
            assert damage and item.problem.encode() and 1 <= item.line <= 2 * text.count("\n") + 80, saved
        else:
            verdict = replay(item, StallGuard(), max_iterations=2)
            assert {*verdict.nudged_at, verdict.stopped_at} <= {None, *(step.id for step in item.steps)}, (
                saved
            )
    if by_line and damage != "garble" and document not in ([], {}):
        assert getattr(found[-1], "id", None) == "last", saved
    if not damage:
        read = [
            (step.source, step.text, [(c.name, c.arguments, c.result, c.is_error) for c in step.calls])
            for step in found[0].steps
        ]
        assert read == steps, saved


def _step(choose):
    source = choose.pick("agent", "agent", "user", "system")
    calls = [
        (choose.pick("read", "write"), choose.arguments(), choose.text(), choose.pick(False, True))
        for _ in choose.some(3 if source == "agent" else 0)
    ]
    return source, choose.text(), calls


def _document(choose, steps):
    def content(text):
        return choose.pick(text, [{"type": "text", "text": text}])

    written = []
    for number, (source, text, calls) in enumerate(steps, 1):
        made = [
            {
                "tool_call_id": f"c{n}",
                "function_name": name,
                "arguments": choose.pick(given, json.dumps(given)),
            }
            for n, (name, given, _, _) in enumerate(calls)
        ]
        results = [
            {"source_call_id": f"c{n}", "content": content(result), "extra": {"is_error": failed, "chars": 0}}
            for n, (_, _, result, failed) in enumerate(calls)
        ]
        observation = {"results": choose.pick(results, results[::-1])}
        step = {"step_id": number, "source": source, "message": content(text), "extra": {"purpose": "step"}}
        written.append({"tool_calls": made, "observation": observation, **step})
    return {"steps": written, "session_id": "first", "schema_version": "ATIF-v1.8"}
