"""One cost cap over a batch.

Each run holds part of the cap in PostgreSQL, and the loop starts no request whose worst case is more than
that. The holds never add up to more than the cap, and what a run didn't spend comes back at its end.
"""

import asyncio
import random
from collections.abc import Iterable
from typing import Any

from tenuto.context.tokens import text_tokens
from tenuto.core.events import RequestStarted
from tenuto.core.model import ModelInfo
from tenuto.core.usage import Usage
from tenuto.fleet.submissions import LOCKED
from tenuto.guards.spend import STEP_OUTPUT
from tenuto.journal.postgres.writer import PostgresWriter
from tenuto.loop.options import AgentOptions
from tenuto.util.errors import SettingsError

HEADROOM = 1.25
"""A run asks for this much more than it needs, so that most steps need not ask."""
SECONDS_TO_WAIT = 3.0
"""A run that waits longer for room frees its slot on the worker."""

# A new run waits unless there is room for it, and for each of the others to grow by as much.
_HOLD = f"""
    WITH old AS ({LOCKED}), new AS (
        SELECT *, coalesce(held, 0) + greatest(least(%(total)s - coalesce(held, 0), free), 0) AS granted
        FROM old WHERE held IS NOT NULL OR running = 0 OR free >= %(total)s * (running + 1)
    ), counted AS (
        UPDATE tenuto.batches AS b
        SET taken = b.taken + granted - coalesce(held, 0), running = b.running + (held IS NULL)::int
        FROM new WHERE b.id = new.batch
    )
    UPDATE tenuto.submissions AS s SET held = granted FROM new WHERE s.conversation = new.conversation
    RETURNING s.held
"""


class BatchFunds:
    def __init__(self, writer: PostgresWriter, unrecorded: float) -> None:
        self._writer, self._unrecorded = writer, unrecorded
        self.allowance, self.limit, self.name = 0.0, float("inf"), "its batch's cost cap"

    async def enter(self, total: float) -> bool:
        """Take a first hold. False if the batch's other runs leave no room for now."""
        give_up = asyncio.get_running_loop().time() + SECONDS_TO_WAIT
        while not await self._hold(total):
            if asyncio.get_running_loop().time() > give_up:
                return False
            await asyncio.sleep(random.uniform(0.05, 0.3))
        return True

    async def ask(self, *amounts: Any, **named: Any) -> None:
        total = max(amounts)
        if total > self.allowance:
            await self._hold(total * HEADROOM)

    async def _hold(self, total: float) -> bool:
        rows = await self._writer.run(_HOLD, total=total + self._unrecorded)
        for (held,) in rows:
            self.allowance = max(self.allowance, held - self._unrecorded)
        return bool(rows)


async def described_models(options: AgentOptions) -> dict[str, ModelInfo]:
    """A cap can only hold if all that a run may use has a price."""
    models = (options.model, options.fallback_model, options.subagent_model, options.summary_model)
    infos = {model.name: await model.describe(lambda _: None) for model in models if model}
    for name, info in infos.items():
        if info.prices is None:
            advice = "Set its prices in the workers' config."
            raise SettingsError(f"{name} has no known price, so the cost cap can't count it. {advice}")
    return infos


def first_step(options: AgentOptions, info: ModelInfo, prompt: str) -> tuple[float, float]:
    """About the least, and the most, that a run's first step and closing answer can need."""
    assert info.prices
    tokens = text_tokens(f"{options.instructions}{[tool.definition for tool in options.tools]}{prompt}")
    least, most = (
        info.prices.cost(Usage(times * tokens, output_tokens=output))
        for times, output in ((1, STEP_OUTPUT), (3, min(info.max_output_tokens, info.context_window // 4)))
    )
    return least, most


def unrecorded_spend(cut: Iterable[RequestStarted], infos: dict[str, ModelInfo]) -> float:
    """The most that was billed for replies which a crash kept from the journal. Their input is in it."""
    return sum(
        prices.at(request.estimated_tokens).output * request.max_output_tokens / 1e6
        for request in cut
        if request.model in infos and (prices := infos[request.model].prices)
    )
