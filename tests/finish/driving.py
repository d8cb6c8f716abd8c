"""Scripted runs in a real folder, with a real journal."""

import asyncio
import subprocess
from dataclasses import dataclass

import pytest

from tenuto import Agent, Event, Result, workspace_tools
from tenuto.core.events import WarningRaised
from tenuto.testing import ScriptedModel, call
from tests.workspace.sandboxed import sandboxed

both_sandboxes = pytest.mark.parametrize(
    "sandbox", ["off", pytest.param("on", marks=[sandboxed, pytest.mark.slow])]
)


@dataclass
class Ran:
    result: Result
    events: list[Event]
    model: ScriptedModel

    def of(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def warnings(self):
        return "\n".join(event.text for event in self.of(WarningRaised))

    @property
    def heard(self):
        return "\n".join(message.content for message in self.result.messages)


def run(folder, script, *, prompt="Go", conversation="c", sandbox="off", watch=None, tools=(), **options):
    """With no prompt, it resumes. `watch` gets the live run and each event."""
    model = ScriptedModel(script, prices=options.pop("prices", None))
    agent = Agent(
        model, tools=[workspace_tools(folder, permissions="all", sandbox=sandbox), *tools], **options
    )

    async def main():
        async with agent, agent.start(prompt, conversation=conversation) as live:
            events = []
            async for event in live:
                events.append(event)
                if watch:
                    watch(live, event)
            return Ran(await live.result(), events, model)

    return asyncio.run(main())


def shell(command, **more):
    return call("shell", command=command, **more)


def write(path, content):
    return call("write_file", path=path, content=content)


def verdict(passed, findings="Fine."):
    return call("verdict", passed=passed, findings=findings)


def git(folder, *arguments, **options):
    command = ["git", "-c", "user.name=t", "-c", "user.email=t@t", *arguments]
    return subprocess.run(
        command, cwd=folder, check=True, capture_output=True, text=True, **options
    ).stdout.strip()
