"""What servers that imitate Chat Completions really send."""

import gc
import json
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tenuto.core.errors import ModelError
from tenuto.core.messages import Artifact, UserMessage
from tenuto.models.http.sse import FrameParser
from tenuto.util.text import MB
from tests.models.asking import answered, ask, closing, model_for, request
from tests.support.stand_ins import StandIn

TASK = [UserMessage("Hi.")]
FINISH = 'data: {"choices": [{"delta": {}, "finish_reason": "stop"}]}\n\n'


def piece(arguments=None, name=None, **fields):
    return {"tool_calls": [{**fields, "function": {"name": name, "arguments": arguments}}]}


def sse(*deltas):
    return "".join(f"data: {json.dumps({'choices': [{'delta': delta}]})}\n\n" for delta in deltas) + FINISH


@pytest.fixture(scope="module")
def server():
    with StandIn("chat", []) as server:
        yield server


def read(server, body, history=TASK, **options):
    server.script = [{"status": 200, "body": body}]
    return ask(model_for(server), history, **options)


ONE, TWO = '{"a": 1}', '{"a": 2}'
F1, F2, G2 = ("f", {"a": 1}), ("f", {"a": 2}), ("g", {"a": 2})
STREAMS = {
    "index 0 reused": ([piece(ONE, "f", id="x", index=0), piece(TWO, "f", id="y", index=0)], [F1, F2]),
    "index 0 reused, in pieces": (
        [
            piece("{", "f", id="x", index=0),
            piece('"a": 1}', index=0),
            piece("", "g", id="y", index=0),
            piece(TWO, index=0),
        ],
        [F1, G2],
    ),
    "first index is 1": ([piece("", "f", id="x", index=1), piece(ONE, index=1)], [F1]),
    "interleaved": (
        [
            piece("{", "f", id="x", index=0),
            piece("{", "g", id="y", index=1),
            piece('"a": 1}', index=0),
            piece('"a": 2}', index=1),
        ],
        [F1, G2],
    ),
    "no index or id": ([piece("{", "f"), piece('"a": 1}'), piece(TWO, "g")], [F1, G2]),
    "index only on the first": ([piece("{", "f", id="x", index=0), piece('"a": 1}')], [F1]),
    "id in place of index": ([piece("{", "f", id="x", index=0), piece('"a": 1}', id="x")], [F1]),
    "empty ids": ([piece(ONE, "f", id="", index=0), piece(TWO, "f", id="", index=0)], [F1, F2]),
    "one id for all": ([piece(ONE, "f", id="x", index=0), piece(TWO, "f", id="x", index=1)], [F1, F2]),
    "id and name repeated": (
        [
            piece("{", "f", id="x", index=0),
            piece('"a": 1}', "f", id="x", index=0),
            piece("", "f", id="x", index=0),
        ],
        [F1],
    ),
    "name repeated, no id": ([piece(ONE, "f", id="x", index=0), piece("", "f", index=0)], [F1]),
    "a new id on each piece": ([piece("{", "f", id="x", index=0), piece('"a": 1}', id="y", index=0)], [F1]),
    "name in pieces": (
        [piece("", "read_", id="x", index=0), piece(ONE, "file", index=0)],
        [("read_file", {"a": 1})],
    ),
    "name last": ([piece(ONE, id="x", index=0), piece(None, "f", index=0)], [F1]),
    "opens with {}": ([piece("{}", "f", id="x", index=0), piece(ONE, index=0)], [F1]),
    "no arguments": (
        [piece(None, "f", id="x", index=0), piece("", "g", id="y", index=1)],
        [("f", {}), ("g", {})],
    ),
    "an object": ([piece({"a": 1}, "f", id="x", index=0)], [F1]),
    "encoded twice": ([piece(json.dumps(ONE), "f", id=7, index=0)], [F1]),
    "function_call": (
        [{"function_call": {"name": "f", "arguments": "{"}}, {"function_call": {"arguments": '"a": 1}'}}],
        [F1],
    ),
}


@pytest.mark.parametrize(("deltas", "expected"), STREAMS.values(), ids=STREAMS)
def test_calls_are_put_together(server, deltas, expected):
    made = read(server, sse(*deltas)).message.tool_calls
    assert [(call.name, call.arguments) for call in made] == expected


def test_a_surrogate_pair_split_between_deltas_is_joined_and_bad_bytes_are_replaced(server):
    deltas = []
    body = sse({"content": "\ud83d"}, {"content": "\ude00 \u2028"}, {"content": "BAD"}).encode()
    reply = read(server, [body.replace(b"BAD", b"\xff")], deltas=deltas)
    assert reply.message.content == "😀 \u2028\ufffd"
    assert "".join(text for _, text in deltas).encode()


def test_a_server_may_ignore_the_stream_flag_either_way(server):
    deltas, whole = [], {"choices": [{"message": {"content": "Hi."}}]}
    assert read(server, whole, deltas=deltas).message.content == "Hi."
    assert ("text", "Hi.") in deltas
    assert read(server, sse({"content": "Hi."}), stream=False).message.content == "Hi."


@pytest.mark.parametrize("delta", [{"content": "Half"}, piece('{"a": ', "f"), piece(ONE, "f")])
def test_done_without_a_finish_reason_is_a_fault(server, delta):
    usage = 'data: {"usage": {"prompt_tokens": 5, "completion_tokens": 1}}\n\n'
    with pytest.raises(ModelError, match="ended before"):
        read(server, sse(delta).replace(FINISH, usage + "data: [DONE]\n\n"))


def test_a_reply_that_its_listener_aborts_logs_no_traceback(no_garbage, server, caplog):
    def abort(kind, text):
        raise ModelError("Enough.")

    async def aborted():
        with pytest.raises(ModelError, match="Enough"):
            await model.stream(request(TASK), abort)
        gc.collect()

    server.script = [{"status": 200, "body": sse({"content": "Hi."})}]
    model = model_for(server)
    closing(model, aborted())
    gc.collect()
    assert not [record for record in caplog.records if record.name == "asyncio"]


def test_a_socket_left_open_after_the_end_does_not_hold_the_reply(server):
    server.script = [{"status": 200, "body": sse({"content": "Hi."}) + "data: [DONE]\n\n", "fault": "stall"}]
    assert ask(model_for(server), TASK).message.content == "Hi."


def test_senseless_usage_counts_as_none(server):
    whole = {"choices": [{"message": {"content": "Hi."}}], "usage": {"prompt_tokens": -5, "cost": -1}}
    reply = read(server, whole)
    assert (reply.usage, reply.cost_usd) == (None, None)


def test_unknown_fields_go_back_and_output_only_ones_do_not(server):
    first = {"content": "Hi.", "seal": {"a": 1}, "channel": "final", "annotations": []}
    reply = read(server, sse(first, {"seal": {"b": 2}}))
    read(server, sse(), [*TASK, *answered(reply), *TASK])
    assert server.history()[2] == {"role": "assistant", "content": "Hi.", "seal": {"a": 1, "b": 2}}


def test_reasoning_in_parts_a_refusal_and_a_generated_image_are_read(server):
    parts = [{"type": "thinking", "thinking": [{"text": "Hmm."}]}, {"type": "text", "text": "Here. "}]
    image = {"image_url": {"url": "data:image/png;base64,cG5n"}}
    reply = read(server, sse({"content": parts, "images": [image]}, {"refusal": "No more."}))
    message = reply.message
    assert (message.reasoning, message.content, reply.finish) == ("Hmm.", "Here. No more.", "refusal")
    assert message.artifacts == (Artifact(b"png", "image/png"),)


@pytest.mark.parametrize("shape", ["deltas", "one line", "one document"])
def test_a_reply_over_the_limit_is_refused_while_it_is_read(server, shape):
    text = b"x" * MB
    chunks = {
        "deltas": [b'data: {"choices": [{"delta": {"content": "%b"}}]}\n\n' % text] * 40,
        "one line": [b"data: ", *[text] * 40],
        "one document": [b'{"a": "', *[text] * 40],
    }[shape]
    server.script = [{"status": 200, "body": chunks, "fault": "stall"}]
    with pytest.raises(ModelError, match="32 MB") as raised:
        ask(model_for(server), TASK)
    assert raised.value.kind == "permanent"


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.sampled_from(["\n", "\r\n", "\r"]), st.lists(st.integers(0, 120), max_size=30))
def test_frames_are_the_same_wherever_the_network_cuts(line_end, cuts):
    text = '\ufeff: ping\n\nevent: a\ndata: {"a": "é"}\n\ndata:{"b":\ndata: 2}\n\n'
    text += "data: {}\ndata: [3]\n\ndata: [DONE]"
    data, frames, found = text.replace("\n", line_end).encode(), FrameParser(), []
    edges = [0, *sorted(cuts), len(data)]
    for start, end in pairwise(edges):
        found += frames.feed(data[start:end])
    assert [*found, *frames.end()] == [{"a": "é"}, {"b": 2}, {}, [3]] and frames.done


@pytest.mark.parametrize("delta", [None, {}, {"role": "assistant", "content": ""}])
def test_a_blank_delta_beside_a_message_neither_hides_nor_repeats_it(server, delta):
    last = {
        "choices": [{"delta": delta, "message": {"content": "Hi."}, "finish_reason": "stop"}],
        "x_groq": None,
    }
    assert read(server, last, stream=False).message.content == "Hi."
    streamed = sse({"content": "Hi."}).replace(FINISH, f"data: {json.dumps(last)}\n\n")
    assert read(server, streamed).message.content == "Hi."


def test_snowflakes_plain_answers_are_answers(server):
    message = {"content": "4", "function_call": {"name": "", "arguments": ""}}
    assert read(server, {"choices": [{"message": message, "finish_reason": ""}]}).message.tool_calls == ()
    closing_chunk = 'data: {"choices": [], "usage": {"prompt_tokens": 5, "completion_tokens": 1}}\n\n'
    reply = read(server, sse({"content": "4"}).replace(FINISH, closing_chunk + "data: [DONE]\n\n"))
    assert (reply.message.content, reply.finish) == ("4", "stop")


def test_mistrals_older_count_of_cached_tokens_is_read(server):
    whole = {
        "choices": [{"message": {"content": "Hi."}}],
        "usage": {"prompt_tokens": 9, "num_cached_tokens": 4},
    }
    assert read(server, whole).usage.cache_read_tokens == 4
