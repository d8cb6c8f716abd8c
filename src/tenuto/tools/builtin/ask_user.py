"""`ask_user`: a question for the person, where a front end has one to ask."""

import inspect
import math
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Any

from tenuto.core.errors import ToolError
from tenuto.core.tool import (
    NO_ANSWER,
    Arguments,
    Effects,
    Question,
    Tool,
    ToolContext,
    ToolOutput,
    Wait,
    is_wait,
    runtime_of,
)
from tenuto.permissions.policy import Policy
from tenuto.tools.builtin.declare import Param, builtin

Asker = Callable[[str], Awaitable[str | Wait | None] | Wait]


def ask_user(policy: Policy, ask: Asker) -> Tool:
    async def run(ctx: ToolContext[Any], arguments: Arguments) -> ToolOutput:
        if not arguments["question"].strip():
            raise ToolError("The question is empty.")
        with runtime_of(ctx).waiting_for_person(), suppress(Wait):
            reply: Any = ask(arguments["question"])
            answer = await reply if inspect.isawaitable(reply) else reply
            if not is_wait(answer):
                return ToolOutput((answer or "").strip() or NO_ANSWER)
        raise Question(arguments["question"])

    return builtin(
        "ask_user",
        "Ask the user a question, only when you can't go on without the answer.",
        {"question": Param("string")},
        run,
        effects=lambda _: Effects(read_only=True, paths=()),
        permit=lambda _: policy.judge("ask_user"),
        timeout=math.inf,
    )
