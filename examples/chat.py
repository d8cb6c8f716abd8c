"""A chat service that keeps each chat's history in its own database, and a client that reconnects.

    pip install fastapi uvicorn
    MODEL=anthropic:NAME uvicorn examples.chat:create_app --factory
    python -m examples.chat ada "Hello"

Each message starts a turn, which goes on if the client hangs up, and is resumed if the service restarts.
It has no login. Put your own in front of both routes.
"""

import asyncio
import json
import os
import secrets
import sqlite3
import sys
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager, suppress
from typing import Annotated, Any

import httpx2
from fastapi import Body, FastAPI, Header, HTTPException
from fastapi.responses import StreamingResponse

from tenuto import (
    Agent,
    Budget,
    Message,
    Model,
    ReplyReceived,
    Result,
    RunFinished,
    SettingsError,
    messages_from_json,
    messages_to_json,
)


class Chats:
    """The service's own database."""

    def __init__(self, path: str) -> None:
        self._db = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
        self._db.execute("CREATE TABLE IF NOT EXISTS chats (id TEXT PRIMARY KEY, messages TEXT, turn TEXT)")

    def begin(self, chat: str, turn: str) -> list[Message] | None:
        """The history, or `None` if the chat has a turn under way."""
        self._db.execute("INSERT OR IGNORE INTO chats VALUES (?, '[]', NULL)", (chat,))
        if not self._db.execute(
            "UPDATE chats SET turn = ? WHERE id = ? AND turn IS NULL", (turn, chat)
        ).rowcount:
            return None
        (stored,) = self._db.execute("SELECT messages FROM chats WHERE id = ?", (chat,)).fetchone()
        return messages_from_json(stored)

    def end(self, turn: str, messages: list[Message]) -> None:
        stored = messages_to_json(messages) if messages else None
        update = "UPDATE chats SET messages = coalesce(?, messages), turn = NULL WHERE turn = ?"
        self._db.execute(update, (stored, turn))

    def open_turns(self) -> list[str]:
        return [turn for (turn,) in self._db.execute("SELECT turn FROM chats WHERE turn IS NOT NULL")]

    def close(self) -> None:
        self._db.close()


def create_app(model: str | Model | None = None) -> FastAPI:
    chats = Chats(os.environ.get("DATABASE", "chats.db"))
    agent = Agent(model or os.environ["MODEL"], instructions="Be brief.", budget=Budget(cost_usd=0.25))
    turns: dict[str, asyncio.Task[None]] = {}

    def take_turn(turn: str, run: Coroutine[Any, Any, Result]) -> None:
        async def work() -> None:
            result = await run
            if result.error_kind != "busy":  # Else another of the service's processes has this turn.
                chats.end(turn, result.messages)

        turns[turn] = asyncio.create_task(work())
        turns[turn].add_done_callback(lambda _: turns.pop(turn))

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        async with agent:
            for turn in chats.open_turns():
                take_turn(turn, agent.resume(turn))
            yield
            await asyncio.gather(*turns.values())
        chats.close()

    app = FastAPI(lifespan=lifespan)

    @app.post("/chats/{chat}/turns")
    async def say(chat: str, text: Annotated[str, Body(embed=True, pattern=r"\S", max_length=20_000)]) -> str:
        turn = secrets.token_hex(12)
        if (history := chats.begin(chat, turn)) is None:
            raise HTTPException(409, "The last message is still being answered.")
        take_turn(turn, agent.run(text, history=history, conversation=turn))
        return turn

    @app.get("/turns/{turn}")
    async def follow(turn: str, last_event_id: Annotated[int, Header(ge=0)] = 0) -> StreamingResponse:
        """A browser's EventSource sends Last-Event-ID by itself when it reconnects."""

        async def stream() -> AsyncIterator[str]:
            try:
                # Only chosen fields go out: other events hold the system prompt and the tools' results.
                async for event in agent.events(turn, after=last_event_id):
                    if isinstance(event, ReplyReceived):
                        yield f"id: {event.seq}\ndata: {json.dumps({'text': event.message.content})}\n\n"
                    elif isinstance(event, RunFinished):
                        if turn in turns:
                            await asyncio.wait(
                                [turns[turn]]
                            )  # The history must be stored before the next turn.
                        yield f"id: {event.seq}\ndata: {json.dumps({'end': event.stop_reason})}\n\n"
            except SettingsError:
                yield f"data: {json.dumps({'end': 'unknown'})}\n\n"

        return StreamingResponse(stream(), media_type="text/event-stream")

    return app


async def ask(client: httpx2.AsyncClient, chat: str, text: str) -> AsyncIterator[str]:
    """Each reply once, however often the connection drops."""
    turn = (await client.post(f"/chats/{chat}/turns", json={"text": text})).raise_for_status().json()
    seen = latest = "0"
    while True:
        with suppress(httpx2.TransportError):
            async with client.stream("GET", f"/turns/{turn}", headers={"Last-Event-ID": seen}) as response:
                async for line in response.raise_for_status().aiter_lines():
                    if line.startswith("id: "):
                        latest = line[4:]
                    elif line.startswith("data: "):
                        data, seen = json.loads(line[6:]), latest
                        if "end" in data:
                            return
                        yield data["text"]
        await asyncio.sleep(0.5)


async def main(chat: str, text: str) -> None:
    async with httpx2.AsyncClient(base_url="http://localhost:8000", timeout=None) as client:
        async for reply in ask(client, chat, text):
            print(reply)


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], " ".join(sys.argv[2:])))
