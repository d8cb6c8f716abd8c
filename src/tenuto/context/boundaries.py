"""Where a history may be cut, and what outlives the cut. A call never parts from its result."""

from collections.abc import Sequence

from tenuto.context.tokens import Gauge, is_lasting, message_tokens
from tenuto.core.events import ContextRewritten
from tenuto.core.history import rewritten
from tenuto.core.messages import AssistantMessage, Message, ToolResult, UserMessage
from tenuto.core.state import State

THIS_RUNS_WORDS = 0.7
EARLIER_WORDS = 0.25
"""The shares of the room that the user's messages may fill. The task itself always stays."""


def tail_start(messages: Sequence[Message], gauge: Gauge, tokens: int, end: int) -> int:
    """The earliest cut that leaves at most `tokens` before `end`."""
    cut = end
    for index in range(end - 1, -1, -1):
        if gauge.span(index, end) > tokens:
            break
        if not isinstance(messages[index], ToolResult):
            cut = index
    return cut


def newest_step(messages: Sequence[Message]) -> int:
    replies = (i for i in reversed(range(len(messages))) if isinstance(messages[i], AssistantMessage))
    return next(replies, len(messages) - 1)


def task_index(state: State) -> int:
    task = state.started.prompt if state.started else None
    return next((index for index, message in enumerate(state.messages) if message is task), 0)


def users_words(state: State, gauge: Gauge, room: int) -> list[int]:
    """The user's messages that stay word for word: the task, then the newest that fit."""
    task = task_index(state)
    room -= gauge.fixed() + gauge.span(task, task + 1)
    kept, used = [task], 0
    for index in reversed(range(len(state.messages))):
        if index != task and isinstance(state.messages[index], UserMessage):
            size = gauge.span(index, index + 1)
            if used + size <= room * (THIS_RUNS_WORDS if index > task else EARLIER_WORDS):
                kept.append(index)
                used += size
    return sorted(kept)


def size_after(state: State, gauge: Gauge, event: ContextRewritten) -> int:
    return gauge.fixed() + gauge.scaled(sum(map(message_tokens, rewritten(state.messages, event))))


def shortened(state: State, left_out: int, end: int) -> list[Message]:
    """The history for one request that can't hold it all. The stored history stays as it is."""
    lasting = [message for message in state.messages[:left_out] if is_lasting(message, state.summary)]
    return lasting + state.messages[left_out:end]
