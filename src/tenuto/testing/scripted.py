"""A scripted model, for testing agents with no provider."""

import asyncio
import inspect
from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from tenuto.context.tokens import REQUEST_TOKENS, message_tokens, notice_tokens, text_tokens
from tenuto.core.errors import ModelError
from tenuto.core.messages import AssistantMessage, ToolCall
from tenuto.core.model import Finish, ModelInfo, OnDelta, Reply, Request
from tenuto.core.usage import Prices, Usage


def call(name: str, /, **arguments: Any) -> ToolCall:
    """A tool call for a script. The run gives it its id."""
    return ToolCall("", name, arguments)


def reply(text: str = "", *calls: ToolCall, usage: Usage | None = None, finish: Finish = "stop") -> Reply:
    return Reply(AssistantMessage(text, calls), usage, finish)


class ScriptedModel:
    """Replies from a script, and keeps what it was asked in `requests`.

    The script is a list of turns, or a plain or async function from a request to a turn. A turn is text,
    a `call`, a list of calls, a `reply`, an exception to raise, or such a function.
    """

    def __init__(
        self,
        script: Iterable[Any] | Callable[[Request], Any],
        *,
        name: str = "scripted",
        context_window: int = 128_000,
        prices: Prices | None = None,
        latency: float = 0.0,
    ) -> None:
        self.name = name
        self.info = ModelInfo(context_window=context_window, prices=prices)
        self.requests: list[Request] = []
        self._script = script if callable(script) else iter(script)
        self._latency = latency

    async def describe(self, progress: Callable[[str], None]) -> ModelInfo:
        return self.info

    async def complete(self, request: Request) -> Reply:
        self.requests.append(request)
        await asyncio.sleep(self._latency)
        turn: Any = self._script if callable(self._script) else next(self._script, None)
        if callable(turn):
            turn = turn(request)
            turn = await turn if inspect.isawaitable(turn) else turn
        if turn is None:
            raise ModelError(f"The script has no turn for request {len(self.requests)}.", "permanent")
        if isinstance(turn, BaseException):
            raise turn
        if isinstance(turn, Reply):
            return replace(turn, usage=turn.usage or _usage(request, turn.message))
        calls = (turn,) if isinstance(turn, ToolCall) else turn
        message = AssistantMessage(turn) if isinstance(turn, str) else AssistantMessage("", tuple(calls))
        return Reply(message, _usage(request, message))

    async def stream(self, request: Request, on_delta: OnDelta) -> Reply:
        answer = await self.complete(request)
        on_delta("reasoning", answer.message.reasoning)
        text = answer.message.content
        for start in range(0, len(text), 16):
            on_delta("text", text[start : start + 16])
        return answer

    async def aclose(self) -> None:
        """There is nothing to close."""


def _usage(request: Request, message: AssistantMessage) -> Usage:
    """Counted as the runtime guesses it, each message once."""
    seen, history = request.memo.get(ScriptedModel, (0, 0))
    history += sum(map(message_tokens, request.messages[seen:]))
    request.memo[ScriptedModel] = (len(request.messages), history)
    tools = sum(text_tokens(f"{t.name}{t.description}{t.parameters}") for t in request.tools)
    tokens = REQUEST_TOKENS + text_tokens(request.system) + tools + history + notice_tokens(request.notice)
    return Usage(tokens, output_tokens=min(message_tokens(message), request.max_output_tokens))
