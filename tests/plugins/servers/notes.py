"""A server on the official SDK: `notes.py` speaks stdio, and `notes.py PORT` streamable HTTP."""

import asyncio
import base64
import os
import sys

from mcp.server.mcpserver import Context, Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp_types import ToolAnnotations

server = MCPServer("notes", instructions="Notes are kept in order.")
READS = ToolAnnotations(read_only_hint=True)
notes = []
met = asyncio.Barrier(2)


@server.tool()
def add(text: str) -> str:
    """Add a note."""
    notes.append(text)
    return f"{len(notes)} notes"


@server.tool(annotations=READS)
async def meet(who: str) -> str:
    """Returns only once two calls are under way."""
    await met.wait()
    return f"{who} met"


@server.tool(annotations=READS)
def picture(data: str) -> Image:
    return Image(data=base64.b64decode(data), format="png")


@server.tool(annotations=READS)
def header(name: str, ctx: Context) -> str:
    request = ctx.request_context.request
    return request.headers.get(name, "unset") if request else "unset"


@server.tool()
def refuse() -> str:
    raise ToolError("the notebook is locked")


@server.tool()
def crash() -> str:
    print("out of ink", file=sys.stderr, flush=True)
    os._exit(7)


if len(sys.argv) > 1:
    server.run("streamable-http", host="127.0.0.1", port=int(sys.argv[1]))
else:
    server.run()
