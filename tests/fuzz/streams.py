"""Stream builder, in each of the five adapters. The bytes come from memory, not from a socket.

A sound response gives exactly the reply that it was made from. One that is cut short gives that reply or a
fault. A damaged one gives a fault, or a reply that can be stored and sent back. Where the network cuts the
bytes up never matters.
"""

import asyncio
import json
from contextlib import suppress

from tenuto import AssistantMessage, ToolResult, Usage, UserMessage
from tenuto.core.errors import ModelError
from tenuto.core.events import ReplyReceived, decode_event, encode_event
from tenuto.core.model import Request
from tenuto.loop.step.normalize import normalize_calls
from tenuto.models.http.response import Response
from tenuto.models.registry import make_model
from tests.fuzz.choices import Choices
from tests.support.stand_ins import anthropic, chat, gemini, ollama, responses
from tests.support.stand_ins.common import INPUT, OUTPUT, Answer

TASK = UserMessage("Go.")


class Wire:
    """Stands for the transport."""

    def __init__(self, pieces):
        self.pieces = pieces

    async def send(self, *_):
        return Response(200, {}, self._chunks(), self.aclose)

    async def _chunks(self):
        for piece in self.pieces:
            yield piece

    async def aclose(self):
        pass


def check(data):
    asyncio.run(_check(Choices(data)))


async def _check(choose):
    api, streamed = choose.pick(chat, anthropic, gemini, responses, ollama), choose.pick(True, True, False)
    damage = choose.pick(None, "cut", "spoil", "spoil", "shuffle", "garble")
    calls = [(f"id{n}", choose.pick("add", "add_more"), choose.arguments()) for n in choose.some(3)]
    answer = Answer(1, choose.text(), calls, choose.text(), cut=choose.pick(False, True))
    wire = _on_the_wire(choose, api, answer, streamed, damage)
    model = make_model(f"{api.PROVIDER}:{api.MODEL}", api_key="none")
    size = 1 + choose.below(200)
    reply, shown = await ask(model, [wire], streamed)
    in_pieces, _ = await ask(model, [wire[at : at + size] for at in range(0, len(wire), size)], streamed)
    assert reply == in_pieces, wire
    if damage is None or (reply and damage == "cut"):
        message = reply.message
        assert (message.content, message.reasoning) == (answer.text, answer.thinking), wire
        assert [(call.id, call.name, call.arguments) for call in message.tool_calls] == calls, wire
        assert reply.finish == ("length" if answer.cut else "stop"), wire
        assert not streamed or shown == answer.text, wire
        assert damage or (reply.usage.input_tokens, reply.usage.output_tokens) == (INPUT, OUTPUT), wire
    if reply:
        _store_and_send_back(model, reply)


def _on_the_wire(choose, api, answer, streamed, damage):
    body = {"model": api.MODEL, "messages": []}
    content, ending = api.stream(answer, body) if streamed else ([json.dumps(api.whole(answer, body))], [])
    frames = [*content, *ending]
    for _ in range(1 + choose.below(2)):
        at = choose.below(len(frames))
        start, end = frames[at].find("{"), len(frames[at].rstrip())
        if damage == "spoil" and start >= 0:
            with suppress(ValueError):
                spoilt = json.dumps(choose.spoil(json.loads(frames[at][start:end])))
                frames[at] = frames[at][:start] + spoilt + frames[at][end:]
        elif damage == "shuffle":
            frames[at] = choose.pick("", frames[at] * 2, *frames)
    text = "".join(frames)
    if choose.pick(False, True) and not damage:
        # Arguments that are JSON text inside JSON have their backslashes doubled, and stay as they are.
        for character in "é漢\u2028\x85":
            escape = json.dumps(character)[1:-1]
            text = (
                text if "\\" + escape in text or escape[:2] + '"' in text else text.replace(escape, character)
            )
    if choose.pick(False, True) and "\r" not in text:
        text = text.replace("\n", "\r\n")
    wire = choose.pick(b"", b"\xef\xbb\xbf") + text.encode()
    if damage == "cut":
        return wire[: len(wire) - choose.below(len(wire))]
    return choose.garble(wire) if damage == "garble" else wire


async def ask(model, pieces, streamed):
    model._transport, shown = Wire(pieces), []
    request = Request(system="", messages=[TASK], tools=[], max_output_tokens=4_000)
    try:
        if not streamed:
            return await model.complete(request), ""
        reply = await model.stream(request, lambda kind, text: shown.append(text if kind == "text" else ""))
    except ModelError:
        return None, ""
    return reply, "".join(shown)


def _store_and_send_back(model, reply):
    event = ReplyReceived(normalize_calls(reply, set()), reply.usage or Usage(), cost_usd=reply.cost_usd)
    message = decode_event(encode_event(event)).message
    assert isinstance(message, AssistantMessage) and message == event.message
    if message.content.strip() or message.tool_calls:
        results = [ToolResult("done", call.id, call.name) for call in message.tool_calls]
        history = [TASK, message, *results, TASK]
        sent = model.write(Request(system="", messages=history, tools=[], max_output_tokens=4_000), True)
        json.loads(b"".join(sent.body))
