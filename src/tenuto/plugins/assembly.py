"""The plugins that an Agent's arguments call for. Each is imported only if it is used."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tenuto.core.plugin import Plugin
from tenuto.core.tool import Tool
from tenuto.core.workspace import Workspace
from tenuto.util.errors import SettingsError


@dataclass(frozen=True, slots=True)
class Assembly:
    plugins: list[Plugin]
    workspaces: list[Workspace]
    parse_output: Callable[[str], Any] | None
    from_tools: int
    """How many of the plugins, at the front, came with the tools."""

    def adding(self, more: Iterable[Plugin]) -> "Assembly":
        """They follow the tools' plugins, which they may use, and precede those that judge the answer."""
        at = self.from_tools
        return replace(self, plugins=[*self.plugins[:at], *more, *self.plugins[at:]])

    def with_checkpoints(self, private: Sequence[Path]) -> list[Plugin]:
        """Checkpoints are entered first, so that the last one follows the end of every process."""
        if not self.workspaces:
            return self.plugins
        from tenuto.plugins.checkpoints import Checkpoints

        return [*(Checkpoints(workspace, private) for workspace in self.workspaces), *self.plugins]

    async def aclose(self) -> None:
        for plugin in self.plugins:
            if close := getattr(plugin, "aclose", None):
                await close()


def assemble(
    tools: Sequence[Tool], *, servers: list[Any], hooks: Any, tracing: Any, output_type: Any, check: Any
) -> Assembly:
    plugins = list(dict.fromkeys(tool.plugin for tool in tools if tool.plugin))
    from_tools = len(plugins)
    workspaces = list(dict.fromkeys(tool.workspace for tool in tools if tool.workspace))
    for name, value in (("hooks", hooks), ("tracing", tracing)):
        if value is not None and not hasattr(value, "attach"):
            raise SettingsError(f"{name}= takes a tenuto.{name.title()}(...), not {type(value).__name__}.")
    plugins += filter(None, (hooks, tracing))
    if workspaces:
        from tenuto.plugins.project.instructions import Project

        plugins.append(Project())
    if servers:
        plugins.append(_mcp_tools(servers))
    parse_output = None
    if output_type is not None:
        from tenuto.plugins.output.typed import TypedOutput

        plugins.append(typed := TypedOutput(output_type))
        parse_output = typed.parse
    if check is not None:
        from tenuto.plugins.check import Check

        plugins.append(Check(check))
    return Assembly(plugins, workspaces, parse_output, from_tools)


def _mcp_tools(servers: list[Any]) -> Plugin:
    from tenuto.plugins.mcp.server import McpServer

    for server in servers:
        if not isinstance(server, McpServer):
            raise SettingsError(f"A tool must be a function or an McpServer, not {server!r}.")
    from tenuto.plugins.mcp.plugin import McpTools

    return McpTools(servers)
