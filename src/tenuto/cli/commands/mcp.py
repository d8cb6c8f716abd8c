import asyncio
import re
from importlib.util import find_spec
from pathlib import Path

import click

from tenuto.cli.options import given_flags, setting_options
from tenuto.config.load import load_settings
from tenuto.config.mcp_json import configured_servers
from tenuto.config.values import suggestion
from tenuto.plugins.mcp.connection import Connection, ConnectionLost
from tenuto.plugins.mcp.listing import skipped
from tenuto.plugins.mcp.login import log_in
from tenuto.plugins.mcp.names import tool_name
from tenuto.plugins.mcp.server import McpServer
from tenuto.util.errors import SettingsError, missing_extra
from tenuto.util.secrets import without_password
from tenuto.util.text import one_line

_ABOUT_SERVERS = re.compile(r"\.mcp\.json| mcp(?:,| in )")
"""In a warning that the file, or the config's key, was ignored."""
NO_SERVERS = "No MCP servers. Add one to tenuto.toml or .mcp.json."


@click.group()
def command() -> None:
    """List the MCP servers, or log in to one."""


@command.command("list")
@setting_options("workspace")
def list_servers() -> None:
    """Connect to each server, and show its state and its tools. The status is 1 if any can't be used."""
    servers, workspace, is_skipped = _configured()

    async def describe_all() -> list[tuple[str, bool]]:
        return await asyncio.gather(*(_describe(server, workspace) for server in servers))

    described = asyncio.run(describe_all())
    nothing = "No MCP server can be used. The warning says why." if is_skipped else NO_SERVERS
    print("\n".join(text for text, _ in described) or nothing)
    if not all(is_connected for _, is_connected in described) or is_skipped:
        raise click.exceptions.Exit(1)


@command.command()
@click.argument("name")
@setting_options("workspace")
def login(name: str) -> None:
    """Log in to a remote server, in your browser. Runs then use the login, and refresh it.

    With no browser on this machine, open the address elsewhere. It ends at a page on 127.0.0.1 that fails to
    load. Fetch that page's address here, with curl.
    """
    servers, workspace, _ = _configured()
    if not (server := next((server for server in servers if server.name == name), None)):
        hint = suggestion(name, [server.name for server in servers]) or " `tenuto mcp list` shows them."
        raise SettingsError(f"There is no MCP server named {one_line(name, 80)}.{hint}")
    asyncio.run(log_in(server))
    print(f"Logged in.\n{asyncio.run(_describe(server, workspace))[0]}")


def _configured() -> tuple[list[McpServer], Path, bool]:
    """The servers, their workspace, and whether the settings of any were skipped."""
    settings = load_settings(given_flags())
    warnings = list(settings.warnings)
    servers = configured_servers(settings, warnings.append)
    for warning in warnings:
        _warn(warning)
    if servers and not find_spec("mcp"):
        raise missing_extra("mcp")
    is_broken = len(warnings) > len(settings.warnings) or not all(settings.mcp.values())
    return servers, settings.workspace, is_broken or any(map(_ABOUT_SERVERS.search, warnings))


async def _describe(server: McpServer, workspace: Path) -> tuple[str, bool]:
    """Its state and its tools as text, and whether it connected."""
    connection = Connection(server, workspace)
    try:
        await connection.ready()
    except ConnectionLost as error:
        state = "needs a login" if connection.needs_login else "failed"
        return f"{server.name}: {state}\n  {one_line(without_password(str(error)), 1200)}", False
    finally:
        await connection.aclose()
    tools = [tool for tool in connection.listing.tools if not tool.fault]
    faults = [skipped(tool.name, tool.fault) for tool in connection.listing.tools if tool.fault]
    lines = [f"{server.name}: connected, {len(tools)} tool{'s' * (len(tools) != 1)}"]
    for tool in tools:
        name = tool_name(server.name, tool.name, ()) + " (read-only)" * tool.read_only
        lines.append(f"  {name}  {one_line(without_password(tool.description), 80)}".rstrip())
    for warning in (*connection.warnings, *connection.listing.warnings, *faults):
        _warn(f"The MCP server '{server.name}' {warning}")
    return "\n".join(lines), True


def _warn(text: str) -> None:
    click.echo(f"warning: {one_line(without_password(text), 2000)}", err=True)
