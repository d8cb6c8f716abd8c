import base64
import random

import pytest

from tenuto import Image, RequestStarted, Usage, WarningRaised
from tenuto.testing import call, reply
from tests.support.runs import play


def estimates(script, prompt="Go.", **settings):
    return [event.estimated_tokens for event in play(script, prompt, **settings).of(RequestStarted)]


@pytest.mark.parametrize(
    ("text", "least", "most"),
    [
        ("The loop asks the model, and runs its tools. " * 100, 0.22, 0.33),
        ("上下文窗口已经满了，请总结。" * 100, 1.0, 1.5),
        (base64.b64encode(random.Random(1).randbytes(3_000)).decode(), 0.7, 0.9),
        ("if (a[i] != 0) { total += f(x_1, 42); }\n" * 100, 0.33, 0.6),
        (random.Random(1).randbytes(2_000).hex(), 0.55, 1.1),
        (" ".join(f"word{n}" for n in range(100, 999)), 0.3, 0.5),
    ],
    ids=["prose", "Chinese", "base64", "code", "hex", "numbered names"],
)
def test_the_first_guess_suits_the_kind_of_text(text, least, most):
    assert least <= estimates(["ok"], text, tools=[])[0] / len(text) <= most


def test_tools_and_images_count():
    bare = estimates(["ok"], tools=[])[0]
    assert estimates(["ok"])[0] > bare + 100
    assert estimates(["ok"], tools=[], start={"images": [Image(b"png")]})[0] >= bare + 1_000


def steps(counts):
    return [
        reply("", call("echo", text=f"step{n} ", times=300), usage=Usage(c)) for n, c in enumerate(counts)
    ]


def test_it_follows_a_provider_that_counts_more():
    plain = estimates([*(turn.message.tool_calls for turn in steps([0, 0])), "ok"])
    doubled = estimates([*steps([2 * plain[0], 2 * plain[1]]), "ok"])
    assert doubled[2] == pytest.approx(2 * plain[2], rel=0.05)


def test_it_does_not_learn_from_a_server_that_truncates():
    plain = estimates([*(turn.message.tool_calls for turn in steps([0] * 8)), "ok"])
    truncated = estimates([*steps([min(count, plain[2]) for count in plain[:8]]), "ok"])
    assert truncated[-1] >= 0.95 * plain[-1] > 2 * plain[2]


@pytest.mark.parametrize(("window", "warnings"), [(2_048, 1), (1_000_000, 0)])
def test_a_server_that_truncates_is_named_once(window, warnings):
    plain = estimates([*(turn.message.tool_calls for turn in steps([0] * 12)), "ok"])
    played = play([*steps([min(count, window) for count in plain[:12]]), "ok"])
    assert sum("stays near 2,048" in event.text for event in played.of(WarningRaised)) == warnings
