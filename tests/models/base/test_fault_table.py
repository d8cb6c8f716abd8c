"""An example, as reported or documented, for each wording in the table of errors."""

import re

import pytest

from tenuto.models.base.fault_table import TABLE
from tenuto.models.base.faults import classify

NAMES = {"key": "KEY", "url": "URL", "max_output_tokens": "CAP", "reasoning": "EFFORT"}
NO_CREDIT = {"kind": "permanent", "no_credit": True, "use_fallback": True}
BLOCKED = {"kind": "permanent", "use_fallback": False}
PASSING = {"kind": "passing", "unknown": False}
UNKNOWN = {"kind": "passing", "unknown": True}
SETTINGS = {"kind": "settings"}
REASONING = {"kind": "reasoning"}
TPM = "Request too large for model `m` in organization `o` on tokens per min"


def overflow(window=None):
    return {"kind": "overflow", "window": window}


CASES = [
    (402, "You requested up to 65536 tokens, but can only afford 14993.", {"max_output": 14993}),
    (402, "You requested up to 65536 tokens, but can only afford 0.", NO_CREDIT),
    (413, "Request too large for `m` on output tokens per minute (OTPM): Limit 1000", {"max_output": 1000}),
    (413, f"{TPM}ute (TPM): Limit 8000, Requested 32979", {"token_limit": 8000, "window": None}),
    (429, f"{TPM} (TPM): Limit 30,000, Requested 31538.", {"token_limit": 30_000, "kind": "permanent"}),
    (429, "Rate limit reached on tokens per min (TPM): Limit 5000, Used 4000, Requested 2000", PASSING),
    (429, "insufficient_quota", NO_CREDIT),
    (400, "Your credit balance is too low", NO_CREDIT),
    (400, "You have reached your specified workspace API usage limits.", NO_CREDIT),
    (429, "Your prepayment credits are depleted.", NO_CREDIT),
    (
        429,
        "Your team has either used all available credits or reached its monthly spending limit.",
        NO_CREDIT,
    ),
    (
        403,
        "Your team has either used all available credits or reached its monthly spending limit.",
        NO_CREDIT,
    ),
    (429, "Insufficient balance or no resource package.", NO_CREDIT),
    (429, "Rate limit exceeded: free-models-per-day", NO_CREDIT),
    (402, "Payment required", NO_CREDIT),
    (200, "rate_limit_exceeded", PASSING),
    (200, "invalid_request_error: rate_limit_exceeded", PASSING),
    (200, "Too many tokens, please wait before trying again.", PASSING),
    (400, "prompt is too long: 213462 tokens > 200000 maximum", overflow(200_000)),
    (400, "Input tokens exceed the configured limit of 272000 tokens.", overflow(272_000)),
    (400, "Your input exceeds the context window of this model.", overflow()),
    (
        400,
        "The input token count (9) exceeds the maximum number of tokens allowed (1048575).",
        overflow(1_048_575),
    ),
    (400, "The prompt is longer than the maximum model length of 8192.", overflow(8192)),
    (
        400,
        "'max_tokens' is too large: 16000. This model's maximum context length is 8192 tokens",
        overflow(8192),
    ),
    (400, "Prompt has 40000 tokens, too large for model with 32768 maximum context length", overflow(32_768)),
    (
        400,
        "Please reduce the length of the messages. Current length is 9000 while limit is 8192",
        overflow(8192),
    ),
    (400, "prompt token count of 131000 exceeds the limit of 128000", overflow(128_000)),
    (400, "invalid params, context window exceeds limit (2013)", overflow()),
    (400, "Your request exceeded model token limit: 262144 (requested: 291351)", overflow(262_144)),
    (400, "Prompt exceeds max length", overflow()),
    (400, "Range of input length should be [1, 30720]", overflow(30_720)),
    (400, "too many tokens: total number of tokens in the prompt cannot exceed 4081", overflow(4081)),
    (500, "Context size has been exceeded.", overflow()),
    (
        400,
        "The number of tokens to keep is greater than the context length (n_keep: 5000 >= n_ctx: 4096)",
        overflow(4096),
    ),
    (400, "The input (9000 tokens) is longer than the model's context length (8192 tokens).", overflow(8192)),
    (
        200,
        "The model is loaded with context length of only 4096 tokens, which is not enough.",
        overflow(4096),
    ),
    (422, "`inputs` tokens + `max_new_tokens` must be <= 4096. Given: 5000", overflow(4096)),
    (413, "Payload", overflow()),
    (400, "API_KEY_INVALID", SETTINGS),
    (401, "No.", SETTINGS),
    (403, "No.", SETTINGS),
    (200, "invalid_image", BLOCKED),
    (200, "unsupported_image_media_type", BLOCKED),
    (500, "image input is not supported", BLOCKED),
    (200, "bio_policy", BLOCKED),
    (200, "cyber_policy", BLOCKED),
    (200, "misalignment_policy_violation", BLOCKED),
    (200, "data_residency_mismatch", BLOCKED),
    (400, "The prompt triggered Azure OpenAI's content management policy.", BLOCKED),
    (200, "Output blocked by content filtering policy", BLOCKED),
    (403, "m requires moderation. Your input was flagged.", BLOCKED),
    (400, "The block is bound to a different conversation.", REASONING),
    (400, "`thinking` blocks in the latest assistant message cannot be modified", REASONING),
    (400, "Expected `thinking`, but found `tool_use`", REASONING),
    (404, "Item with id 'rs_1' not found.", REASONING),
    (400, "`web_search` tool use with id `srvtoolu_1` was found without a result", REASONING),
    (400, "tool_use_failed", {"bad_call": True, "kind": "passing"}),
    (500, "error parsing tool call: raw='x'", {"bad_call": True}),
    (200, "the reply ended with UNEXPECTED_TOOL_CALL", {"bad_call": True}),
    (200, "the reply ended with OTHER", {"bad_call": False, "kind": "passing"}),
    (400, "gemma does not support tools", SETTINGS),
    (404, "model_not_found", SETTINGS),
    (400, "The provided model identifier is invalid.", SETTINGS),
    (400, "The model `x` does not exist", SETTINGS),
    (500, "Jinja Exception: roles must alternate", BLOCKED),
    (500, "System message must be at the beginning", BLOCKED),
    (
        400,
        "max_tokens: 64000 > 32000, which is the maximum allowed number of output tokens",
        {"max_output": 32_000},
    ),
    (
        400,
        "max_tokens is too large: 32000. This model supports at most 16384 completion tokens",
        {"max_output": 16_384},
    ),
    (400, "`max_tokens` must be less than or equal to `8192`", {"max_output": 8192}),
    (
        400,
        "Invalid 'max_output_tokens': integer above maximum value. Expected a value <= 999",
        {"max_output": 999},
    ),
    (400, "Invalid max_tokens value, the valid range of max_tokens is [1, 8192]", {"max_output": 8192}),
    (
        400,
        "maxOutputTokens is 32000 but the range is from 1 (inclusive) to 8193 (exclusive)",
        {"max_output": 8192},
    ),
    (400, "The maximum tokens you requested exceeds the model limit of 4096", {"max_output": 4096}),
    (404, "Not found", SETTINGS),
    (200, "overloaded_error", PASSING),
    (500, "The service is currently unavailable", PASSING),
    (200, "Something went wrong", PASSING),
    (500, "an error was encountered while running the model", PASSING),
    (500, "", PASSING),
    (529, "Anything", PASSING),
    (200, "a_code_of_next_year", UNKNOWN),
    (500, "KeyError: 'role'", UNKNOWN),
    (400, "max_tokens is odd", {"kind": "settings", "max_output": None}),
    (400, "Unsupported effort", SETTINGS),
    (200, "invalid_prompt", BLOCKED),
    (422, "Anything", BLOCKED),
]


def classified(status, message):
    return classify("m", NAMES, status, {"error": {"message": message}} if message else {}, {})


@pytest.mark.parametrize(("status", "message", "expected"), CASES)
def test_an_error_is_read(status, message, expected):
    fault = classified(status, message)
    assert {name: getattr(fault, name) for name in expected} == expected


def test_each_row_and_each_of_its_wordings_has_an_example():
    faults = [classified(status, message) for status, message, _ in CASES]
    for row in TABLE:
        texts = [fault.text for fault in faults if fault.row is row]
        assert texts, row
        for wording in row.wordings:
            assert any(re.search(wording, text, re.IGNORECASE) for text in texts), wording
