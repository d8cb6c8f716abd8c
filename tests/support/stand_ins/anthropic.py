"""The Messages API. On any model but Claude 4, a signature covers all that came before it."""

import re

from tests.support.stand_ins.common import (
    CACHED,
    OUTPUT,
    as_text,
    events,
    halves,
    require,
    sign,
    without,
)

PROVIDER, MODEL, ROOT, HISTORY = "anthropic", "claude-opus-5-5", "", "messages"
PATH = r"/v1/messages|/projects/.+/publishers/anthropic/models/.+:(streamR|r)awPredict|/model/.+/invoke.*"
MID_STREAM_ERROR = events(
    [{"type": "error", "error": {"type": "overloaded_error", "message": "Overloaded"}}]
)[0]
_UNBOUND = "Invalid `signature` in `thinking` block. The block is bound to a different conversation."


def check(body, headers, issued):
    messages, betas = body["messages"], headers.get("anthropic-beta", "")
    require(
        str(body).count("'cache_control'") <= 4, "A maximum of 4 blocks with cache_control may be provided"
    )
    require("tool_choice" not in body or body.get("tools"), "tool_choice needs tools")
    require(
        "context_management" not in body or "context-management" in betas, "Extra inputs are not permitted"
    )
    for tool in body.get("tools", ()):
        require(
            not {"oneOf", "anyOf", "allOf"} & set(tool["input_schema"]), "a choice at the top of a schema"
        )
    roles = "".join(message["role"][0] for message in messages)
    require(re.fullmatch("(us?a)*us?", roles), f"the roles are out of order: {roles}")
    waiting, seen = [], set()
    for index, message in enumerate(messages):
        if message["role"] == "system":
            require("clear-at" in betas and not _is_claude_4(body), "Unexpected role system")
            continue
        blocks = message["content"]
        require(
            blocks and all(block.get("text", "x").strip() for block in blocks), "content must be non-empty"
        )
        results = [block["tool_use_id"] for block in blocks if block["type"] == "tool_result"]
        leading = [block.get("tool_use_id") for block in blocks[: len(waiting)]]
        require(sorted(results) == sorted(waiting) and results == leading, "tool_use without tool_result")
        waiting = [block["id"] for block in blocks if block["type"] == "tool_use"]
        for call_id in waiting:
            require(re.fullmatch(r"[a-zA-Z0-9_-]+", call_id) and call_id not in seen, "bad tool_use id")
            seen.add(call_id)
        require(blocks[-1]["type"] != "thinking", "The final block cannot be `thinking`")
        for block in blocks:
            if block["type"] == "thinking":
                require(block.get("signature") == _signature(body, index, block["thinking"]), _UNBOUND)
    _check_thinking(body, messages)


def _check_thinking(body, messages):
    thinking = body.get("thinking", {})
    require(
        thinking.get("type") in (None, "enabled" if _is_claude_4(body) else "adaptive"), "bad thinking.type"
    )
    if thinking.get("type") == "enabled":
        require(1024 <= thinking["budget_tokens"] < body["max_tokens"], "bad thinking.budget_tokens")
        asked = max(
            i for i, m in enumerate(messages) if m["role"] == "user" and "tool_use_id" not in m["content"][0]
        )
        for reply in messages[asked + 1 : asked + 2]:
            require(reply["content"][0]["type"] == "thinking", "Expected `thinking`, but found `tool_use`")


def _is_claude_4(body):
    return "-4" in body.get("model", "")


def _signature(body, index, thinking):
    """Earlier signatures are part of the prefix, so a block can't be dropped from the middle either."""
    prefix = [body.get("system"), body.get("tools"), body["messages"][:index]]
    return sign(thinking, None if _is_claude_4(body) else without(prefix, "cache_control"))


def whole(answer, body):
    content = []
    if answer.thinking:
        signature = _signature(body, len(body["messages"]), answer.thinking)
        content.append({"type": "thinking", "thinking": answer.thinking, "signature": signature})
    if answer.text:
        content.append({"type": "text", "text": answer.text})
    for call_id, name, arguments in answer.calls:
        given = {} if isinstance(arguments, str) else arguments
        content.append({"type": "tool_use", "id": call_id, "name": name, "input": given})
    usage = {
        "input_tokens": answer.tokens - CACHED,
        "cache_read_input_tokens": CACHED,
        "output_tokens": OUTPUT,
    }
    stop = "max_tokens" if answer.cut else "tool_use" if answer.calls else "end_turn"
    message = {
        "type": "message",
        "role": "assistant",
        "content": content,
        "stop_reason": stop,
        "usage": usage,
    }
    if "context_management" in body:
        message["context_management"] = {"applied_edits": [{"cleared_input_tokens": 5000}]}
    return message


def stream(answer, body):
    message, arguments = whole(answer, body), (as_text(call[2]) for call in answer.calls)
    start = {"content": [], "stop_reason": None, "usage": {**message["usage"], "output_tokens": 1}}
    frames = [{"type": "message_start", "message": start}, {"type": "ping"}]
    for index, block in enumerate(message["content"]):
        if block["type"] == "tool_use":
            empty = {**block, "input": {}}
            deltas = [
                {"type": "input_json_delta", "partial_json": piece} for piece in halves(next(arguments))
            ]
        else:
            empty = {key: value if key == "type" else "" for key, value in block.items()}
            fields = [key for key in block if key != "type"]
            deltas = [{"type": f"{key}_delta", key: piece} for key in fields for piece in halves(block[key])]
        frames.append({"type": "content_block_start", "index": index, "content_block": empty})
        frames += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        frames.append({"type": "content_block_stop", "index": index})
    last = {
        "type": "message_delta",
        "delta": {"stop_reason": message["stop_reason"]},
        "usage": {"input_tokens": None, "output_tokens": OUTPUT},
        "context_management": message.get("context_management"),
    }
    return events(frames), events([last, {"type": "message_stop"}])
