"""What every adapter must do, against stand-ins that refuse what the real service refuses."""

import asyncio
import base64
import json

import pytest
from msgspec.structs import replace

from tenuto.core.errors import ModelError
from tenuto.core.messages import AssistantMessage, Image, Notice, ToolCall, ToolResult, UserMessage
from tenuto.core.model import ToolDefinition
from tenuto.util.text import as_notice
from tests.models.asking import NOTICE, answered, ask, closing, describe, model_for, request
from tests.support.stand_ins import APIS, KEY, StandIn, calls
from tests.support.stand_ins.common import CACHED, INPUT, OUTPUT, Refused, without

DIALECTS = {
    **{api: (api, None) for api in APIS},
    "claude-4": ("anthropic", "anthropic:claude-haiku-4-5"),
    "gpt-chat": ("chat", "openai-chat:gpt-6.1-sol"),
    "gemini-chat": ("chat", "openai-chat:gemini-3.5-flash"),
    "openrouter": ("chat", "openrouter:anthropic/claude-sonnet-5.5"),
    "deepseek": ("chat", "deepseek:deepseek-v4-pro"),
    "mistral": ("chat", "mistral:mistral-large-latest"),
    **{name: ("chat", f"{name}:test") for name in ("groq", "xai", "vllm", "llamacpp")},
}
TWO_CALLS = {"text": "Adding ☃.", **calls(("add", {"a": 1}), ("add", {"a": 2, "note": "é\n"}))}
TASK = UserMessage("Add.")
every_api = pytest.mark.parametrize("api", APIS)


@pytest.fixture(
    params=[pytest.param(name, marks=() if name in APIS else pytest.mark.slow) for name in DIALECTS]
)
def server(request):
    api, model = DIALECTS[request.param]
    with StandIn(api, [TWO_CALLS], model=model) as server:
        yield server
    assert server.refusals == []


def test_a_streamed_reply_equals_a_single_one(server):
    server.script = [{**TWO_CALLS, "ids": ["a", "b"], "thinking": "Hmm."}]
    model, deltas = model_for(server), []
    streamed, single = ask(model, [TASK], deltas=deltas), ask(model, [TASK], stream=False)
    for reply in (streamed, single):
        made = (ToolCall("a", "add", {"a": 1}), ToolCall("b", "add", {"a": 2, "note": "é\n"}))
        assert replace(reply.message, native=None) == AssistantMessage("Adding ☃.", made, "Hmm.")
        assert (reply.usage.input_tokens, reply.usage.output_tokens, reply.finish) == (INPUT, OUTPUT, "stop")
        assert reply.usage.cache_read_tokens == (0 if server.model.startswith("ollama") else CACHED)
    assert "".join(text for kind, text in deltas if kind == "text") == "Adding ☃."
    assert "".join(text for kind, text in deltas if kind == "reasoning") == "Hmm."


def test_reasoning_goes_back_after_a_reload(server):
    first = ask(model_for(server), [TASK], reasoning="high")
    ask(model_for(server), [TASK, *answered(first)], reasoning="high")
    sent = json.dumps(server.history())
    assert '"sig' in sent or "Thought 1." in sent
    assert "skip_thought_signature" not in sent


def test_notices_steering_and_a_closing_request_are_accepted_and_keep_the_prefix(server):
    model, history, past, memo = model_for(server), [TASK], {}, {}
    later = ([], [Notice(as_notice("Stuck?"))], [UserMessage("Steer.")], [])
    for step, more in enumerate(later):
        notice = as_notice(f"Notice {step}.")
        fields = {"notice": notice, "past_notices": past, "reasoning": "low", "text_only": step == 3}
        reply = ask(model, history, memo=memo, **fields)
        assert json.dumps(notice)[1:-1] in json.dumps(server.history()[-1])
        ask(model, history, **fields)
        assert server.requests[-1] == server.requests[-2], "the memo changes nothing"
        past[len(history)] = notice
        history += [*answered(reply), *more]
    last = without(server.history(), "cache_control", "prompt_cache_breakpoint")
    for earlier in range(0, 6, 2):
        stored = without(server.history(earlier), "cache_control", "prompt_cache_breakpoint")[:-1]
        if server.model.startswith("mistral") and stored[-1]["role"] == "assistant":
            stored.pop()
        assert last[: len(stored)] == stored
    assert ("Notice 0." in json.dumps(last)) == server.model.endswith(("opus-5-5", "sonnet-5.5"))
    closing_request = json.dumps(without(server.requests[-1], server.api.HISTORY)).lower()
    assert '"none"' in closing_request or '"tools"' not in closing_request


def test_any_order_of_roles_and_any_ids_from_elsewhere_make_a_valid_request(server):
    ids = ("x" * 200, "functions.add:0", "é |")
    history = [
        Notice(as_notice("Summary.")),
        AssistantMessage(""),
        AssistantMessage(" "),
        UserMessage(""),
        TASK,
        AssistantMessage("", tuple(ToolCall(id, "add", {}) for id in ids), reasoning="Lost."),
        *(ToolResult("", id, "add", is_error=id == ids[0]) for id in ids),
        UserMessage("Steer."),
        Notice(as_notice("Stuck?")),
        AssistantMessage("Half an ans"),
    ]
    choice = ToolDefinition("pick", "", {"anyOf": [{"properties": {"a": {}}}, {"properties": {"b": {}}}]})
    model = model_for(server)
    for end in (1, 3, 5, 9, 11, 12):
        for notice in (None, NOTICE):
            ask(model, history[:end], notice=notice, reasoning="high", tools=[choice])
    ask(model, history, system="", tools=[], text_only=True, max_output_tokens=5, reasoning="high")
    assert len(server.requests) == 13


@every_api
def test_renamed_ids_dropped_calls_and_changed_text_are_sent_as_stored(api):
    with StandIn(api, [TWO_CALLS]) as server:
        model = model_for(server)
        message = ask(model, [TASK]).message
        renamed = tuple(replace(call, id=f"renamed{n}") for n, call in enumerate(message.tool_calls))
        results = [ToolResult("ok", call.id, "add") for call in renamed]
        ask(model, [TASK, replace(message, tool_calls=renamed), *results])
        assert json.dumps(server.history()).count("renamed1") == 2
        for text in ("Shorter.", ""):
            ask(model, [TASK, replace(message, content=text, tool_calls=()), TASK])
            sent = json.dumps(server.history())
            assert text in sent and "Adding" not in sent and "call_1" not in sent


@every_api
def test_images_in_prompts_and_results_reach_the_model(api):
    with StandIn(api, [TWO_CALLS]) as server:
        model, task = model_for(server), UserMessage("Look.", (Image(b"in the prompt"),))
        message, first, second = answered(ask(model, [task]))
        first = replace(first, images=(Image(b"in a result", "image/jpeg"),))
        ask(model, [task, message, first, second], notice=NOTICE)
    for data in (b"in the prompt", b"in a result"):
        assert base64.b64encode(data).decode() in json.dumps(server.history())


def test_a_conversation_moves_through_every_provider_and_back():
    history = [TASK]
    for lap in range(2):
        for api in APIS:
            with StandIn(api, [{**TWO_CALLS, "ids": [f"{api}{lap}a", f"{api}{lap}b"]}]) as server:
                history += answered(ask(model_for(server), history))
    assert len(history) == 31


@every_api
@pytest.mark.parametrize("fault", ["cut", "unfinished", "error"])
def test_a_broken_stream_is_a_passing_fault_that_is_billed(api, fault):
    with StandIn(api, [{**TWO_CALLS, "fault": fault}]) as server, pytest.raises(ModelError) as raised:
        ask(model_for(server), [TASK])
    assert (raised.value.kind, raised.value.billed, len(server.requests)) == ("passing", True, 1)


@every_api
def test_the_sdk_never_retries_and_the_wait_is_passed_on(api):
    busy = {"status": 429, "headers": {"retry-after": "7"}}
    with StandIn(api, [busy]) as server, pytest.raises(ModelError) as raised:
        ask(model_for(server), [TASK])
    fault = raised.value
    assert (fault.kind, fault.retry_after, fault.billed, len(server.requests)) == ("passing", 7, False, 1)


@every_api
@pytest.mark.parametrize("source", ["_API_KEY", "api_key="])
def test_a_bad_key_is_named_by_its_source_and_never_shown(api, source, monkeypatch):
    with StandIn(api, ["Hi."]) as server, pytest.raises(ModelError, match=source) as raised:
        monkeypatch.setenv(*server.env, "wrong-key-123456")
        ask(model_for(server, api_key="wrong-key-654321" if source == "api_key=" else None), [TASK])
    assert raised.value.kind == "settings" and "wrong-key" not in str(raised.value)


@every_api
def test_an_unreachable_server_is_named_without_its_password(api):
    with StandIn(api, []) as server:
        model = model_for(server, base_url=server.url.replace("//", "//me:hunter2@"))
    with pytest.raises(ModelError, match=r"Can't reach http://127\.0\.0\.1") as raised:
        ask(model, [TASK])
    assert raised.value.kind == "passing" and "hunter2" not in str(raised.value)


@every_api
def test_a_reply_of_the_wrong_shape_is_a_fault(api):
    wrong = {"choices": 5, "output": 5, "content": 5, "candidates": 5, "message": 5}
    bodies = ["", "<html>Log in</html>", "null", "[]", "{}", "data: 7\n\n", "data: {\n\n", "[" * 5000, wrong]
    with StandIn(api, [{"status": 200, "body": body} for body in bodies]) as server:
        model = model_for(server)
        for _ in bodies:
            with pytest.raises(ModelError) as raised:
                ask(model, [TASK])
            assert raised.value.kind == "passing"


@every_api
def test_the_output_cap_is_reported(api):
    with StandIn(api, [{"text": "Once upon", "finish": "length"}]) as server:
        assert ask(model_for(server), [TASK]).finish == "length"


@every_api
def test_an_error_in_the_listener_closes_the_stream_and_comes_through(api):
    def listener(kind, text):
        raise KeyError("mine")

    with StandIn(api, [{"text": "Hello", "fault": "stall"}]) as server:
        model = model_for(server)
        with pytest.raises(KeyError, match="mine"):
            closing(model, model.stream(request([TASK]), listener))


@every_api
def test_a_stalled_stream_can_be_cancelled_and_the_next_request_works(api):
    async def go():
        heard = asyncio.Event()
        stalled = asyncio.create_task(model.stream(request([TASK]), lambda *_: heard.set()))
        await heard.wait()
        stalled.cancel()
        await asyncio.wait([stalled])
        return stalled.cancelled(), (await model.complete(request([TASK]))).message.content

    with StandIn(api, [{"text": "Hello", "fault": "stall"}, "Again."]) as server:
        model = model_for(server)
        assert closing(model, go()) == (True, "Again.")


@every_api
def test_one_connection_serves_a_run_and_nothing_else_is_probed(api, monkeypatch):
    monkeypatch.setattr("tenuto.models.http.receiving._DRAIN_SECONDS", 100)  # The machine may be busy.

    async def go():
        for _ in range(3):
            await model.stream(request([TASK]), lambda *_: None)

    with StandIn(api, ["Hi."]) as server:
        model = model_for(server, context_window=5000)
        assert describe(model).context_window == 5000
        closing(model, go())
    assert len(server.peers) == 1
    assert len(server.paths) == 3 + (api == "ollama")
    assert KEY not in str(server.paths)


@pytest.mark.parametrize(
    ("api", "damage"),
    [(api, damage) for api in APIS for damage in ("no results", "no call")]
    + [(api, "lost signature") for api in APIS if api != "ollama"],
)
def test_the_stand_ins_refuse_a_damaged_request(api, damage):
    with StandIn(api, [TWO_CALLS]) as server:
        model = model_for(server)
        ask(model, [TASK, *answered(ask(model, [TASK]))])
    body, key = server.requests[-1], server.api.HISTORY
    if damage == "no results":
        body[key].pop()
    elif damage == "no call":
        body[key] = [item for item in body[key] if "Adding" not in str(item) and "fc_" not in str(item)]
    else:
        body = without(body, "signature", "thoughtSignature", "encrypted_content", "reasoning_content")
        body["model"] = "deepseek" if api == "chat" else body.get("model")
    with pytest.raises(Refused):
        server.api.check(body, {}, set())
