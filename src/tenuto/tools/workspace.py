"""The built-in tools for working in a folder, and the plugin that they share."""

import os
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tenuto.core.errors import SettingsError
from tenuto.core.messages import ToolCall
from tenuto.core.tool import Runtime, Tool, ToolContext, Wiring
from tenuto.safety.places import real
from tenuto.safety.policy import Policy
from tenuto.tools import prompt
from tenuto.tools.ask_user import Asker
from tenuto.tools.ask_user import ask_user as ask_user_tool
from tenuto.tools.edit_file import edit_file
from tenuto.tools.grep import grep
from tenuto.tools.list_files import list_files
from tenuto.tools.paths import Paths
from tenuto.tools.read_file import read_file
from tenuto.tools.todo import todo
from tenuto.tools.write_file import write_file

PathLike = str | os.PathLike[str]


def workspace_tools(
    path: PathLike = ".",
    *,
    permissions: str = "read",
    allow: Iterable[str] = (),
    deny: Iterable[str] = (),
    sandbox: str = "auto",
    network: bool = False,
    writable: Iterable[PathLike] = (),
    ask_user: Asker | None = None,
) -> list[Tool]:
    """The built-in tools, for the folder at `path`.

    Args:
        permissions: What runs without approval: `read`, `edit` or `all`.
        allow: Rules for calls that run whatever the level, as `shell(git status *)`.
        deny: Rules for calls that never run.
        sandbox: For the shell: `on`, `off`, or `auto`, which warns where there is none.
        network: A sandboxed command may use the network.
        writable: More folders that the shell and the file tools may change.
        ask_user: An async function from a question to the person's answer. It adds the tool `ask_user`.
    """
    workspace = real(os.path.expanduser(path))
    if not os.path.isdir(workspace):
        problem = "is not a folder" if os.path.exists(workspace) else "does not exist"
        raise SettingsError(f"The workspace {path} {problem}. Name an existing folder.")
    folders = [writable] if isinstance(writable, str | os.PathLike) else writable
    extra = tuple(real(workspace / os.path.expanduser(folder)) for folder in folders)
    policy = Policy(permissions, allow, deny)
    paths = Paths(workspace, policy, extra)
    tools = [make(paths) for make in (read_file, list_files, grep, write_file, edit_file)]
    tools += [todo(policy)]
    if ask_user:
        tools.append(ask_user_tool(policy, ask_user))
    plugin = WorkspacePlugin(workspace, policy)
    return [replace(tool, plugin=plugin) for tool in tools]


@dataclass(frozen=True, slots=True, eq=False)
class WorkspacePlugin:
    workspace: Path
    policy: Policy

    @asynccontextmanager
    async def attach(self, runtime: Runtime, wiring: Wiring) -> AsyncIterator[None]:
        if runtime.info.lean:
            wiring.tools[:] = self._lean(wiring.tools)
        text = prompt.LEAN_PROMPT if runtime.info.lean else prompt.coding_prompt(self.workspace)
        if text not in wiring.instructions:
            wiring.instructions.insert(0, text)
        wiring.tools[:] = [
            tool if isinstance(tool.plugin, WorkspacePlugin) else self.policy.govern(tool)
            for tool in wiring.tools
        ]
        others = {tool.name for tool in wiring.tools if isinstance(tool.plugin, WorkspacePlugin)}

        async def refuse_denied(_: ToolContext[Any], call: ToolCall) -> str | None:
            """Catches the tools that join the run after this plugin."""
            verdict = self.policy.judge(call.name)
            return verdict.reason if verdict.decision == "deny" and call.name not in others else None

        wiring.before_call.append(refuse_denied)
        yield

    def _lean(self, tools: list[Tool]) -> list[Tool]:
        """A program that picked its own tools keeps them all."""
        picked = not {"read_file", "shell", "wait", "todo"} <= {t.name for t in tools if t.plugin is self}
        fetches = self.policy.level == "all" or any(rule.tool == "web_fetch" for rule in self.policy.allow)
        kept = []
        for tool in tools:
            short = prompt.lean(tool) if tool.plugin is self else tool
            if picked or (short and (fetches or tool.name != "web_fetch" or tool.plugin is not self)):
                kept.append(short or tool)
        return kept
