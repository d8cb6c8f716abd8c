"""A scripted model and a virtual clock, for testing agents with no provider and no waiting."""

import asyncio
import inspect
import selectors
from collections.abc import Callable, Coroutine, Iterable
from typing import Any, TypeVar

from tenuto.context.tokens import REQUEST_TOKENS, message_tokens, notice_tokens, text_tokens
from tenuto.core.errors import ModelError
from tenuto.core.messages import AssistantMessage, ToolCall
from tenuto.core.model import Finish, ModelInfo, OnDelta, Reply, Request
from tenuto.core.usage import Prices, Usage
from tenuto.util.tasks import run_to_end

__all__ = ["ScriptedModel", "VirtualClock", "call", "reply"]

T = TypeVar("T")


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
        if not isinstance(turn, Reply):
            calls = [turn] if isinstance(turn, ToolCall) else turn
            turn = reply(turn) if isinstance(turn, str) else reply("", *calls)
        usage = turn.usage or _usage(request, turn)
        return Reply(turn.message, usage, turn.finish, turn.cost_usd, turn.cleared_tokens)

    async def stream(self, request: Request, on_delta: OnDelta) -> Reply:
        answer = await self.complete(request)
        on_delta("reasoning", answer.message.reasoning)
        text = answer.message.content
        for start in range(0, len(text), 16):
            on_delta("text", text[start : start + 16])
        return answer

    async def aclose(self) -> None:
        """There is nothing to close."""


def _usage(request: Request, turn: Reply) -> Usage:
    """Counted as the runtime guesses it, each message once."""
    seen, history = request.memo.get(ScriptedModel, (0, 0))
    history += sum(map(message_tokens, request.messages[seen:]))
    request.memo[ScriptedModel] = (len(request.messages), history)
    tools = sum(text_tokens(f"{t.name}{t.description}{t.parameters}") for t in request.tools)
    tokens = REQUEST_TOKENS + text_tokens(request.system) + tools + history + notice_tokens(request.notice)
    return Usage(tokens, output_tokens=min(message_tokens(turn.message), request.max_output_tokens))


class VirtualClock:
    """Runs a coroutine on an event loop whose time jumps to the next timer whenever nothing else can run.

    Time stands still while a thread works for the loop. It doesn't wait for sockets or processes.
    """

    def __init__(self) -> None:
        self.now = 0.0
        """Seconds since the clock was made."""

    def run(self, work: Coroutine[Any, Any, T]) -> T:
        return run_to_end(work, _VirtualLoop(self))

    def advance(self, seconds: float) -> None:
        """Let time pass at once, as it does in a blocking call."""
        self.now += seconds


class _VirtualLoop(asyncio.SelectorEventLoop):
    def __init__(self, clock: VirtualClock) -> None:
        self._clock, self._threads = clock, 0
        loop = self

        class Selector(selectors.DefaultSelector):
            def select(self, timeout: float | None = None) -> Any:
                if timeout is None or timeout <= 0:
                    return super().select(timeout)
                if loop._threads:
                    return super().select(0.01)
                if not (ready := super().select(0)):
                    clock.now += timeout
                return ready

        super().__init__(Selector())
        self._clock_resolution = 1e-7

    def time(self) -> float:
        return self._clock.now

    def wall_time(self) -> float:
        return 1_800_000_000 + self._clock.now

    def run_in_executor(self, executor: Any, func: Callable[..., T], *args: Any) -> asyncio.Future[T]:  # type: ignore[override]
        def on_end(_: object) -> None:
            self._threads -= 1

        future = super().run_in_executor(executor, func, *args)
        self._threads += 1
        future.add_done_callback(on_end)
        return future
