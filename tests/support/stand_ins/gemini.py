"""Gemini 3's generateContent. Where it would answer a mismatch with an empty reply, this one refuses."""

from tests.support.stand_ins.common import CACHED, OUTPUT, events, halves, require, sign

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
    parts += [{"text": piece} for piece in split(answer.text) if piece]
    made = [{"functionCall": {"id": id, "name": name, "args": given}} for id, name, given in answer.calls]
    if made:
        made[0]["thoughtSignature"] = _signature(made[0]["functionCall"])
    return parts + (made or [{"text": "", "thoughtSignature": sign(answer.text)}])


def _frame(answer, parts, **candidate):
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
