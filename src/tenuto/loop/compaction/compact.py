"""Making room in the context, cheapest first: mask, summarise, trim."""

from msgspec.structs import replace

from tenuto.context import summary
from tenuto.context.tokens import notice_tokens
from tenuto.context.trim import trim
from tenuto.core.errors import ModelError
from tenuto.core.events import ContextRewritten, WarningRaised
from tenuto.loop.budget.sizing import Plan, plan_text
from tenuto.loop.compaction.window import fixed_tokens, learn_window, require_fit, warn_of_truncation
from tenuto.loop.route import Route
from tenuto.loop.runtime import ActiveRun
from tenuto.loop.step.deltas import Echo
from tenuto.loop.step.text_request import ask_for_text
from tenuto.util.secrets import without_password
from tenuto.util.text import as_notice

SUMMARY_BACKOFF = 5
"""Iterations until a failed summary is tried again. It doubles with each failure."""
COMFORTABLE = 0.65
"""A mask stands in for a summary if it leaves the room no fuller than this."""


async def make_room(run: ActiveRun, notice: str | None) -> None:
    settings, gauge, room = run.options.compaction, run.gauge, run.route.room
    warn_of_truncation(run)
    summarise_above = room * min(settings.summarise_at or 1.0, settings.trim_at)
    if settings.mask and not run.info.binds_reasoning:
        tokens = gauge.tokens(notice)
        if mask := run.masker.due(tokens - int(room * COMFORTABLE) if tokens > summarise_above else 0):
            _rewrite(run, mask)
    if gauge.tokens(notice) <= summarise_above:
        return
    extra = gauge.scaled(notice_tokens(notice) + notice_tokens(as_notice(summary.CONTINUE)))
    require_fit(run, gauge.scaled(notice_tokens(notice)))
    failed = False
    if settings.summarise_at and run.state.iterations >= run.next_summary:
        failed = await summarise(run, room) is False
    if failed or gauge.tokens(notice) > room * settings.trim_at:
        _trim_to(run, int(room * settings.trim_at) - extra)


async def summarise(run: ActiveRun, room: int) -> bool | None:
    """Whether a summary freed room. `None` if there was too little to fold, and none was asked for."""
    state, gauge = run.state, run.gauge
    if (cut := summary.summary_cut(state, gauge, room, run.info.binds_reasoning)) is None:
        return None
    run.next_summary = state.iterations + 1
    try:
        route = await run.route_to(run.options.summary_model) if run.options.summary_model else run.route
        output = min(route.output, max(int(run.route.room * summary.OUTPUT_SHARE), 64))
        notice = as_notice(summary.INSTRUCTION.format(words=min(output // 3, 1_000)))
        text = await ask_for_text(run, route, lambda: _plan(run, route, notice, output, cut), Echo(None))
        event = summary.folded(state, gauge, room, cut, text)
        if not text.strip() or event.tokens_before - event.tokens_after < room * summary.LEAST_GAIN:
            raise ModelError("It would have freed no room.")
    except ModelError as error:
        run.next_summary = state.iterations + SUMMARY_BACKOFF * 2**run.summary_failures
        run.summary_failures = min(run.summary_failures + 1, 6)
        run.record(WarningRaised(f"The summary failed. {without_password(str(error))}"))
        return False
    run.summary_failures = 0
    _rewrite(run, event)
    return True


def _plan(run: ActiveRun, route: Route, notice: str, output: int, cut: int) -> Plan | None:
    """The whole history is cached, and shows where the work stands. If it won't fit, the steps to fold do."""
    whole = plan_text(run, "summary", route, notice, output, len(run.state.messages))
    if whole and not whole.left_out and whole.output == output:
        return whole
    return plan_text(run, "summary", route, notice, output, cut)


def shrink_after_overflow(run: ActiveRun, plan: Plan, error: ModelError, times: int) -> None:
    explained = learn_window(run, plan, error, times)
    # If `make_room` would leave the history as it is, the same request would be refused again.
    if not explained and plan.tokens <= run.route.room * run.options.compaction.trim_at:
        _trim_to(run, plan.tokens * 3 // 4)


def _trim_to(run: ActiveRun, limit: int) -> None:
    event = trim(run.state, run.gauge, max(limit, fixed_tokens(run)))
    if event.tokens_after < event.tokens_before:
        _rewrite(run, event)


def _rewrite(run: ActiveRun, event: ContextRewritten) -> None:
    run.record(replace(event, drop_reasoning=run.info.binds_reasoning))
