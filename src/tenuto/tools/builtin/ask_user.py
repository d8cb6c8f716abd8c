"""`ask_user`: a question for the person, where a front end has one to ask."""

import math
from collections.abc import Awaitable, Callable
from typing import Any

from tenuto.core.errors import ToolError
from tenuto.core.tool import Arguments, Effects, Tool, ToolContext, ToolOutput, runtime_of
from tenuto.permissions.policy import Policy
from tenuto.tools.builtin.declare import Param, builtin

Asker = Callable[[str], Awaitable[str | None]]


def ask_user(policy: Policy, ask: Asker) -> Tool:
    async def run(ctx: ToolContext[Any], arguments: Arguments) -> ToolOutput:
        if not arguments["question"].strip():
            raise ToolError("The question is empty.")
        with runtime_of(ctx).waiting_for_person():
            answer = await ask(arguments["question"])
        return ToolOutput((answer or "").strip() or "The user gave no answer. Use your own judgement.")

    return builtin(
        "ask_user",
        "Ask the user a question, only when you can't go on without the answer.",
        {"question": Param("string")},
        run,
        effects=lambda _: Effects(read_only=True, paths=()),
        permit=lambda _: policy.judge("ask_user"),
        timeout=math.inf,
    )
