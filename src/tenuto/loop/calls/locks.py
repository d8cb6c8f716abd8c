"""Which calls may run together. It follows from the effects that each declares."""

import asyncio
from dataclasses import dataclass, field

from tenuto.core.tool import Effects


def conflict(a: Effects, b: Effects) -> bool:
    if (a.read_only and b.read_only) or (a.independent and b.independent and not (a.paths and b.paths)):
        return False
    if Effects() in (a, b):
        return True
    if a.paths is not None and b.paths is not None:
        return any(x.is_relative_to(y) or y.is_relative_to(x) for x in a.paths for y in b.paths)
    return not any(effects.read_only and effects.independent for effects in (a, b))


@dataclass(slots=True, eq=False)
class Pass:
    """The right of one call to run."""

    effects: Effects
    overdue: bool = False
    """The call was given up, but its function can't be stopped."""
    returned: asyncio.Event = field(default_factory=asyncio.Event)


class Traffic:
    """The calls that are really running, in any batch of any agent of a run."""

    def __init__(self) -> None:
        self._passes: list[Pass] = []

    async def enter(self, effects: Effects, patience: float) -> Pass | None:
        """Wait until nothing conflicts. `None` if an overdue call is still in the way after `patience`."""
        while blocker := next((p for p in self._passes if conflict(effects, p.effects)), None):
            was_overdue = blocker.overdue
            try:
                async with asyncio.timeout(patience):
                    await blocker.returned.wait()
            except TimeoutError:
                if was_overdue:
                    return None
        self._passes.append(Pass(effects))
        return self._passes[-1]

    def leave(self, taken: Pass) -> None:
        self._passes.remove(taken)
        taken.returned.set()
