"""A web service: one shared agent, a context for each request, streamed events, and approval by a person.

    pip install fastapi uvicorn
    MODEL=anthropic:NAME uvicorn examples.service:create_app --factory
    curl -N localhost:8000/runs -H 'X-Customer: ada' --json '{"prompt": "Refund order 17."}'
    curl localhost:8000/approvals/CONVERSATION/CALL_ID --json '{"approved": true}'

It has no login. Put your own in front of both routes.
"""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Annotated

from fastapi import Body, FastAPI, Header, HTTPException
from fastapi.responses import StreamingResponse

from tenuto import Agent, Approval, Budget, Model, SettingsError, ToolContext, ToolError, tool

ORDERS = {"ada": {17: "paid"}, "grace": {18: "paid"}}


@dataclass
class Customer:
    orders: dict[int, str]


@tool(read_only=True)
async def list_orders(ctx: ToolContext[Customer]) -> dict[int, str]:
    """The customer's orders, with the state of each."""
    return ctx.context.orders


@tool(needs_approval=True)
async def refund(ctx: ToolContext[Customer], order: int) -> str:
    """Refund one of the customer's orders."""
    if ctx.context.orders.get(order) != "paid":
        raise ToolError("The customer has no such paid order.")
    ctx.context.orders[order] = "refunded"
    return "Refunded."


def create_app(model: str | Model | None = None) -> FastAPI:
    waiting: dict[tuple[str, str], asyncio.Future[bool]] = {}

    async def ask_a_person(approval: Approval) -> bool | str:
        key = (approval.conversation, approval.call_id)
        waiting[key] = asyncio.get_running_loop().create_future()
        try:
            return await asyncio.wait_for(waiting[key], timeout=600)
        except TimeoutError:
            return "Nobody was there to approve it."
        finally:
            del waiting[key]

    agent = Agent(
        model or os.environ["MODEL"],
        instructions="You help a shop's customers with their orders.",
        tools=[list_orders, refund],
        approver=ask_a_person,
        budget=Budget(iterations=10, cost_usd=0.25, timeout=120),
    )

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        async with agent:
            yield

    app = FastAPI(lifespan=lifespan)

    @app.post("/runs")
    async def start(
        prompt: Annotated[str, Body(embed=True)], x_customer: Annotated[str, Header()]
    ) -> StreamingResponse:
        try:
            run = agent.start(prompt, context=Customer(ORDERS.get(x_customer, {})))
        except SettingsError as error:
            raise HTTPException(422, str(error)) from error

        async def events() -> AsyncIterator[str]:
            async with run:  # A client that hangs up leaves this block, which interrupts the run.
                async for event in run:
                    yield f"event: {event.type}\ndata: {event.to_json()}\n\n"

        return StreamingResponse(events(), media_type="text/event-stream")

    @app.post("/approvals/{conversation}/{call_id}", status_code=204)
    async def answer(conversation: str, call_id: str, approved: Annotated[bool, Body(embed=True)]) -> None:
        question = waiting.get((conversation, call_id))
        if not question or question.done():
            raise HTTPException(404, "No such call is waiting for approval.")
        question.set_result(approved)

    return app
