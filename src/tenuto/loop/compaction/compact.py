"""Shortening the history, in the cheapest way that is enough: mask, summarise, trim."""

from functools import partial

from msgspec.structs import replace

from tenuto.context import summary
from tenuto.context.boundaries import fixed_tokens
from tenuto.context.tokens import notice_tokens
from tenuto.context.trim import trim
from tenuto.core.errors import ModelError
from tenuto.core.events import ContextRewritten, WarningRaised
from tenuto.loop.budget.sizing import Plan, RequestSizer
from tenuto.loop.compaction.window import require_fit
from tenuto.loop.route import ModelRoute
from tenuto.loop.runtime import AgentRuntime
from tenuto.loop.step.deltas import DeltaPublisher
from tenuto.loop.step.text_request import ask_for_text
from tenuto.util.secrets import without_password
from tenuto.util.text import as_notice

SUMMARY_BACKOFF = 5
"""Iterations until a failed summary is tried again. It doubles with each failure."""
ENOUGH_MASKED = 0.65
"""No summary is needed if a mask leaves at most this share of the input limit in use."""
TRUNCATING = (
    "The server's count stays near {:,} tokens while the history grows, so it may be dropping the rest. "
    "Raise its window, or name the real one with context_window (--context-window)."
)


async def compact_if_needed(agent: AgentRuntime, notice: str | None, too_long: int) -> None:
    """`too_long` is the size of a request that the provider just refused, or 0."""
    settings, meter, room = agent.options.compaction, agent.meter, agent.route.input_limit
    if 0 < too_long <= room * settings.trim_at:
        # The thresholds below would leave the history as it is, and it would be refused again.
        _trim_to(agent, too_long * 3 // 4)
    if meter.stuck_at and not agent.compaction.warned_of_truncation:
        agent.compaction.warned_of_truncation = True
        agent.record(WarningRaised(TRUNCATING.format(meter.stuck_at)))
    summarise_above = room * min(settings.summarise_at or 1.0, settings.trim_at)
    if settings.mask and not agent.info.binds_reasoning:
        tokens = meter.tokens(notice)
        needed = tokens - int(room * ENOUGH_MASKED) if tokens > summarise_above else 0
        if mask := agent.compaction.masker.due(needed):
            _rewrite(agent, mask)
    if meter.tokens(notice) <= summarise_above:
        return
    extra = meter.scaled(notice_tokens(notice) + notice_tokens(as_notice(summary.CONTINUE)))
    require_fit(agent.route, fixed_tokens(agent.state, meter) + meter.scaled(notice_tokens(notice)))
    failed = False
    if settings.summarise_at and agent.state.iterations >= agent.compaction.next_summary:
        failed = await summarise(agent, room) is False
    if failed or meter.tokens(notice) > room * settings.trim_at:
        _trim_to(agent, int(room * settings.trim_at) - extra)


async def summarise(agent: AgentRuntime, room: int) -> bool | None:
    """Whether a summary freed room. `None` if there was too little to summarise, and none was asked for."""
    state, meter, progress = agent.state, agent.meter, agent.compaction
    # A stop may have left the last reply's calls open. That reply stays, and no request may hold it.
    if (
        cut := summary.summary_cut(state, meter, room, agent.info.binds_reasoning and not state.batch)
    ) is None:
        return None
    progress.next_summary = state.iterations + 1
    try:
        route = await agent.route_to(agent.options.summary_model or agent.route.model)
        output = min(route.output, max(int(agent.route.input_limit * summary.OUTPUT_SHARE), 64))
        notice = as_notice(summary.INSTRUCTION.format(words=min(output // 3, 1_000)))
        planner = partial(_plan, agent.sizer, route, notice, output, cut)
        text = await ask_for_text(agent, route, planner, DeltaPublisher(None))
        event = summary.rewrite(state, meter, room, cut, text)
        if not text.strip() or event.tokens_before - event.tokens_after < room * summary.LEAST_GAIN:
            raise ModelError("It would have freed no room.")
    except ModelError as error:
        progress.next_summary = state.iterations + SUMMARY_BACKOFF * 2**progress.summary_failures
        progress.summary_failures = min(progress.summary_failures + 1, 6)
        agent.record(WarningRaised(f"The summary failed. {without_password(str(error))}"))
        return False
    progress.summary_failures = 0
    _rewrite(agent, event)
    return True


async def _plan(
    sizer: RequestSizer, route: ModelRoute, notice: str, output: int, cut: int, least_output: int
) -> Plan | None:
    """Send the whole history, which is cached. If it doesn't fit, send only the steps to summarise."""
    output = max(output, least_output)
    end = cut if sizer.state.batch else len(sizer.state.messages)
    whole = await sizer.fit_text("summary", route, notice, output, end)
    if whole and not whole.left_out and whole.output == output:
        return whole
    return await sizer.fit_text("summary", route, notice, output, cut)


def _trim_to(agent: AgentRuntime, limit: int) -> None:
    event = trim(agent.state, agent.meter, max(limit, fixed_tokens(agent.state, agent.meter)))
    if event.tokens_after < event.tokens_before:
        _rewrite(agent, event)


def _rewrite(agent: AgentRuntime, event: ContextRewritten) -> None:
    agent.record(replace(event, drop_reasoning=agent.info.binds_reasoning))
