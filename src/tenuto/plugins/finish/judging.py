"""What surrounds a check or a review, so that its verdict is about the files as they should be."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass

from tenuto.core.plugin import Wiring
from tenuto.core.tool import Runtime
from tenuto.plugins.checkpoints import checkpoints_of
from tenuto.plugins.finish.protect import protection_of

_FIX = "Fix the cause, then answer again."
_GIVE_UP = " If the task can't be done honestly, call give_up and say why."


@dataclass(slots=True)
class Judging:
    problem: str | None = None
    """Why no pass can count."""


@asynccontextmanager
async def judging(runtime: Runtime, wiring: Wiring) -> AsyncIterator[Judging]:
    protection, found = protection_of(runtime), Judging()
    if (checkpoints := checkpoints_of(runtime, wiring.workspace)) and not runtime.state.path:
        await checkpoints.settle()
    if not protection:
        yield found
        return
    found.problem = await protection.put_back()
    watch = await protection.watch()
    yield found
    found.problem = await protection.changed_since(watch) or found.problem


def advice(wiring: Wiring) -> str:
    return _FIX + _GIVE_UP * any(tool.name == "give_up" and tool.ends_run for tool in wiring.tools)
