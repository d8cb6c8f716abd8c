"""What the agents of one run have claimed of its caps, beyond what is already spent."""

import asyncio
import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple, Protocol

from tenuto.core.guard import Decision
from tenuto.core.state import State
from tenuto.core.usage import Prices
from tenuto.guards.spend import Cap, caps

CapKey = tuple[str, str]
Amounts = dict[CapKey, float]
RUN_COST: CapKey = ("", "cost_capped")
"""The whole run's cost cap, which is the one that shared funds bind."""


class Funds(Protocol):
    """A cost cap that the run shares with others."""

    limit: float
    name: str
    """How a message names it."""
    allowance: float
    """What this run may spend in all, as things stand."""

    async def ask(self, spent: float, total: float, likely: float = 0.0) -> None:
        """Move the allowance to `total`, or as near as the cap lets it. A rise may wait for other runs.

        `likely` is what to charge if the run crashes now: the input of its requests in flight.
        """


class Hold(NamedTuple):
    """A request in flight, or about to be."""

    worst: Amounts
    input_cost: float = 0.0
    is_closing: bool = False


class Reserve(NamedTuple):
    """What is kept back for an agent's closing answer."""

    wanted: float
    least: float


class Reservations:
    def __init__(self, root: State, funds: Funds | None = None) -> None:
        self.root, self.funds = root, funds
        self.reserves: dict[str, dict[CapKey, Reserve]] = {}
        """By agent, then by cap."""
        self._holds: dict[str, Hold] = {}
        """By agent. The hold of a closing answer stands in for that agent's reserve."""
        self._asking: dict[str, Hold] = {}
        """By agent: what it is waiting to get from the funds."""
        self._released = asyncio.Event()

    def caps(self, agent: str, prices: Prices | None) -> list[Cap]:
        """The run's caps, and those of each sub-agent on the way down to this one."""
        # A shared cap starts afresh with each period, so only the allowance binds a run's total.
        found = caps(
            self.root, prices, (self.root.cost_usd or 0.0) + self.funds.limit if self.funds else None
        )
        state: State | None = self.root
        for key in agent.split("/") if agent else ():
            if state := state and state.children.get(key):
                found += caps(state, prices)
        return found

    def left(self, agent: str, cap: Cap) -> float:
        """What an agent may use, its own reserve included."""
        return self._limit(cap) - self.taken(agent, cap)

    def taken(self, agent: str, cap: Cap) -> float:
        """What is spent, or claimed by other agents."""
        others = sum(reserve.wanted for other, reserve in self._reserves(cap).items() if other != agent)
        return cap.spent + self._held(cap) + others

    def reserve(self, agent: str, cap: Cap) -> float:
        return self._reserves(cap).get(agent, Reserve(0.0, 0.0)).wanted

    def sharing(self, agent: str, cap: Cap) -> int:
        """How many agents are at work under this cap, this one included."""
        return len({other for other, reserves in self.reserves.items() if cap.key in reserves} | {agent})

    def closing_share(self, agent: str, cap: Cap) -> float:
        """Reserves may add up to more than is left, so each agent gets its least and a share of the rest."""
        reserves = self._reserves(cap)
        if not (own := reserves.get(agent)):
            return self.left(agent, cap)
        wanted, least = map(sum, zip(*reserves.values(), strict=True))
        free = self._limit(cap) - cap.spent - self._held(cap)
        return own.least + (free - least) * own.wanted / wanted if free > least else free * own.least / least

    def last_resort(self, agent: str, cap: Cap) -> float:
        """All that is left beside the least that the other agents need for their closing answers."""
        others = sum(reserve.least for other, reserve in self._reserves(cap).items() if other != agent)
        return self._limit(cap) - cap.spent - self._held(cap) - others

    def stop(self, cap: Cap) -> Decision:
        if self.funds and (self._limit(cap) < cap.limit or not self.is_own(cap)):
            return cap.stop(self.funds.name)
        return cap.stop()

    def is_own(self, cap: Cap) -> bool:
        """It comes from the run's budget, and not only from funds that runs share."""
        return cap.key != RUN_COST or self.root.budget.cost_usd is not None

    async def ask_funds(self, agent: str, need: Hold) -> None:
        """Under a cap that runs share, get what this agent needs on top of what the others have claimed."""
        self._asking[agent] = need
        try:
            await self.update_funds()
        finally:
            self._asking.pop(agent, None)

    async def update_funds(self) -> None:
        """Tell the shared cap what is spent and claimed. After a request, that frees what it didn't use."""
        if not self.funds:
            return
        spent, holds = self.root.cost_usd or 0.0, [*self._holds.values(), *self._asking.values()]
        total = spent + sum(hold.worst.get(RUN_COST, 0.0) for hold in holds)
        total += sum(r[RUN_COST].wanted for r in self.reserves.values() if RUN_COST in r)
        most = max(self.root.budget.cost_usd or math.inf, spent)
        await self.funds.ask(spent, min(total, most), sum(hold.input_cost for hold in holds))

    @contextmanager
    def holding(self, agent: str, hold: Hold) -> Iterator[None]:
        self._holds[agent] = hold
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

    def _limit(self, cap: Cap) -> float:
        return min(cap.limit, self.funds.allowance) if self.funds and cap.key == RUN_COST else cap.limit

    def _held(self, cap: Cap) -> float:
        return sum(hold.worst.get(cap.key, 0.0) for hold in self._holds.values())

    def _reserves(self, cap: Cap) -> dict[str, Reserve]:
        idle = (
            agent for agent in self.reserves if not (agent in self._holds and self._holds[agent].is_closing)
        )
        return {agent: self.reserves[agent][cap.key] for agent in idle if cap.key in self.reserves[agent]}
