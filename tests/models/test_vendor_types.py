"""Whole requests, checked against the parameter types of the vendors' SDKs. An unknown field is an error."""

import collections.abc
import types
import typing

import pytest
import typing_extensions
from msgspec.structs import replace

from tenuto.core.messages import File, Image, UserMessage
from tenuto.core.model import ModelSettings
from tests.models.asking import NOTICE, answered, ask, model_for
from tests.support.stand_ins import StandIn, calls

pytestmark = pytest.mark.slow
with_and_without_search = pytest.mark.parametrize("search", [False, True])


def fits(value, hint):
    """pydantic can't do this: it checks an Iterable lazily, and the SDKs use one for each list."""
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin in (typing.Union, types.UnionType):
        return any(fits(value, one) for one in arguments)
    if origin in (typing.Required, typing.NotRequired, typing.Annotated):
        return fits(value, arguments[0])
    if origin is typing.Literal:
        return value in arguments
    if typing_extensions.is_typeddict(hint):
        fields = typing_extensions.get_type_hints(hint, include_extras=True)
        required = {name for name, one in fields.items() if typing.get_origin(one) is typing.Required}
        known = isinstance(value, dict) and required <= value.keys() <= fields.keys()
        return known and all(fits(item, fields[name]) for name, item in value.items())
    if origin in (list, collections.abc.Iterable, collections.abc.Sequence):
        return isinstance(value, list) and all(fits(item, arguments[0]) for item in value)
    return isinstance(value, origin or hint)


def fullest_request(api, model=None, search=False):
    """With images, a PDF, an error, signatures, a reply from elsewhere, notices, and each option."""
    step = {"text": "Adding.", **calls(("add", {"a": 1}), ("add", {"a": 2}))}
    with StandIn(
        api, [{**step, "search": "tides" * search, "thinking": "" if api == "chat" else "Hmm."}], model=model
    ) as server:
        model, history = (
            model_for(server),
            [UserMessage("Add.", (Image(b"png"),), (File(b"%PDF", "application/pdf", "a"),))],
        )
        for own in (False, True):
            message, first, second = answered(
                ask(model, history, notice=NOTICE, past_notices={1: NOTICE}, web_search=search)
            )
            history.append(message if own else replace(message, native=None))
            history += [replace(first, images=(Image(b"png"),)), replace(second, is_error=True)]
        options = {"text_only": True, "reasoning": "high", "clear_results": True, "conversation": "c"}
        answer = {"type": "object", "properties": {"a": {"type": "integer"}}, "required": ["a"]}
        options |= {"web_search": search, "output_schema": answer, "settings": ModelSettings(stop=["END"])}
        ask(model, history, notice=NOTICE, past_notices={1: NOTICE, 4: NOTICE}, **options)
    return server.requests[-1]


def assert_fits(body, hint):
    assert fits(body, hint)
    history = body.get("messages") or body["input"]
    history[1]["unknown"] = 1
    assert not fits(body, hint)


@pytest.mark.parametrize("model", ["openai-chat:gpt-4o", "openai-chat:gpt-6.1-sol"])
def test_chat(model):
    from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming

    assert_fits(fullest_request("chat", model), CompletionCreateParamsStreaming)


@with_and_without_search
def test_responses(search):
    from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

    assert_fits(fullest_request("responses", search=search), ResponseCreateParamsStreaming)


@with_and_without_search
def test_anthropic(search):
    from anthropic.types.beta.message_create_params import MessageCreateParamsStreaming

    assert_fits(fullest_request("anthropic", search=search), MessageCreateParamsStreaming)


@with_and_without_search
def test_gemini(search):
    from google.genai import types as gemini

    body = fullest_request("gemini", search=search)
    for content in [body.pop("systemInstruction"), *body.pop("contents")]:
        gemini.Content.model_validate(content)
    config = gemini.GenerateContentConfig.model_validate({**body.pop("generationConfig"), **body})
    assert config.thinking_config.thinking_level == gemini.ThinkingLevel.HIGH
