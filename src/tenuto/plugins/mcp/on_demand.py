"""Tools that are too many to declare. The model finds them with one fixed tool and calls them with another.

A definition arrives as a tool's result, at the end of the history, so the cached prefix never changes.
"""

import json
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from tenuto.core.calls.near_misses import fit_arguments
from tenuto.core.errors import ToolError
from tenuto.core.messages import ToolCall
from tenuto.core.model import ToolDefinition
from tenuto.core.tool import Arguments, Effects, Tool, ToolContext, ToolOutput, runtime_of
from tenuto.plugins.mcp.names import CALL, FIND, real_call
from tenuto.util.text import one_line

SHOWN = 5
MORE_NAMED = 40
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+|[^\W_]+")


def on_demand(servers: Mapping[str, Sequence[Tool]], max_chars: int) -> list[Tool]:
    """`max_chars` is the characters that naming the tools may take."""
    tools = {tool.name: tool for each in servers.values() for tool in each}
    overview = "\n".join(_overview(name, each, max_chars // len(servers)) for name, each in servers.items())

    async def find(ctx: ToolContext[Any], arguments: Arguments) -> ToolOutput:
        return ToolOutput(_found(tools, str(arguments.get("query") or ""), runtime_of(ctx).result_chars))

    def validate(arguments: Arguments) -> Arguments:
        call = real_call(ToolCall("", CALL, arguments))
        if call.name not in tools:
            raise ToolError(f"`name` must name a tool that {FIND} finds. Search there first.")
        if call.problem:
            raise ToolError(call.problem)
        tool = tools[call.name]
        return {"tool": tool, "arguments": fit_arguments(tool.definition.parameters, call.arguments)}

    async def run(ctx: ToolContext[Any], given: Arguments) -> ToolOutput:
        tool: Tool = given["tool"]
        return await tool.run(ctx, given["arguments"])

    finding = f"Get the definitions of further tools, by name or keywords. Call them with {CALL}.\n{overview}"
    calling = f"Call a tool whose definition {FIND} gave you."
    any_object = {"type": "object", "additionalProperties": True}
    return [
        Tool(
            definition=ToolDefinition(FIND, finding, _schema(query={"type": "string"})),
            run=find,
            effects=lambda _: Effects(read_only=True, paths=()),
        ),
        Tool(
            definition=ToolDefinition(CALL, calling, _schema(name={"type": "string"}, arguments=any_object)),
            run=run,
            validate=validate,
            effects=lambda given: given["tool"].effects(given["arguments"]),
            permit=lambda given: given["tool"].permit(given["arguments"]),
            timeout=math.inf,
        ),
    ]


def _schema(**properties: Any) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties)}


def _overview(server: str, tools: Sequence[Tool], max_chars: int) -> str:
    names = ", ".join(tool.name for tool in tools)
    if len(names) > max_chars:
        names = f"{names[:max_chars].rpartition(', ')[0]} and more"
    return f"{server} ({len(tools)} tools): {names}"


def _found(tools: Mapping[str, Tool], query: str, max_chars: int) -> str:
    ranked = [tools[name] for name in dict.fromkeys(re.findall(r"[\w-]+", query)) if name in tools]
    if not (ranked := ranked or _ranked(list(tools.values()), query)):
        return "No tool matches. Try other words."
    lines: list[str] = []
    for tool in ranked[:SHOWN]:
        known = tool.definition
        entry = {"name": known.name, "description": known.description, "parameters": known.parameters}
        max_chars -= len(line := json.dumps(entry, ensure_ascii=False))
        if lines and max_chars < 0:
            break
        lines.append(line)
    if rest := [tool.name for tool in ranked[len(lines) :]]:
        lines.append(f"{len(rest)} more match, such as: {', '.join(rest[:MORE_NAMED])}")
    return "\n".join(lines)


def _words(text: str) -> list[str]:
    return [word.lower() for word in _WORD.findall(text)]


def _ranked(tools: list[Tool], query: str) -> list[Tool]:
    """A rare word counts for more than a common one, a name than a description, and a word than a part."""
    texts = [(tool.name.lower(), tool.definition.description.lower()) for tool in tools]
    words = [set(_words(f"{tool.name} {tool.definition.description}")) for tool in tools]
    scores = [0.0] * len(tools)
    for word in dict.fromkeys(_words(one_line(query))):
        stem = word.removesuffix("s") or word
        hits = {i: 1 + 2 * (stem in name) for i, (name, text) in enumerate(texts) if stem in f"{name} {text}"}
        for index, weight in hits.items():
            scores[index] += (weight + (word in words[index])) * math.log(1 + len(tools) / len(hits))
    order = sorted(range(len(tools)), key=lambda index: -scores[index])
    return [tools[index] for index in order if scores[index] or not query.strip()]
