"""What a provider's error means. The body is read before the status, which often misleads."""

import math
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any

from tenuto.core.errors import FaultKind, ModelError
from tenuto.util.secrets import without_password
from tenuto.util.text import one_line


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_OVERFLOW = _any_of(
    r"(?:prompt|input) (?:is )?too long|request_too_large|exceed context limit",
    r"context_length_exceeded|exceed_context_size|context_window_exceeded",
    r"exceeds? (?:the )?(?:model's |available |max(?:imum)? )*context (?:window|length|size)",
    r"input token count.{0,40}exceeds|maximum (?:context|prompt) length|maximum model length",
    r"too large for model with|reduce the length of the messages|longer than the context length",
)
_WINDOW = _any_of(
    r"n_ctx\W{1,6}(\d{3,9})",
    r"> (\d{3,9})\b",
    r"(\d{3,9}) maximum context",
    r"(?:length is|length of|limit of|tokens allowed|context size|context length|window of) \(?(\d{3,9})",
)
_REFUSED_REASONING = _any_of(
    r"bound to a different conversation|invalid.{0,12}signature|thought.?signature",
    r"thinking.{0,80}(?:cannot be modified|must start with)|expected.{0,3}thinking|thinking\.signature",
    r"without its required|invalid_encrypted_content|encrypted content|item with id .rs_",
)
_NO_CREDIT = _any_of(
    r"insufficient_quota|enforced_spend_limit_reached|billing_error|billing_hard_limit",
    r"credit balance is too low|specified (?:workspace )?API usage limits|quotaId\W{1,6}\w*PerDay",
)
_BAD_KEY = _any_of(r"authentication_error|invalid_api_key|API_KEY_INVALID|incorrect API key|UNAUTHENTICATED")
_UNKNOWN_MODEL = _any_of(
    r"model_not_found|invalid_model|not a valid model|unknown model|model not exist",
    r"model identifier is invalid",
    r"model \S{1,200} (?:does not exist|(?:is |was )?not found)",
)
_NO_TOOLS = _any_of(r"does not support tools|enable-auto-tool-choice|requires --jinja|support tool use")
_TEMPLATE = _any_of(
    r"jinja|raise_exception|chat template|no user query found|system message must be at the beginning",
    r"roles must alternate|failed to parse tool call arguments",
    r"image input is not supported|missing data required for image",
)
# The model wrote something that the server couldn't parse. Another sample will differ.
_UNUSABLE_REPLY = _any_of(
    r"tool_use_failed|output_parse_failed|error parsing tool call",
    r"reply ended with (?:MALFORMED_|UNEXPECTED_TOOL_CALL|TOO_MANY_TOOL_CALLS|OTHER)",
)
_OUTPUT_CAP = _any_of(r"max_(?:completion_|output_)?tokens|maxOutputTokens")
_EFFORT = _any_of(r"effort|thinking|reasoning")
_INVALID = _any_of(r"invalid_request|invalid_prompt|INVALID_ARGUMENT|content_policy|permission_error")
_DELAY = _any_of(r"retryDelay\W{1,6}(\d+(?:\.\d+)?)(s)", r"(?:try again|retry) in (\d+(?:\.\d+)?)(ms|s)\b")
_LONG_WAIT = 120
"""Seconds. The loop may give up on a longer wait, so the message says how long it was."""


@dataclass(frozen=True, slots=True)
class Endpoint:
    """What an error message says of where the request went."""

    model: str
    url: str
    key_variable: str


class UnusableReply(ModelError):
    """The server is up, but couldn't use what the model wrote."""


class ErrorFrame(Exception):
    """An error that came inside a 200."""

    def __init__(self, body: object) -> None:
        self.body = body


def classify(endpoint: Endpoint, status: int, body: object, headers: Mapping[str, str]) -> ModelError:
    error = _innermost(body)
    # The whole body counts, since gateways quote the upstream error in fields of their own.
    text = str(body)[:20_000]
    if status == 200 and re.fullmatch(r"[45]\d\d", code := str(error.get("code"))):
        status = int(code)
    wait = _retry_after(headers, text)
    kind, cure = _diagnose(endpoint, status, text, headers)
    if kind == "passing" and wait and wait > _LONG_WAIT:
        cure = f"It asks for a wait of {wait / 60:,.0f} minutes."
    said = one_line(without_password(str(error.get("message") or error.get("detail") or body or "")), 400)
    how = "sent an error" if status == 200 else f"answered HTTP {status}"
    message = f"{endpoint.model} {how}{': ' if said else ''}{said.rstrip('.')}. {cure}".strip()
    window = _WINDOW.search(re.sub(r"(?<=\d),(?=\d{3})", "", text)) if kind == "overflow" else None
    return (UnusableReply if kind == "passing" and _UNUSABLE_REPLY.search(text) else ModelError)(
        message, kind, retry_after=wait, window=int(window[window.lastindex or 0]) if window else None
    )


def _diagnose(
    endpoint: Endpoint, status: int, text: str, headers: Mapping[str, str]
) -> tuple[FaultKind, str]:
    if _NO_CREDIT.search(text) or (status == 402 and "retry-after" not in headers):
        return "permanent", "The account is out of credit or quota. Raise its limit, then resume."
    if status in (402, 429):
        refused = headers.get("x-should-retry") == "false" and "retry-after" not in headers
        return "permanent" if refused else "passing", ""
    if _OVERFLOW.search(text) or status == 413:
        return "overflow", "The request is too long for the model."
    if _BAD_KEY.search(text) or status == 401:
        return "settings", f"Check the key in {endpoint.key_variable}."
    if _REFUSED_REASONING.search(text) and status != 403:
        return "reasoning", "The provider refused the stored reasoning."
    if _UNUSABLE_REPLY.search(text):
        return "passing", ""
    if _NO_TOOLS.search(text):
        return "settings", "Choose a model that can call tools, and switch tool calls on in its server."
    if _UNKNOWN_MODEL.search(text):
        return "settings", "Check the model's name."
    if _TEMPLATE.search(text):
        return "permanent", "The server can't render this conversation for this model."
    if (advice := headers.get("x-should-retry")) == "true" or (advice == "false" and status >= 408):
        return "passing" if advice == "true" else "permanent", ""
    if status in (404, 405, 501) or 300 <= status < 400:
        return "settings", f"Check the model's name and the base URL, {endpoint.url}."
    if status == 403:
        return "settings", f"Check that the key in {endpoint.key_variable} may use this model."
    if status in (408, 409, 425, 498, 499) or status >= 500 or (status == 200 and not _INVALID.search(text)):
        return "passing", ""
    if _OUTPUT_CAP.search(text):
        return "settings", "Set max_output_tokens for this model in the config."
    if _EFFORT.search(text):
        return "settings", "Try another --reasoning effort, or none at all."
    return "permanent", ""


def _innermost(body: object) -> dict[str, Any]:
    if isinstance(body, list) and body:
        body = body[0]
    while isinstance(body, dict) and body.get("error"):
        body = body["error"]
    return body if isinstance(body, dict) else {"message": body}


def _retry_after(headers: Mapping[str, str], text: str) -> float | None:
    for name, scale in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        if (seconds := _seconds(headers.get(name, ""))) is not None:
            return max(seconds * scale, 0.0)
    if found := _DELAY.search(text):
        number, unit = (group for group in found.groups() if group)
        return float(number) / (1000 if unit == "ms" else 1)
    return None


def _seconds(value: str) -> float | None:
    try:
        return float(value) if math.isfinite(float(value)) else None
    except ValueError:
        pass
    try:
        return parsedate_to_datetime(value).timestamp() - time.time()
    except (ValueError, OverflowError):
        return None
