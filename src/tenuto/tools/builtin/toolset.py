"""The built-in tools for working in a folder, and the plugin that they share."""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import Any

from tenuto.core.events import WarningRaised
from tenuto.core.messages import ToolCall
from tenuto.core.plugin import Wiring
from tenuto.core.tool import Runtime, Tool, ToolContext
from tenuto.permissions.policy import Policy
from tenuto.tools.builtin import prompt
from tenuto.tools.builtin.ask_user import Asker
from tenuto.tools.builtin.ask_user import ask_user as ask_user_tool
from tenuto.tools.builtin.edit.edit_file import edit_file
from tenuto.tools.builtin.edit.write_file import write_file
from tenuto.tools.builtin.paths import Paths
from tenuto.tools.builtin.read.grep import grep
from tenuto.tools.builtin.read.list_files import list_files
from tenuto.tools.builtin.read.read_file import read_file
from tenuto.tools.builtin.shell.shell import shell
from tenuto.tools.builtin.shell.wait import wait
from tenuto.tools.builtin.todo import todo
from tenuto.tools.builtin.web.web_fetch import web_fetch
from tenuto.workspace.local import LocalWorkspace, PathLike, open_workspace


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
    policy = Policy(permissions, allow, deny)
    workspace = open_workspace(path, policy, sandbox=sandbox, network=network, writable=writable)
    return tools_for(workspace, ask_user)


def tools_for(workspace: LocalWorkspace, ask_user: Asker | None = None) -> list[Tool]:
    policy = workspace.policy
    paths = Paths(workspace.root, policy, workspace.sandbox.writable)
    tools = [make(paths) for make in (read_file, list_files, grep, write_file, edit_file)]
    tools += [shell(workspace), wait(workspace), todo(policy), web_fetch(policy)]
    if ask_user:
        tools.append(ask_user_tool(policy, ask_user))
    plugin = WorkspacePlugin(workspace, ask_user)
    return [replace(tool, plugin=plugin, workspace=workspace) for tool in tools]


@dataclass(frozen=True, slots=True, eq=False)
class WorkspacePlugin:
    workspace: LocalWorkspace
    ask_user: Asker | None

    @asynccontextmanager
    async def attach(self, runtime: Runtime, wiring: Wiring) -> AsyncIterator[None]:
        workspace = self.workspace.in_run(wiring.workspace)
        wiring.workspace = wiring.workspace or workspace
        if workspace is not self.workspace:
            wiring.tools[:] = self._moved(wiring.tools, workspace)
        if runtime.info.lean:
            wiring.tools[:] = self._lean(wiring.tools)
        text = prompt.LEAN_PROMPT if runtime.info.lean else prompt.coding_prompt(workspace.root)
        if text not in wiring.instructions:
            wiring.instructions.insert(0, text)
        self._apply_rules(wiring)
        for rule in self.workspace.policy.misspelt({tool.name for tool in wiring.tools}):
            names = ", ".join(tool.name for tool in wiring.tools)
            runtime.record(WarningRaised(f"The rule {rule} names no tool. The tools are {names}."))
        async with workspace.processes(runtime) as jobs:
            if self.workspace.policy.may_run("shell") and "shell" in self._own(wiring.tools):
                await jobs.sandboxed(runtime)
            yield

    def _moved(self, tools: list[Tool], workspace: LocalWorkspace) -> list[Tool]:
        """A run that works in another folder gets tools of its own, which are bound to that folder."""
        moved = {tool.name: replace(tool, plugin=self) for tool in tools_for(workspace, self.ask_user)}
        return [moved[tool.name] if tool.plugin is self else tool for tool in tools]

    def _own(self, tools: list[Tool]) -> set[str]:
        return {tool.name for tool in tools if tool.plugin is self}

    def _apply_rules(self, wiring: Wiring) -> None:
        """Rules name other tools too. The built-in tools of another workspace keep their own."""
        built_in = {tool.name for tool in wiring.tools if tool.workspace}
        wiring.tools[:] = [
            tool if tool.name in built_in else self.workspace.policy.govern(tool) for tool in wiring.tools
        ]

        async def refuse_undeclared(_: ToolContext[Any], call: ToolCall) -> str | None:
            verdict = self.workspace.policy.judge(call.name)
            return verdict.reason if verdict.decision == "deny" and call.name not in built_in else None

        wiring.before_call.append(refuse_undeclared)

    def _lean(self, tools: list[Tool]) -> list[Tool]:
        """A small model is spared the tools that can't run. A program that picked its tools keeps them."""
        own = self._own(tools)
        picked = not own >= {"read_file", "shell", "wait", "todo"}
        kept = []
        for tool in tools:
            short = prompt.lean(tool) if tool.plugin is self else tool
            usable = tool.plugin is not self or "ask_user" in own or self.workspace.policy.may_run(tool.name)
            if picked or (short and usable):
                kept.append(short or tool)
        return kept
