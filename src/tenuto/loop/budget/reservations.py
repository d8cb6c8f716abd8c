"""What the agents of one run have claimed of its caps, beyond what is already spent."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

from tenuto.core.state import State
from tenuto.core.usage import Prices
from tenuto.guards.spend import Cap, caps

Amounts = dict[str, float]
"""By cap."""


class Funds(Protocol):
    """A cost cap that the run shares with others."""

    allowance: float
    """What this run may spend in all, as things stand. It never falls."""

    async def ask(self, total: float) -> None:
        """Raise the allowance to this total, or as near as the cap lets it."""


class Reservations:
    def __init__(self, root: State, funds: Funds | None = None) -> None:
        self.root, self.funds = root, funds
        self.reserves: dict[str, Amounts] = {}
        """By agent: kept for its closing answer."""
        self._holds: dict[str, Amounts] = {}
        """By agent: the worst case of its request in flight."""
        self._released = asyncio.Event()

    def caps(self, prices: Prices | None) -> list[Cap]:
        return caps(self.root, prices)

    def left(self, agent: str, cap: Cap) -> float:
        """What an agent may use, its own reserve included."""
        shared = self.funds.allowance if self.funds and cap.reason == "cost_capped" else cap.limit
        return min(cap.limit, shared) - self.taken(agent, cap)

    def taken(self, agent: str, cap: Cap) -> float:
        """What is spent, or claimed by other agents."""
        claims = [*self._holds.values(), *(r for other, r in self.reserves.items() if other != agent)]
        return cap.spent + sum(claim.get(cap.reason, 0.0) for claim in claims)

    def reserve(self, agent: str, cap: Cap) -> float:
        return self.reserves.get(agent, {}).get(cap.reason, 0.0)

    def free_subagent_reserves(self, agent: str) -> bool:
        """Free the reserves of an agent's sub-agents, whom its stop would end. False if none had one."""
        prefix = f"{agent}/" if agent else ""
        below = [other for other in self.reserves if other != agent and other.startswith(prefix)]
        for other in below:
            del self.reserves[other]
        return bool(below)

    @contextmanager
    def holding(self, agent: str, prices: Prices | None, tokens: int, output: int) -> Iterator[None]:
        hold = self._holds[agent] = {cap.reason: cap.worst(tokens, output) for cap in self.caps(prices)}
        try:
            yield
        finally:
            if self._holds.get(agent) is hold:
                del self._holds[agent]
            self._released.set()
            self._released.clear()

    async def wait_for_release(self) -> bool:
        """Requests seldom cost their worst case, so one in flight may yet leave room. False if none is."""
        return bool(self._holds) and await self._released.wait()
