"""Chat Completions, with the added rules of Mistral, DeepSeek and Gemini's compatible endpoint."""

import re

from tests.support.stand_ins.common import (
    CACHED,
    OUTPUT,
    as_text,
    events,
    halves,
    is_json_object,
    require,
    sign,
)

PROVIDER, MODEL, ROOT, HISTORY = "openai-chat", "test", "/v1", "messages"
PATH = r"(/v1|/openai/v1|/openai/deployments/[^/]+)/chat/completions(\?.*)?"
_LEVELS = {
    "mistral-medium-3-5": "none high",
    "gpt-oss": "low medium high",
    "grok-4.5": "low medium high",
    "deepseek": "minimal low medium high xhigh max",
}
MID_STREAM_ERROR = events([{"error": {"message": "Provider disconnected", "code": 502}}])[0]


def _usage(answer):
    return {
        "prompt_tokens": answer.tokens,
        "completion_tokens": OUTPUT,
        "prompt_tokens_details": {"cached_tokens": CACHED},
    }


def check(body, headers, issued):
    model, messages, waiting, last = body["model"], body["messages"], [], None
    require("tool_choice" not in body or body.get("tools"), "tool_choice needs tools")
    require(body.get("stream") or "stream_options" not in body, "stream_options needs stream")
    require(messages[-1]["role"] != "assistant", "the last message must be from the user or a tool")
    _check_effort(body)
    for index, message in enumerate(messages):
        role = message["role"]
        require(role != "system" or index == 0, "System message must be at the beginning")
        require(
            "deepseek" not in model or role != "assistant" or "reasoning_content" in message,
            "The reasoning_content in the thinking mode must be passed back to the API.",
        )
        require(message.get("content") or message.get("tool_calls"), "a message is empty")
        require("mistral" not in model or (last, role) != ("tool", "user"), "Unexpected role user after tool")
        if role == "tool":
            require(message["tool_call_id"] in waiting, "a tool message has no call")
            require("image_url" not in str(message["content"]), "images are only allowed for the user")
            waiting.remove(message["tool_call_id"])
        else:
            require(not waiting, "a call has no tool message")
            waiting = [_checked_id(model, message, call, issued) for call in message.get("tool_calls", ())]
            require(len(set(waiting)) == len(waiting), "duplicate call ids")
        last = role
    require(not waiting, "a call has no tool message")


def _check_effort(body):
    model, effort = body["model"], body.get("reasoning_effort")
    for name, levels in _LEVELS.items():
        require(
            name not in model or effort in (None, *levels.split()),
            f"reasoning_effort must be one of {levels}",
        )
    require(
        not (re.match(r"gpt-(5\.6|6)", model) and body.get("tools")) or effort == "none",
        f"Function tools with reasoning_effort are not supported for {model} in /v1/chat/completions. "
        "To use function tools, use /v1/responses or set reasoning_effort to 'none'.",
    )


def _checked_id(model, message, call, issued):
    require(re.fullmatch(r"[a-zA-Z0-9]{9}" if "mistral" in model else r".{1,40}", call["id"]), "bad call id")
    require(is_json_object(call["function"]["arguments"]), "the arguments are not JSON")
    require("kimi" not in model or not re.fullmatch(r"call\d+", call["id"]), "Kimi would copy this id")
    if "gemini" in model and call["id"] in issued:
        require(call.get("extra_content") == _signature(call["id"]), "missing a thought_signature")
    require(
        "gemini" not in model or "extra_content" in message["tool_calls"][0], "missing a thought_signature"
    )
    return call["id"]


def _signature(call_id):
    return {"google": {"thought_signature": sign(call_id)}}


def whole(answer, body):
    message = {"role": "assistant", "content": answer.text or None, "refusal": None, "annotations": []}
    if answer.thinking:
        message["reasoning_content"] = answer.thinking
    for call_id, name, arguments in answer.calls:
        call = {
            "id": call_id,
            "type": "function",
            "function": {"name": name, "arguments": as_text(arguments)},
        }
        if "gemini" in body["model"]:
            call["extra_content"] = _signature(call_id)
        message.setdefault("tool_calls", []).append(call)
    finish = "length" if answer.cut else "tool_calls" if answer.calls else "stop"
    return {"choices": [{"index": 0, "message": message, "finish_reason": finish}], "usage": _usage(answer)}


def stream(answer, body):
    choice = whole(answer, body)["choices"][0]
    deltas = [{"role": "assistant", "content": ""}]
    deltas += [{"reasoning_content": piece} for piece in halves(answer.thinking)]
    deltas += [{"content": piece} for piece in halves(answer.text)]
    for index, call in enumerate(choice["message"].get("tool_calls", ())):
        function = call["function"]
        deltas.append({"tool_calls": [{**call, "index": index, "function": {**function, "arguments": ""}}]})
        for piece in halves(function["arguments"]):
            deltas.append({"tool_calls": [{"index": index, "function": {"arguments": piece}}]})
    ending = [
        {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]},
        {"choices": [], "usage": _usage(answer)},
    ]
    content = events({"choices": [{"index": 0, "delta": delta}]} for delta in deltas)
    return content, [*events(ending), "data: [DONE]\n\n"]
