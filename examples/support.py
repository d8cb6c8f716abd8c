"""A support desk: typed output, instructions for each customer, and a hand-off to a billing agent.

MODEL=anthropic:NAME python -m examples.support "I was charged twice for order 17."
"""

import asyncio
import os
import sys
from dataclasses import dataclass, field
from typing import Literal

from pydantic import BaseModel, Field

from tenuto import Agent, Budget, Model, ToolContext, ToolError, tool


@dataclass
class Customer:
    name: str
    charges: dict[int, list[float]]
    refunds: dict[str, float] = field(default_factory=dict)


class Resolution(BaseModel):
    reply: str = Field(description="What to tell the customer.")
    outcome: Literal["answered", "refunded", "needs_a_person"]


@tool(read_only=True)
def charges(ctx: ToolContext[Customer], order: int) -> list[float]:
    """What the customer was charged for an order, in dollars."""
    if order not in ctx.context.charges:
        raise ToolError("The customer has no such order.")
    return ctx.context.charges[order]


@tool(needs_approval=lambda amount: amount > 100)
def refund(ctx: ToolContext[Customer], amount: float) -> str:
    """Give dollars back to the customer."""
    ctx.context.refunds[ctx.call_id] = amount  # The call's id makes a good idempotency key.
    return "Refunded."


def instructions(ctx: ToolContext[Customer]) -> str:
    return f"You answer {ctx.context.name}'s questions about our shop. Hand anything about money to billing."


def make_desk(model: str | Model, billing_model: str | Model) -> Agent[Customer, Resolution]:
    billing = Agent(
        billing_model,
        name="billing",
        instructions="Check the charges, and refund only what was charged in error.",
        tools=[charges, refund],
        output_type=Resolution,
    )
    # With no approver, a refund of over $100 is declined. The one budget covers both agents.
    return Agent(
        model,
        name="desk",
        instructions=instructions,
        tools=[billing.as_tool("billing", "Hand the customer over to billing.", ends_run=True)],
        output_type=Resolution,
        budget=Budget(iterations=10, cost_usd=0.25),
    )


async def resolve(desk: Agent[Customer, Resolution], customer: Customer, message: str) -> Resolution:
    result = await desk.run(message, context=customer)
    if not result.ok:  # Then there may be no output.
        return Resolution(reply="A colleague will write to you.", outcome="needs_a_person")
    return result.output


async def main() -> None:
    async with make_desk(os.environ["MODEL"], os.environ["MODEL"]) as desk:
        resolution = await resolve(desk, Customer("Ada", {17: [40.0, 40.0]}), " ".join(sys.argv[1:]))
    print(f"{resolution.outcome}: {resolution.reply}")


if __name__ == "__main__":
    asyncio.run(main())
