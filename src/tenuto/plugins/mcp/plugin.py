"""An agent's MCP servers. Their connections are shared by its runs, and each run's tools are fixed."""

import asyncio
import math
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from tenuto.core.errors import ToolError
from tenuto.core.events import Progress, ToolProgress, WarningRaised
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
from tenuto.core.workspace import Level, Permissions
from tenuto.plugins.mcp.connection import Connection, ConnectionLost, SessionExpired
from tenuto.plugins.mcp.listing import ListedTool, skipped
from tenuto.plugins.mcp.names import CALL, FIND, tool_name
from tenuto.plugins.mcp.on_demand import on_demand
from tenuto.plugins.mcp.results import as_output
from tenuto.plugins.mcp.server import McpServer
from tenuto.util.errors import SettingsError, missing_extra
from tenuto.util.secrets import redact, without_password
from tenuto.util.tasks import PerLoop, in_thread
from tenuto.util.text import escape_notice, one_line

MOST_DECLARED = 100
DECLARED_CHARS = 40_000
CHARS_A_WINDOW_TOKEN = 0.4
"""Definitions may take about a tenth of the window."""
STARTUP_SHARE = 0.5
"""Of a run's time limit."""
MOST_TIMEOUTS = 10
"""Progress restarts a call's time-out, until it has taken this many."""
MOST_WARNINGS = 10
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
        folder, policy = (
            (wiring.workspace.root, wiring.workspace.policy) if wiring.workspace else (None, None)
        )
        started = await asyncio.gather(*(self._start(runtime, server, folder) for server in self._servers))
        live = [connection for connection in started if connection]
        max_chars = min(DECLARED_CHARS, int(runtime.info.context_window * CHARS_A_WINDOW_TOKEN))
        declared, deferred = _declarable(live, max_chars), {}
        taken = _RESERVED | {tool.name for tool in wiring.tools}
        for connection in live:
            server, listing = connection.server, connection.listing
            usable = await _valid_tools(runtime, connection) if connection in declared else listing.tools
            tools = []
            for listed in usable:
                taken.add(name := tool_name(server.name, listed.name, taken))
                schema = listed.parameters if connection in declared else listed.schema
                definition = ToolDefinition(name, listed.description, schema)
                run = partial(self._call, server, listed.name, folder)
                tools.append(_tool(definition, run, f"{server.name}_{listed.name}", listed.read_only, policy))
            if connection in declared:
                wiring.tools += tools
            else:
                deferred[server.name] = tools
                wiring.undeclared.update((tool.name, tool) for tool in tools)
            if listing.instructions:
                told = escape_notice(listing.instructions[: max_chars // 4])
                wiring.instructions.append(f"The MCP server {server.name} says of its tools:\n{told}")
        wiring.tools += on_demand(deferred, max_chars // 10) if deferred else []
        yield

    async def aclose(self) -> None:
        connections = self._open.get()
        closing, connections[:] = list(connections), []
        await asyncio.gather(*(connection.aclose() for connection in closing))

    def _connection(self, runtime: Runtime, server: McpServer, folder: Path | None) -> Connection:
        """The open one, else a new one. Those that it replaces stay listed until they have closed."""
        connections = self._open.get()
        last = next((each for each in reversed(connections) if each.serves(server, folder)), None)
        if last and not last.replaceable:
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
        except (ConnectionLost, TimeoutError) as error:
            why = str(error) or "it wasn't ready within half of the run's time."
            _warn(runtime, server, f"is skipped: {why}")
            return None
        finally:
            _report(runtime, connection)
        _warn(runtime, server, *connection.listing.warnings)
        return connection

    async def _call(
        self, server: McpServer, name: str, folder: Path | None, ctx: ToolContext[Any], arguments: Arguments
    ) -> ToolOutput:
        from mcp.shared.exceptions import MCPError
        from pydantic import ValidationError

        runtime = runtime_of(ctx)
        limit, connection = server.timeout or runtime.tool_timeout, self._connection(runtime, server, folder)
        clock = asyncio.get_running_loop().time
        deadline, latest = asyncio.timeout(limit), clock() + limit * MOST_TIMEOUTS

        async def on_progress(done: float, total: float | None, message: str | None) -> None:
            with suppress(RuntimeError):  # The call has just ended.
                deadline.reschedule(min(clock() + limit, latest))
            news = message or (f"{done:g} of {total:g}" if total else f"{done:g}")
            runtime.record(ToolProgress(ctx.call_id, f"{one_line(redact(news))}\n"))

        try:
            async with deadline:
                try:
                    return as_output(await connection.call(name, arguments, on_progress))
                except SessionExpired:
                    connection = self._connection(runtime, server, folder)
                    return as_output(await connection.call(name, arguments, on_progress))
        except TimeoutError:
            text = _warn(runtime, server, f"timed out after {limit:g} seconds in a call to {name}.")
            return ToolOutput(f"{text} {_UNSURE}", is_error=True, timed_out=True)
        except ConnectionLost as error:
            connection.failure_reported = True
            text = _warn(runtime, server, f"failed in a call to {name}: {error}")
            raise ToolError(f"{text}\n{_UNSURE} The next call connects again.") from None
        except MCPError as error:
            raise ToolError(f"The MCP server '{server.name}' answered with an error: {error}") from None
        except ValidationError:
            raise ToolError(_warn(runtime, server, f"gave a malformed result for {name}.")) from None
        finally:
            _report(runtime, connection)


def _declarable(live: list[Connection], max_chars: int) -> list[Connection]:
    """The servers whose definitions go in every request: the smallest first, as many as fit."""
    sizes = {connection: sum(tool.size for tool in connection.listing.tools) for connection in live}
    fitting, places = [], MOST_DECLARED
    for connection in sorted(live, key=sizes.__getitem__):
        if sizes[connection] <= max_chars and len(connection.listing.tools) <= places:
            fitting.append(connection)
            max_chars, places = max_chars - sizes[connection], places - len(connection.listing.tools)
    return fitting


async def _valid_tools(runtime: Runtime, connection: Connection) -> list[ListedTool]:
    tools = connection.listing.tools
    faults = await in_thread(lambda: [skipped(tool.name, tool.fault) for tool in tools if tool.fault])
    _warn(runtime, connection.server, *faults)
    return [tool for tool in tools if not tool.fault]


def _tool(
    definition: ToolDefinition, run: Any, full_name: str, read_only: bool, policy: Permissions | None
) -> Tool:
    def permit(_: Arguments) -> Permission:
        """A rule may use the name that the model sees, or the full one that had to be shortened."""
        level: Level = "read" if read_only else "all"
        verdicts = (
            [policy.judge(name, level) for name in (definition.name, full_name)] if policy else [ALLOWED]
        )
        return min(verdicts, key=lambda verdict: ("deny", "allow", "ask").index(verdict.decision))

    return Tool(
        definition=definition, run=run, effects=lambda _: Effects(read_only), permit=permit, timeout=math.inf
    )


def _report(runtime: Runtime, connection: Connection) -> None:
    _warn(runtime, connection.server, *connection.warnings)
    connection.warnings.clear()
    if connection.failure and connection.was_ready and not connection.failure_reported:
        connection.failure_reported = True
        _warn(runtime, connection.server, f"has stopped: {connection.failure}")


def _warn(runtime: Runtime, server: McpServer, *warnings: str) -> str:
    """Returns the last warning."""
    text, left_out = "", len(warnings) - MOST_WARNINGS
    for each in [*warnings[:MOST_WARNINGS], *([f"has {left_out} more such faults."] * (left_out > 0))]:
        text = one_line(without_password(f"The MCP server '{server.name}' {each}"), 1_200)
        runtime.record(WarningRaised(text))
    return text
