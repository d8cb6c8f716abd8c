"""Gemini 3's generateContent. Where it would answer a mismatch with an empty reply, this one refuses."""

import re

from tests.support.stand_ins.common import CACHED, OUTPUT, PAGE, events, halves, require, sign

PROVIDER, MODEL, ROOT, HISTORY = "gemini", "gemini-3.5-flash", "", "contents"
PATH = r"/v1(beta1?)?/(.+/publishers/google/)?models/[^/]+:(streamGenerateContent\?alt=sse|generateContent)"
MID_STREAM_ERROR = events([{"error": {"code": 503, "message": "Overloaded", "status": "UNAVAILABLE"}}])[0]


def _usage(answer):
    return {
        "promptTokenCount": answer.tokens,
        "cachedContentTokenCount": CACHED,
        "candidatesTokenCount": OUTPUT - 10,
        "thoughtsTokenCount": 10,
    }


def check(body, headers, issued):
    contents, waiting, last = body["contents"], [], "model"
    require(contents[-1]["role"] == "user", "the last content must be the user's")
    path, config = headers.get(":path", ""), body["generationConfig"]
    require("-latest" not in path or "/v1beta" in path, "models/NAME is not found for API version v1")
    level = config.get("thinkingConfig", {}).get("thinkingLevel")
    require(
        level != "MINIMAL" or not re.search(r"3\.[78]-flash|-pro", path),
        "Thinking level MINIMAL is not supported",
    )
    require("image/gif" not in str(contents), "Unsupported MIME type: image/gif")
    if len(body.get("tools", ())) > 1 and "/projects/" not in path:
        require(
            body["toolConfig"]["includeServerSideToolInvocations"], "Built-in tools need their invocations"
        )
    for content in contents:
        parts = content["parts"]
        require(
            parts and (last, content["role"]) != ("model", "model"), "the turns are empty or out of order"
        )
        answers = [part["functionResponse"] for part in parts if "functionResponse" in part]
        require(
            [(one.get("id"), one["name"]) for one in answers] == waiting, "responses must match the calls"
        )
        require(len(answers) in (0, len(parts)), "function responses must be alone in their turn")
        require(all(isinstance(one["response"], dict) for one in answers), "a response must be an object")
        for part in parts:
            if search := part.get("toolCall") or part.get("toolResponse"):
                require(
                    part.get("thoughtSignature") == sign(search), "A search is missing a thought_signature"
                )
        made = [part for part in parts if "functionCall" in part]
        waiting = [(part["functionCall"].get("id"), part["functionCall"]["name"]) for part in made]
        if made:
            valid = (_signature(made[0]["functionCall"]), "skip_thought_signature_validator")
            require(made[0].get("thoughtSignature") in valid, "Function call is missing a thought_signature")
        last = content["role"]
    require(not waiting, "a call has no response")


def _signature(call):
    return sign(call["name"], call["args"])


def _parts(answer, split):
    parts = [{"text": piece, "thought": True} for piece in split(answer.thinking) if piece]
    if answer.search:
        which = {"id": f"s{answer.number}", "toolType": "GOOGLE_SEARCH_WEB"}
        search = {
            "toolCall": {**which, "args": {"queries": [answer.search]}},
            "toolResponse": {**which, "response": {}},
        }
        parts += [{key: value, "thoughtSignature": sign(value)} for key, value in search.items()]
    parts += [{"text": piece} for piece in split(answer.text) if piece]
    made = [{"functionCall": {"id": id, "name": name, "args": given}} for id, name, given in answer.calls]
    if made:
        made[0]["thoughtSignature"] = _signature(made[0]["functionCall"])
    return parts + (made or [{"text": "", "thoughtSignature": sign(answer.text)}])


def _frame(answer, parts, **candidate):
    if answer.search and candidate:
        chunks = [{"web": {"uri": PAGE["url"], "title": PAGE["title"]}}]
        candidate["groundingMetadata"] = {"webSearchQueries": ["", answer.search], "groundingChunks": chunks}
    return {
        "candidates": [{"content": {"role": "model", "parts": parts}, **candidate}],
        "usageMetadata": _usage(answer),
    }


def whole(answer, body):
    return _frame(
        answer, _parts(answer, lambda text: [text]), finishReason="MAX_TOKENS" if answer.cut else "STOP"
    )


def stream(answer, body):
    last = _frame(answer, [{"text": ""}], finishReason="MAX_TOKENS" if answer.cut else "STOP")
    return events([_frame(answer, [part]) for part in _parts(answer, halves)], "\r\n\r\n"), events(
        [last], "\r\n\r\n"
    )
