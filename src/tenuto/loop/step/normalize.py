"""Making a reply fit to be stored, so that no later request can be refused for it."""

import re

from msgspec.structs import replace

from tenuto.core.calls.arguments import CUT_OFF
from tenuto.core.limits import CALLS_IN_A_REPLY
from tenuto.core.messages import AssistantMessage
from tenuto.core.model import Reply
from tenuto.loop.step.markup import without_calls
from tenuto.util.text import encodable

_LEGAL_ID = re.compile(r"(?!history$)[A-Za-z0-9_-]{1,64}")
_LEGAL_NAME = re.compile(r"[A-Za-z0-9_-]{1,64}")


def normalize_calls(reply: Reply, used_ids: set[str]) -> AssistantMessage:
    """Each call gets a legal, unique id. One that was cut off is marked, and so never run."""
    message = reply.message
    calls = list(message.tool_calls)
    if len(calls) > CALLS_IN_A_REPLY:
        problem = f"None of the {len(calls):,} calls was run. Make at most {CALLS_IN_A_REPLY} in one reply."
        calls, message = [replace(calls[0], arguments={}, problem=problem)], replace(message, native=None)
    elif calls and reply.finish == "length":
        calls[-1] = replace(calls[-1], arguments={}, problem=CUT_OFF)
    taken: set[str] = set()
    number = len(used_ids)
    for index, call in enumerate(calls):
        while not _LEGAL_ID.fullmatch(call.id) or call.id in used_ids or call.id in taken:
            number += 1
            call = replace(call, id=f"call{number:05}")
        if not _LEGAL_NAME.fullmatch(call.name):
            call = replace(call, name=re.sub(r"[^A-Za-z0-9_-]", "_", call.name[:64]) or "unnamed")
        taken.add(call.id)
        calls[index] = call
    content, reasoning = encodable(message.content), encodable(message.reasoning)
    return replace(message, content=content, reasoning=reasoning, tool_calls=tuple(calls))


def drop_calls(reply: Reply, keep_native: bool) -> AssistantMessage:
    """Drop the calls that came although none was allowed, also as markup in the text."""
    message = reply.message
    text = without_calls(encodable(message.content))
    native = message.native if keep_native and text == message.content and not message.tool_calls else None
    return AssistantMessage(text, (), encodable(message.reasoning), message.artifacts, native)
