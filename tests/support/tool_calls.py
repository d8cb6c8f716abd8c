"""Making tool calls through a real run."""

import asyncio
import time
from dataclasses import dataclass

import psutil

from tenuto import Agent, Result, workspace_tools
from tenuto.testing import ScriptedModel, call, reply


@dataclass
class Outcome:
    result: Result
    events: list

    def of_type(self, kind):
        return [event for event in self.events if event.type == kind]

    @property
    def calls(self):
        """Each call's `tool_finished` event, in the model's order."""
        finished = {event.call_id: event for event in self.of_type("tool_finished")}
        return [finished[message.call_id] for message in self.result.messages if message.role == "tool"]


def play(tools, *steps, **options):
    """Each step is a call, or a list of calls for one batch."""
    replies = [reply("", *(step if isinstance(step, list) else [step])) for step in steps]
    return play_model(tools, ScriptedModel([*replies, reply("Done.")]), **options)


def play_model(tools, model, **options):
    async def main():
        async with Agent(model, tools=tools, **options) as agent, agent.start("Go.") as run:
            events = [event async for event in run]
            return Outcome(await run.result(), events)

    return asyncio.run(main())


def caller(folder, **settings):
    """A function that makes one call in a run of its own, and returns its `tool_finished` event."""
    tools = workspace_tools(folder, **settings)
    return lambda name, **arguments: play(tools, call(name, **arguments)).calls[0]


def running_in(folder):
    """The live processes that work in this folder."""
    found = psutil.process_iter(["cwd", "status"])
    return [p for p in found if p.info["cwd"] == str(folder) and p.info["status"] != psutil.STATUS_ZOMBIE]


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
