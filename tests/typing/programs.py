"""Programs that mypy and pyright must accept. They are checked, and never run."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, Optional, TypedDict, assert_type

from pydantic import BaseModel, TypeAdapter

import tenuto
from tenuto import Agent, Approval, Result, Run, SpendLimit, Tool, ToolContext, Wait, tool, workspace_tools
from tenuto.testing import JournalContract, ScriptedModel


class Ticket(BaseModel):
    title: str


class Note(TypedDict):
    text: str


@dataclass
class Tenant:
    name: str


@tool(needs_approval=lambda amount: amount > 100)
def pay(ctx: ToolContext[Tenant], amount: int) -> str:
    return ctx.context.name


async def the_output_is_inferred() -> None:
    agent = Agent("a:b", output_type=Ticket)
    assert_type(agent, Agent[Any, Ticket])
    assert_type((await agent.run("Go")).output, Ticket)
    assert_type((await agent.resume("c", answers={"a": True})).output, Ticket)
    async with agent.start("Go") as run:
        assert_type(run, Run[Ticket])
        assert_type(await run.result(), Result[Ticket])
    assert_type(Agent("a:b", output_type=list[Ticket]).run_sync("Go").output, list[Ticket])
    assert_type(Agent("a:b", output_type=Note).run_sync("Go").output, Note)
    assert_type(Agent("a:b", output_type=TypeAdapter(int)).run_sync("Go").output, int)
    assert_type(Agent("a:b", output_type={"type": "object"}).run_sync("Go").output, Any)
    assert_type(Agent("a:b").run_sync("Go").output, Any)
    assert_type(tenuto.__version__, str)


def the_context_is_checked() -> None:
    async def tools(ctx: ToolContext[Tenant]) -> list[Tool]:
        return [pay]

    agent: Agent[Tenant, Ticket] = Agent(
        "a:b",
        instructions=lambda ctx: f"Serve {ctx.context.name}.",
        tools=tools,
        output_type=Ticket,
        approver=lambda _: Wait(),
        spend_limit=SpendLimit(5, name="ada"),
    )
    agent.run_sync("Go", context=Tenant("ada"))
    agent.run_sync("Go", context=5)  # type: ignore[arg-type]


async def calls_of_the_first_release_still_check(
    kind: type, schema: dict[str, object], anything: object
) -> Result:
    async def approve(approval: Approval) -> bool | str:
        return True

    def plain(key: str) -> str:
        return key

    agents: list[Agent] = [
        Agent(ScriptedModel([]), tools=[pay, plain, workspace_tools(".")], approver=approve),
        Agent("a:b", output_type=Ticket | Note),
        Agent("a:b", output_type=Optional[Ticket]),  # noqa: UP045
        Agent("a:b", output_type=Literal["yes", "no"]),
        Agent("a:b", output_type=Annotated[int, "a count"]),
        Agent("a:b", output_type=kind),
        Agent("a:b", output_type=schema),
        Agent("a:b", output_type=anything),
        Agent("a:b", output_type=None),
    ]
    either = Agent("a:b", output_type=Ticket | Note).run_sync("Go").output
    declared: Agent[Any, Ticket | Note] = Agent("a:b", output_type=Ticket | Note)
    assert_type(declared.run_sync("Go").output, Ticket | Note)
    typed = await Agent("a:b", output_type=Ticket).run("Go", context={"any": "thing"})
    print(either, typed.output.title, typed.output is None, JournalContract)
    return await agents[0].run("Go", context=5)
