"""A user's own agent, for workers to serve, and the provider's side of its runs."""

import asyncio
import os
from pathlib import Path

from temporalio import activity

from tenuto import Agent, Prices, ToolContext, Wait, tool
from tenuto.testing import ScriptedModel, call
from tests.support.chat_server import calls

FLAGS = ("--agent", "tests.support.fleet_agent:make")


def make(workspace: Path) -> Agent:
    @tool
    async def effect(ctx: ToolContext[None], step: int, seconds: float = 0) -> str:
        """Leave a line that shows who did this. The file `hold-STEP` keeps it from ending."""
        with (workspace / "effects").open("a") as file:
            file.write(f"{ctx.conversation} {step} {os.getpid()}\n")
        await asyncio.sleep(seconds)
        while (workspace / f"hold-{step}").exists():
            await asyncio.sleep(0.05)
        if os.environ.get("UNTIL_SHUTDOWN"):
            await activity.wait_for_worker_shutdown()
        return f"Step {step} is done."

    url = os.environ["PROVIDER"]
    return Agent(
        "openai-chat:test", base_url=url, tools=[effect], prices=Prices(3, 15), context_window=32_000
    )


def steps(count, seconds=0):
    """A script that asks for each effect once, whatever came of the last."""

    def script(body):
        done = sum(message["role"] == "tool" for message in body["messages"])
        if done >= count or body.get("tool_choice") == "none":
            return "Done"
        return calls(("effect", {"step": done, "seconds": seconds}))

    return script


def effects(workspace):
    """Each as (conversation, step, pid)."""
    file = workspace / "effects"
    lines = file.read_text().split("\n")[:-1] if file.exists() else []
    return [(name, int(step), int(pid)) for name, step, pid in map(str.split, lines)]


def bill(server):
    return sum(3 * each["prompt_tokens"] + 15 * each["completion_tokens"] for each in server.billed) / 1e6


def make_careful(workspace: Path) -> Agent:
    @tool(needs_approval=True)
    def deploy() -> str:
        return "Deployed."

    def script(request):
        return request.messages[-1].content if request.messages[1:] else call("deploy")

    return Agent(ScriptedModel(script, prices=Prices(3, 15)), tools=[deploy], approver=lambda _: Wait())
