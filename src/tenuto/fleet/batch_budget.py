"""One cost cap over a batch: an account like a SpendLimit's, and a rule for when a new run may begin."""

import asyncio
import math
import random

from tenuto.context.tokens import text_tokens
from tenuto.core.model import ModelInfo
from tenuto.core.usage import Usage
from tenuto.fleet.submissions import ACCOUNT, LOCKED
from tenuto.guards.spend import STEP_OUTPUT, Cap, Size
from tenuto.journal.postgres.writer import PostgresWriter
from tenuto.journal.spending import Account
from tenuto.loop.options import AgentOptions
from tenuto.util.errors import SettingsError

SECONDS_TO_WAIT = 3.0
"""A run that waits longer for room frees its slot on the worker."""

# A new run waits unless there is room for its first step, and for two such steps of each run under way.
# So a tight cap finishes some runs, where it would otherwise begin many and finish none.
_ADMIT = f"""
    WITH old AS ({LOCKED}), new AS (
        SELECT old.*, id AS account, cap - spent AS free FROM old JOIN tenuto.accounts ON {ACCOUNT}
        WHERE admitted OR running = 0 OR cap - spent >= %(step)s * (2 * running + 1)
    ), running AS (
        UPDATE tenuto.batches AS b SET running = b.running + 1 FROM new WHERE b.id = batch AND NOT admitted
    ), charged AS (
        UPDATE tenuto.accounts SET spent = spent + greatest(%(cost)s - counted, 0)
        FROM new WHERE id = account AND NOT admitted
    )
    UPDATE tenuto.submissions AS s SET admitted = true FROM new WHERE s.conversation = new.conversation
    RETURNING free
"""


def batch_account(batch: int, cap: float) -> Account:
    return Account(str(batch), math.inf, cap, f"its batch's cost cap of ${cap:g}")


async def admit(writer: PostgresWriter, cost: float, step: float) -> float | None:
    """What is left of the cap, or `None` if the batch's other runs may need it. The run has spent `cost`."""
    give_up = asyncio.get_running_loop().time() + SECONDS_TO_WAIT
    while not (rows := await writer.run(_ADMIT, cost=cost, step=step)):
        if asyncio.get_running_loop().time() > give_up:
            return None
        await asyncio.sleep(random.uniform(0.05, 0.3))
    return float(rows[0][0])


async def described_models(options: AgentOptions) -> dict[str, ModelInfo]:
    """A cap can only hold if all that a run may use has a price."""
    infos = {model.name: await model.describe(lambda _: None) for model in options.models}
    for name, info in infos.items():
        if info.prices is None:
            advice = "Set its prices in the workers' config."
            raise SettingsError(f"{name} has no known price, so the cost cap can't count it. {advice}")
    return infos


def first_step(options: AgentOptions, info: ModelInfo, prompt: str, cap: float) -> tuple[float, float]:
    """About the least, and the most, that a first step and a closing answer need, for a run with this cap."""
    assert info.prices
    tokens = text_tokens(f"{options.instructions}{[tool.definition for tool in options.tools]}{prompt}")
    longest = min(info.max_output_tokens, info.context_window // 4)
    closing = Cap("cost_capped", cap, 0.0, info.prices).closing_output(Size(tokens, 0, tokens, longest, 0, 0))
    least, most = (
        info.prices.cost(Usage(3 * tokens, output_tokens=output))
        for output in (STEP_OUTPUT + closing, longest)
    )
    return least, most
