"""A web service: one shared agent, a context for each request, streamed text, and approval by a person.

    pip install fastapi uvicorn
    MODEL=anthropic:NAME uvicorn examples.service:create_app --factory
    curl -N localhost:8000/runs -H 'X-Customer: ada' --json '{"prompt": "Refund order 17."}'
    curl localhost:8000/approvals/CONVERSATION/CALL_ID --json '{"approved": true}'

A run that needs approval waits in the journal, so the service can be restarted before the answer comes.
It has no login. Put your own in front of both routes, and let only staff reach the second.
"""

import json
import os
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Annotated, Any

from fastapi import Body, FastAPI, Header, HTTPException
from fastapi.responses import StreamingResponse

from tenuto import (
    Agent,
    Budget,
    Model,
    Result,
    SettingsError,
    TextDelta,
    TextDiscarded,
    ToolContext,
    ToolError,
    Wait,
    tool,
)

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


def customer_of(conversation: str) -> Customer:
    """A context isn't stored with its run, so the conversation's id says whose it is."""
    return Customer(ORDERS.get(conversation.rpartition(".")[0], {}))


def shown(result: Result) -> dict[str, Any]:
    """What a browser may see. Events and errors can hold the system prompt, tool results and host names."""
    pending = [{"id": each.id, "name": each.name, "arguments": each.arguments} for each in result.pending]
    answer = result.answer if result.ok else None
    return {
        "conversation": result.conversation,
        "status": result.stop_reason,
        "answer": answer,
        "pending": pending,
    }


def sent(kind: str, data: object) -> str:
    return f"event: {kind}\ndata: {json.dumps(data)}\n\n"


def create_app(model: str | Model | None = None) -> FastAPI:
    agent = Agent[Customer](
        model or os.environ["MODEL"],
        instructions="You help a shop's customers with their orders.",
        tools=[list_orders, refund],
        approver=lambda _: Wait(),
        budget=Budget(iterations=10, cost_usd=0.25, timeout=120),
        journal=os.environ.get("JOURNAL"),
    )

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        async with agent:
            yield

    app = FastAPI(lifespan=lifespan)

    @app.post("/runs")
    async def start(
        prompt: Annotated[str, Body(embed=True)], x_customer: Annotated[str, Header(pattern=r"^\w+$")]
    ) -> StreamingResponse:
        conversation = f"{x_customer}.{secrets.token_hex(12)}"
        try:
            run = agent.start(prompt, conversation=conversation, context=customer_of(conversation))
        except SettingsError as error:
            raise HTTPException(422, str(error)) from error

        async def stream() -> AsyncIterator[str]:
            async with run:  # A client that hangs up leaves this block, which interrupts the run.
                async for event in run:
                    if isinstance(event, TextDelta):
                        yield sent("text", event.text)
                    elif isinstance(event, TextDiscarded):
                        yield sent("clear", None)
                yield sent("result", shown(await run.result()))

        return StreamingResponse(stream(), media_type="text/event-stream")

    @app.post("/approvals/{conversation}/{call_id}")
    async def answer(
        conversation: str, call_id: str, approved: Annotated[bool, Body(embed=True)]
    ) -> dict[str, Any]:
        try:
            context = customer_of(conversation)
            result = await agent.resume(conversation, context=context, answers={call_id: approved})
        except SettingsError as error:
            raise HTTPException(422, str(error)) from error
        if result.run_id is None:  # The answer was refused, and nothing has changed.
            raise HTTPException(404, "No such call is waiting for approval.")
        return shown(result)

    return app
