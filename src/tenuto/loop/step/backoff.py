"""How long to wait after a passing fault, and when to give up."""

import asyncio
import random
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from tenuto.core.errors import ModelError
from tenuto.core.events import RetryScheduled
from tenuto.core.tool import Runtime
from tenuto.loop.route import ModelRoute
from tenuto.loop.step.timeouts import Silence
from tenuto.util.secrets import without_password
from tenuto.util.text import one_line

FIRST_WAIT = 0.4
LONGEST_WAIT = 60.0
RETRIES_UNPROVEN = 4
WAIT_UNPROVEN = 120.0
"""Until a model has answered once, the settings are likely wrong: few retries, and no longer wait."""
OUTAGE = 3_600.0
FALLBACK_AFTER = 60.0
SHARED_WAIT = 5.0
"""The most of one run's backoff that others on the endpoint keep too. They obey Retry-After in full."""


@dataclass(slots=True)
class _Health:
    proven: bool = False
    not_before: float = 0.0
    error: str = ""


_HEALTH: WeakKeyDictionary[asyncio.AbstractEventLoop, dict[tuple[str, str], _Health]] = WeakKeyDictionary()


class Backoff:
    """The retries of one request."""

    def __init__(self, route: ModelRoute, agent: Runtime) -> None:
        self._agent, self._loop = agent, asyncio.get_running_loop()
        # A model that names no endpoint shares nothing.
        shared = _HEALTH.setdefault(self._loop, {}) if route.info.endpoint else agent.locals
        self._health: _Health = shared.setdefault((route.info.endpoint, route.model.name), _Health())
        self._since = self._wait = 0.0
        self.faults = 0
        self.timeout_factor = 1
        """Multiplies the silence timers. It doubles with each silence, in case the model is only slow."""

    async def wait_turn(self) -> None:
        shared = self._health.not_before - self._loop.time()
        seconds, self._wait = self._wait, 0.0
        if shared > seconds + 1e-6:
            seconds = shared + random.uniform(0, min(shared / 4, 1))
        if seconds > 0:
            self._agent.record(RetryScheduled(round(seconds, 3), self.faults, self._health.error))
            await asyncio.sleep(seconds)

    def succeeded(self) -> None:
        self._health.proven = True

    def failed(self, error: ModelError, has_fallback: bool = False) -> bool:
        """Plan the next attempt. False if it is time to give up on this model."""
        now, health = self._loop.time(), self._health
        self._since = self._since if self.faults else now
        self.faults += 1
        self.timeout_factor = min(self.timeout_factor * (2 if isinstance(error, Silence) else 1), 8)
        backoff = min(FIRST_WAIT * 2 ** min(self.faults - 1, 10), LONGEST_WAIT) * random.uniform(0.5, 1)
        asked = error.retry_after or 0.0
        wait = max(backoff, asked)
        if health.proven or self._agent.state.iterations:
            if now + wait - self._since > (FALLBACK_AFTER if has_fallback else OUTAGE):
                return False
        elif self.faults > RETRIES_UNPROVEN or self.timeout_factor > 2 or wait > WAIT_UNPROVEN:
            return False
        self._wait = wait
        health.not_before = max(health.not_before, now + max(asked, min(backoff, SHARED_WAIT)))
        health.error = one_line(without_password(str(error)), 500)
        return True
