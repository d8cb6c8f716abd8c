"""An agent's MCP servers. Their connections are shared by its runs, and each run's tools are fixed."""

import asyncio
import math
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from tenuto.core.errors import ToolError
from tenuto.core.events import Progress, WarningRaised
from tenuto.core.model import ToolDefinition
from tenuto.core.plugin import Wiring
from tenuto.core.tool import (
    ALLOWED,
    Arguments,
    Effects,
    Permission,
    Runtime,
    Tool,
    ToolContext,
    ToolOutput,
    runtime_of,
)
from tenuto.permissions.policy import Policy
from tenuto.plugins.mcp.connection import Connection, Expired, Lost
from tenuto.plugins.mcp.listing import Listed, skipped
from tenuto.plugins.mcp.names import CALL, FIND, tool_name
from tenuto.plugins.mcp.on_demand import on_demand
from tenuto.plugins.mcp.results import as_output
from tenuto.plugins.mcp.server import McpServer
from tenuto.plugins.places import policy_of, workspace_of
from tenuto.util.errors import SettingsError, missing_extra
from tenuto.util.secrets import without_password
from tenuto.util.tasks import PerLoop, in_thread
from tenuto.util.text import escape_notice, one_line

MOST_DECLARED = 100
DECLARED_CHARS = 40_000
CHARS_A_WINDOW_TOKEN = 0.4
"""Definitions may take about a tenth of the window."""
STARTUP_SHARE = 0.5
"""Of a run's time limit."""
MOST_COMPLAINTS = 10
_RESERVED = {FIND, CALL, "read_file", "read_saved", "read_skill", "spawn_subagent"}
_UNSURE = "The call may or may not have taken effect."


class McpTools:
    def __init__(self, servers: Sequence[McpServer]) -> None:
        if not find_spec("mcp"):
            raise missing_extra("mcp")
        for name, count in Counter(server.name for server in servers).items():
            if count > 1:
                raise SettingsError(f"Two MCP servers are named {name}. Rename one.")
        self._servers = servers
        self._open: PerLoop[list[Connection]] = PerLoop(list)

    @asynccontextmanager
    async def attach(self, runtime: Runtime, wiring: Wiring) -> AsyncIterator[None]:
        folder = workspace_of(wiring)
        started = await asyncio.gather(*(self._start(runtime, server, folder) for server in self._servers))
        live = [connection for connection in started if connection]
        room = min(DECLARED_CHARS, int(runtime.info.context_window * CHARS_A_WINDOW_TOKEN))
        declared, deferred = _declarable(live, room), {}
        taken = _RESERVED | {tool.name for tool in wiring.tools}
        for connection in live:
            server, listing = connection.server, connection.listing
            usable = await _sound(runtime, connection) if connection in declared else listing.tools
            tools = []
            for listed in usable:
                taken.add(name := tool_name(server.name, listed.name, taken))
                schema = listed.parameters if connection in declared else listed.schema
                definition = ToolDefinition(name, listed.description, schema)
                tools.append(self._tool(definition, server, listed, folder, policy_of(wiring)))
            if connection in declared:
                wiring.tools += tools
            else:
                deferred[server.name] = tools
                wiring.undeclared.update((tool.name, tool) for tool in tools)
            if listing.instructions:
                told = escape_notice(listing.instructions[: room // 4])
                wiring.instructions.append(f"The MCP server {server.name} says of its tools:\n{told}")
        wiring.tools += on_demand(deferred, room // 10) if deferred else []
        yield

    async def aclose(self) -> None:
        connections = self._open.get()
        closing, connections[:] = list(connections), []
        await asyncio.gather(*(connection.aclose() for connection in closing))

    def _connection(self, runtime: Runtime, server: McpServer, folder: Path | None) -> Connection:
        """The open one, else a new one. Those that it replaces stay listed until they have closed."""
        connections = self._open.get()
        last = next((each for each in reversed(connections) if each.server is server), None)
        if last and not last.spent:
            return last
        if last:
            _report(runtime, last)
        runtime.record(Progress(f"Connecting to the MCP server {server.name}"))
        connections[:] = [each for each in connections if not (each.server is server and each.closed)]
        connections.append(Connection(server, folder))
        return connections[-1]

    async def _start(self, runtime: Runtime, server: McpServer, folder: Path | None) -> Connection | None:
        connection, budget = self._connection(runtime, server, folder), runtime.root.budget
        limits = [limit * STARTUP_SHARE for limit in (budget.duration, budget.timeout) if limit]
        try:
            async with asyncio.timeout(min(limits, default=None)):
                await connection.ready()
        except (Lost, TimeoutError) as error:
            why = error if isinstance(error, Lost) else "it wasn't ready within half of the run's time."
            _warn(runtime, server, f"is skipped: {why}")
            return None
        finally:
            _report(runtime, connection)
        _warn(runtime, server, *connection.listing.complaints)
        return connection

    def _tool(
        self,
        definition: ToolDefinition,
        server: McpServer,
        listed: Listed,
        folder: Path | None,
        policy: Policy | None,
    ) -> Tool:
        names = (definition.name, f"{server.name}_{listed.name}")
        return Tool(
            definition=definition,
            run=partial(self._call, server, listed.name, folder),
            effects=lambda _: Effects(read_only=listed.read_only),
            permit=lambda _: _judged(policy, names, listed.read_only),
            timeout=math.inf,
        )

    async def _call(
        self, server: McpServer, name: str, folder: Path | None, ctx: ToolContext[Any], arguments: Arguments
    ) -> ToolOutput:
        from mcp.shared.exceptions import MCPError
        from pydantic import ValidationError

        runtime = runtime_of(ctx)
        limit, connection = server.timeout or runtime.tool_timeout, self._connection(runtime, server, folder)
        try:
            async with asyncio.timeout(limit):
                try:
                    return as_output(await connection.call(name, arguments))
                except Expired:
                    connection = self._connection(runtime, server, folder)
                    return as_output(await connection.call(name, arguments))
        except TimeoutError:
            text = _warn(runtime, server, f"timed out after {limit:g} seconds in a call to {name}.")
            return ToolOutput(f"{text} {_UNSURE}", is_error=True, timed_out=True)
        except Lost as error:
            connection.told = True
            text = _warn(runtime, server, f"failed in a call to {name}: {error}")
            raise ToolError(f"{text}\n{_UNSURE} The next call connects again.") from None
        except MCPError as error:
            raise ToolError(f"The MCP server '{server.name}' answered with an error: {error}") from None
        except ValidationError:
            raise ToolError(_warn(runtime, server, f"gave a malformed result for {name}.")) from None
        finally:
            _report(runtime, connection)


def _declarable(live: list[Connection], room: int) -> list[Connection]:
    """The servers whose definitions go in every request: the smallest first, as many as fit."""
    sizes = {connection: sum(tool.size for tool in connection.listing.tools) for connection in live}
    fitting, places = [], MOST_DECLARED
    for connection in sorted(live, key=sizes.__getitem__):
        if sizes[connection] <= room and len(connection.listing.tools) <= places:
            fitting.append(connection)
            room, places = room - sizes[connection], places - len(connection.listing.tools)
    return fitting


async def _sound(runtime: Runtime, connection: Connection) -> list[Listed]:
    tools = connection.listing.tools
    faults = await in_thread(lambda: [skipped(tool.name, tool.fault) for tool in tools if tool.fault])
    _warn(runtime, connection.server, *faults)
    return [tool for tool in tools if not tool.fault]


def _judged(policy: Policy | None, names: Sequence[str], read_only: bool) -> Permission:
    """A rule may use the name that the model sees, or the full one that had to be shortened."""
    if not policy:
        return ALLOWED
    verdicts = [policy.judge(name, "read" if read_only else "all") for name in names]
    return min(verdicts, key=lambda verdict: ("deny", "allow", "ask").index(verdict.decision))


def _report(runtime: Runtime, connection: Connection) -> None:
    _warn(runtime, connection.server, *connection.complaints)
    connection.complaints.clear()
    if connection.failure and connection.was_ready and not connection.told:
        connection.told = True
        _warn(runtime, connection.server, f"has stopped: {connection.failure}")


def _warn(runtime: Runtime, server: McpServer, *complaints: str) -> str:
    """Returns the last warning."""
    text, left_out = "", len(complaints) - MOST_COMPLAINTS
    for each in [*complaints[:MOST_COMPLAINTS], *([f"has {left_out} more such faults."] * (left_out > 0))]:
        text = one_line(without_password(f"The MCP server '{server.name}' {each}"), 1_200)
        runtime.record(WarningRaised(text))
    return text
