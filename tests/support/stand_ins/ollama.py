"""Ollama's native API. Where it would drop the task from a long prompt in silence, this one refuses."""

import json

from tests.support.stand_ins.common import OUTPUT, halves, require

PROVIDER, MODEL, ROOT, HISTORY = "ollama", "qwen3:8b", "", "messages"
PATH = r"/api/chat"
MID_STREAM_ERROR = json.dumps({"error": "an error was encountered while running the model"}) + "\n"


def check(body, headers, issued):
    messages, waiting = body["messages"], []
    require("tool_choice" not in body, "there is no tool_choice")
    require(
        "$ref" not in str(body.get("tools")), "a reference would be dropped, and its parameter lose its type"
    )
    require(
        not (body.get("think") and "llama3" in body["model"]), f'"{body["model"]}" does not support thinking'
    )
    if len(json.dumps(messages)) // 4 > body.get("options", {}).get("num_ctx", 4096):
        require(body.get("truncate", True), "the input length exceeds the context length")
        require(False, "no user query found in messages")
    require(messages[-1]["role"] != "assistant", "the last message must be from the user or a tool")
    for index, message in enumerate(messages):
        require(message["role"] != "system" or index == 0, "System message must be at the beginning")
        require(isinstance(message["content"], str), "content must be a string")
        if message["role"] == "tool":
            require(waiting and waiting.pop(0)["name"] == message["tool_name"], "a tool message has no call")
        else:
            require(not waiting, "a call has no tool message")
            waiting = [call["function"] for call in message.get("tool_calls", ())]
            require(
                all(isinstance(call["arguments"], dict) for call in waiting), "arguments must be an object"
            )
    require(not waiting, "a call has no tool message")


def whole(answer, body):
    made = [{"id": id, "function": {"name": name, "arguments": given}} for id, name, given in answer.calls]
    message = {"role": "assistant", "content": answer.text, "thinking": answer.thinking, "tool_calls": made}
    counts = {"prompt_eval_count": answer.tokens, "eval_count": OUTPUT}
    return {"message": message, "done": True, "done_reason": "length" if answer.cut else "stop", **counts}


def stream(answer, body):
    last = whole(answer, body)
    pieces = [{"thinking": piece} for piece in halves(answer.thinking)]
    pieces += [{"content": piece} for piece in halves(answer.text)]
    pieces += [{"tool_calls": [call]} for call in last["message"]["tool_calls"]]
    lines = [json.dumps({"message": {"content": "", **piece}, "done": False}) + "\n" for piece in pieces]
    return lines, [json.dumps({**last, "message": {"content": ""}}) + "\n"]
