"""Scripted runs on the virtual clock."""

import asyncio
from dataclasses import dataclass
from itertools import count

from tenuto import Agent, AssistantMessage, Result, ToolResult, tool
from tenuto.testing import ScriptedModel, VirtualClock, call


@tool(read_only=True)
async def echo(text: str, times: int = 1) -> str:
    return text * times


@tool(read_only=True, timeout=1e9)
async def nap(seconds: float) -> str:
    await asyncio.sleep(seconds)
    return f"slept {seconds}"


def busy(times=1, closing="best so far"):
    """A script that makes a new call for ever, and answers only when it must."""
    numbers = count()
    return lambda request: (
        closing if request.text_only else call("echo", text=f"n{next(numbers)} ", times=times)
    )


@dataclass
class Played:
    result: Result
    events: list
    requests: list
    seconds: float

    def of(self, kind):
        return [event for event in self.events if isinstance(event, kind)]

    @property
    def results(self):
        return [message for message in self.result.messages if isinstance(message, ToolResult)]


def play(
    script, prompt="Do the task.", *, tools=(echo, nap), during=None, clock=None, start=None, **settings
):
    """Run to the end, checking that each request is valid. `during(run)` acts beside the run."""
    model = script if hasattr(script, "describe") else ScriptedModel(script)
    clock = clock or VirtualClock()

    async def watch():
        async with Agent(model, tools=tools, **settings).start(prompt, **(start or {})) as run:
            actor = asyncio.create_task(during(run) if during else asyncio.sleep(0))
            events = [event async for event in run]
            played = Played(await run.result(), events, model.requests, clock.now)
            await actor
        return played

    played = clock.run(watch())
    for messages in [*(request.messages for request in played.requests), played.result.messages]:
        assert_paired(messages)
    return played


def after(seconds, act):
    async def during(run):
        await asyncio.sleep(seconds)
        act(run)

    return during


def assert_paired(messages):
    waiting = []
    for message in messages:
        if isinstance(message, ToolResult):
            assert message.call_id == waiting.pop(0)
        else:
            assert not waiting
            waiting = [c.id for c in message.tool_calls] if isinstance(message, AssistantMessage) else []
    assert not waiting


def on(journal, **start):
    """Settings for `play` that keep the conversation. With `prompt=None`, it is resumed."""
    return {"journal": journal, "start": {"conversation": "c", **start}}
