"""The Responses API, with nothing stored on the server."""

from tests.support.stand_ins.common import (
    CACHED,
    OUTPUT,
    PAGE,
    as_text,
    events,
    halves,
    is_json_object,
    require,
    require_closed,
    schemas_in,
    sign,
)

PROVIDER, MODEL, ROOT, HISTORY = "openai", "gpt-6.1-sol", "/v1", "input"
PATH = r"(/v1|/openai|/openai/v1)/responses(\?.*)?"
MID_STREAM_ERROR = events([{"type": "error", "code": "server_error", "message": "Something went wrong"}])[0]


def check(body, headers, issued):
    items, waiting, thought = body["input"], set(), None
    require(body["store"] is False, "this stand-in stores nothing")
    require(body["max_output_tokens"] >= 16, "max_output_tokens is below the minimum")
    require(str(body).count("prompt_cache_breakpoint") <= 3, "too many cache breakpoints")
    if output := body.get("text"):
        require_closed(output["format"]["schema"], all_required=True)
    for part in (part for tool in body.get("tools", ()) for part in schemas_in(tool.get("parameters"))):
        require(
            part.get("type") != "array" or isinstance(part.get("items"), dict), "array schema missing items"
        )
    require(not {"seed", "stop"} & set(body), "Unknown parameter")
    for item, following in zip(items, [*items[1:], {}], strict=True):
        kind = item.get("type", "message")
        if kind == "reasoning":
            thought = item["id"].split("_")[1]
            require(item.get("encrypted_content") == sign(item["id"]), "invalid_encrypted_content")
            follows = following.get("id", "_").split("_")[1] == thought
            require(follows, f"Item '{item['id']}' was provided without its required following item.")
        elif "id" in item and item["id"].endswith("_reasoned"):
            paired = item["id"].split("_")[1] == thought
            require(paired, f"Item '{item['id']}' was provided without its required 'reasoning' item.")
        if kind == "function_call":
            require(0 < len(item["call_id"]) <= 64 and item["call_id"] not in waiting, "bad call_id")
            require(is_json_object(item["arguments"]), "the arguments are not JSON")
            waiting.add(item["call_id"])
        elif kind == "function_call_output":
            require(item["call_id"] in waiting, "No tool call found for function call output")
            waiting.remove(item["call_id"])
        elif item.get("role") == "user":
            require(not waiting, "No tool output found for function call")
    require(not waiting, "No tool output found for function call")


def whole(answer, body):
    number, output, mark = answer.number, [], "reasoned" if answer.thinking else "plain"
    if answer.thinking:
        summary = [{"type": "summary_text", "text": answer.thinking}]
        signed = {"id": f"rs_{number}", "encrypted_content": sign(f"rs_{number}")}
        output.append({"type": "reasoning", "summary": summary, **signed})
    if answer.search:
        search = {"id": f"ws_{number}_{mark}", "action": {"type": "search", "query": answer.search}}
        output.append({"type": "web_search_call", "status": "completed", **search})
    if answer.text:
        cited = [{"type": "url_citation", **PAGE, "start_index": 0, "end_index": 1}] if answer.search else []
        content = [{"type": "output_text", "text": answer.text, "annotations": cited}]
        message = {
            "id": f"msg_{number}_{mark}",
            "role": "assistant",
            "phase": "commentary",
            "content": content,
        }
        output.append({"type": "message", "status": "completed", **message})
    for index, (call_id, name, arguments) in enumerate(answer.calls):
        call = {"call_id": call_id, "name": name, "arguments": as_text(arguments)}
        output.append({"type": "function_call", "id": f"fc_{number}_{index}_{mark}", **call})
    return {
        "status": "incomplete" if answer.cut else "completed",
        "incomplete_details": {"reason": "max_output_tokens"} if answer.cut else None,
        "error": None,
        "output": output,
        "usage": {
            "input_tokens": answer.tokens,
            "input_tokens_details": {"cached_tokens": CACHED},
            "output_tokens": OUTPUT,
        },
    }


def stream(answer, body):
    response, frames = whole(answer, body), [{"type": "response.created", "response": {"output": []}}]
    for item in response["output"]:
        kind, text = {
            "reasoning": ("reasoning_summary_text", answer.thinking),
            "web_search_call": ("", ""),
            "message": ("output_text", answer.text),
            "function_call": ("function_call_arguments", item.get("arguments")),
        }[item["type"]]
        frames.append(
            {"type": "response.output_item.added", "item": {**item, "encrypted_content": "partial"}}
        )
        frames += [{"type": f"response.{kind}.delta", "delta": piece} for piece in halves(text)]
        frames.append({"type": "response.output_item.done", "item": item})
    return events(frames), events([{"type": f"response.{response['status']}", "response": response}])
