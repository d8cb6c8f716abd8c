"""What Tenuto's own front ends need from an Agent, beyond its public interface.

These names are internal. This is the only module that may use the private attributes of Agent and Run.
"""

import time
from collections.abc import Iterable
from dataclasses import replace

from tenuto.agent import Agent
from tenuto.core.budget import Budget
from tenuto.core.journal import Journal
from tenuto.core.plugin import Plugin
from tenuto.core.result import Result, StopReason
from tenuto.loop.budget.reservations import Funds
from tenuto.loop.lifecycle.result import Ending
from tenuto.loop.options import AgentOptions
from tenuto.run import Run


def with_plugins(agent: Agent, plugins: Iterable[Plugin]) -> Agent:
    """Add plugins to an agent that has just been made, and return it."""
    agent._assembly = agent._assembly.adding(plugins)
    return agent


def options_of(agent: Agent) -> AgentOptions:
    return agent._options


def start(
    agent: Agent,
    prompt: str | None,
    *,
    conversation: str | None,
    budget: Budget | None,
    started_at: float,
    journal: Journal | None = None,
    funds: Funds | None = None,
) -> Run:
    """As `Agent.start`, but the run's time limits count from `started_at`, a `time.monotonic()` value."""
    request = agent._request(prompt, None, conversation, budget, journal=journal)
    return Run(agent._options, replace(request, elapsed=time.monotonic() - started_at, funds=funds))


def snapshot(run: Run, reason: StopReason, error: str | None) -> Result:
    """The result of ending the run now. A watchdog thread calls this when the event loop is blocked."""
    return run._supervisor.snapshot(Ending(reason, error))
