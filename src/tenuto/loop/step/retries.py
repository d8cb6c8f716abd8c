"""What to do after a failed attempt: change the request, wait, or give up."""

from collections import Counter

from tenuto.context.boundaries import fixed_tokens
from tenuto.core.errors import ModelError
from tenuto.core.events import RetryScheduled
from tenuto.loop.budget.sizing import Plan
from tenuto.loop.compaction.window import learn_window
from tenuto.loop.route import ModelRoute
from tenuto.loop.runtime import AgentRuntime
from tenuto.loop.step.backoff import Backoff
from tenuto.loop.step.reasoning import reasoning_dropped
from tenuto.loop.step.request import EmptyReply
from tenuto.util.secrets import without_password

AT_ONCE = {"empty": 2, "overflow": 6, "reasoning": 1}
"""How often each fault that needs no wait is retried."""


class Retries:
    """The retries of one request to one model."""

    def __init__(self, agent: AgentRuntime, route: ModelRoute) -> None:
        self._agent, self.backoff = agent, Backoff(route, agent)
        self._counts: Counter[str] = Counter()
        self.too_long = 0
        """The size of the last request, if it overflowed and no named window explains why."""

    async def prepare(self, plan: Plan, error: ModelError, has_fallback: bool = False) -> bool:
        """Get ready for another attempt. False if it is time to give up on this model."""
        agent, kind = self._agent, "empty" if isinstance(error, EmptyReply) else error.kind
        self.too_long = 0
        if kind == "passing":
            return self.backoff.failed(error, has_fallback)
        self._counts[kind] += 1
        if (times := self._counts[kind]) > AT_ONCE.get(kind, 0):
            return False
        agent.record(RetryScheduled(0.0, times, without_password(str(error))))
        if kind == "overflow" and not learn_window(
            plan, error, fixed_tokens(agent.state, agent.meter), times
        ):
            self.too_long = plan.tokens
        elif kind == "reasoning":
            # The refusal may have taught the adapter that this model binds its reasoning.
            plan.route.info = await plan.route.model.describe(lambda _: None)
            agent.record(reasoning_dropped(agent.meter))
        return True
