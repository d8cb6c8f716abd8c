import asyncio
import json
from itertools import islice

import pytest

from tenuto.models.registry import make_model
from tests.fuzz import atif, durations, shell, streams
from tests.fuzz.__main__ import inputs


@pytest.mark.parametrize(
    ("harness", "count"), [(streams, 300), (shell, 1_000), (durations, 2_000), (atif, 400)]
)
def test_a_parser_agrees_with_its_oracle(harness, count):
    for data in islice(inputs(seed=1), count):
        harness.check(data)


@pytest.mark.parametrize(
    "line",
    [
        "! { rm a\n}",
        "! if rm a\nthen ls; fi",
        r"echo `\\rm a`",
        "echo `r\\\\\nm a`",
        """echo "${a:-'$(rm a)'}\"""",
    ],
)
def test_a_line_that_the_grammar_misreads_does_not_pass_a_deny_rule(line):
    assert shell.DENYING.judge_command(line).decision != "allow"


@pytest.mark.parametrize("line", ["ls a``b"])
def test_a_line_that_the_grammar_misreads_is_not_allowed_by_a_pattern(line):
    assert shell.ALLOWING.judge_command(line).decision == "ask"


def test_frames_after_the_last_are_ignored_even_in_the_same_chunk():
    frames = [{"message": {"content": text}, "done": True} for text in ("kept", "late")]
    wire = "".join(json.dumps(frame) + "\n" for frame in frames).encode()
    reply, shown = asyncio.run(streams.ask(make_model("ollama:any"), [wire], streamed=True))
    assert reply.message.content == shown == "kept"
