"""What the model calls a server's tools. A name depends on nothing but the server's and the tool's own."""

import hashlib
import re
from collections.abc import Container

from tenuto.core.calls.arguments import parse_call
from tenuto.core.messages import ToolCall

FIND, CALL = "find_mcp_tools", "call_mcp_tool"
"""The two tools that stand in for all the others, when those are too many to declare."""
LONGEST = 64
_PREFIX = 24
_DIGEST = 8
_ILLEGAL = re.compile(r"[^A-Za-z0-9_-]")


def tool_name(server: str, tool: str, taken: Container[str]) -> str:
    """`SERVER_TOOL`. Where that is illegal, too long or taken, a digest keeps the repaired name distinct."""
    prefix = _ILLEGAL.sub("_", server)
    prefix = prefix if prefix[0].isalpha() or prefix[0] == "_" else f"_{prefix}"
    name = f"{prefix}_{tool}"
    if len(name) <= LONGEST and not _ILLEGAL.search(tool) and name not in taken:
        return name
    digest = hashlib.sha256(f"{server}\0{tool}".encode(errors="replace")).hexdigest()[:_DIGEST]
    stem = f"{prefix[:_PREFIX]}_{_ILLEGAL.sub('_', tool)}"
    return f"{stem[: LONGEST - _DIGEST - 1]}_{digest}"


def real_call(call: ToolCall) -> ToolCall:
    """The call that a `call_mcp_tool` stands for, so that hooks and traces know a tool by one name."""
    name, arguments = call.arguments.get("name"), call.arguments.get("arguments")
    if call.name != CALL or not isinstance(name, str):
        return call
    return parse_call(call.id, name, arguments)
