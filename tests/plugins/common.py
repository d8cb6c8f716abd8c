"""Scripted runs in real time, for plugins that wait for processes and sockets."""

import asyncio
import json
import socket
import sys
from pathlib import Path

from tenuto import Agent, McpServer, WarningRaised
from tenuto.testing import ScriptedModel
from tenuto.workspace.orphans import identity
from tests.support.runs import Played

SERVERS = Path(__file__).parent / "servers"


def run(script, *, prompt="Do the task.", start=None, **settings):
    model = script if isinstance(script, ScriptedModel) else ScriptedModel(script)

    async def watch():
        async with Agent(model, **settings) as agent, agent.start(prompt, **start or {}) as live:
            events = [event async for event in live]
            return Played(await live.result(), events, model.requests, 0)

    return asyncio.run(watch())


def warnings(played):
    return [event.text for event in played.of(WarningRaised)]


def texts(played):
    return [result.content for result in played.results]


def tool_names(played):
    return [tool.name for tool in played.requests[0].tools if tool.name != "read_saved"]


def rough_args(**habits):
    return ["-S", str(SERVERS / "rough.py"), json.dumps(habits, default=str)]


def rough(name="rough", settings=None, **habits):
    settings = {"startup_timeout": 90} | (settings or {})
    return McpServer(name, command=sys.executable, args=rough_args(**habits), **settings)


def alive(pid):
    return identity(int(pid)) is not None


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
