"""Fitting a request to the window and the caps. A plan must be sent before anything else is awaited."""

from dataclasses import dataclass, replace

from tenuto.context.boundaries import tail_start
from tenuto.context.tokens import DOUBT, notice_tokens
from tenuto.core.events import Purpose
from tenuto.core.usage import Usage
from tenuto.guards.spend import Size
from tenuto.loop.guards import enforce
from tenuto.loop.route import Route
from tenuto.loop.runtime import ActiveRun

CLOSING_NOTICE_TOKENS = 80
LEAST_OUTPUT = 16


@dataclass(frozen=True, slots=True, kw_only=True)
class Plan:
    """A request that the window and the caps allow."""

    purpose: Purpose
    route: Route
    notice: str | None
    tokens: int
    doubt: int
    output: int
    end: int
    left_out: int = 0

    @property
    def charged(self) -> int:
        """The input to charge if the provider gives no count."""
        return self.tokens + min(self.doubt, 0)


async def plan_step(run: ActiveRun, notice: str | None) -> Plan | None:
    """The next step, with its output cap shrunk to fit. If no step fits, the run is stopped."""
    purse, route = run.tree.purse, run.route
    await _ask_for_funds(run, notice)
    tokens, doubt, output = run.gauge.tokens(notice), run.gauge.doubt(notice), route.output
    while caps := purse.caps(route.info.prices):
        size = next_size(run, notice)
        agents = len(purse.reserves.keys() | {run.path})
        outputs = [cap.step_output(purse.left(run.path, cap), size, agents) for cap in caps]
        if output := min(outputs):
            purse.reserves[run.path] = {cap.reason: cap.reserve(size) for cap in caps}
            break
        if not (await purse.wait_for_release() or purse.take_back(run.path)):
            for cap in (cap for cap, output in zip(caps, outputs, strict=True) if not output):
                enforce(run, "spend", cap.stop())
            return None
    end = len(run.state.messages)
    return Plan(
        purpose="step", route=route, notice=notice, tokens=tokens, doubt=doubt, output=output, end=end
    )


async def _ask_for_funds(run: ActiveRun, notice: str | None) -> None:
    """Under a cap that runs share, get enough for a whole step, and a summary or closing answer after it."""
    purse = run.tree.purse
    for cap in purse.caps(run.route.info.prices) if purse.funds else ():
        if purse.funds and cap.reason == "cost_capped":
            size = next_size(run, notice)
            need = cap.worst(size.tokens + size.output, size.output) + 2 * cap.reserve(size)
            await purse.funds.ask(min(purse.taken(run.path, cap) + need, cap.limit))


def next_size(run: ActiveRun, notice: str | None = None) -> Size:
    gauge = run.gauge
    last = run.state.counted[1] if run.state.counted else Usage()
    return Size(
        tokens=gauge.tokens(notice) + gauge.doubt(notice),
        cached=last.input_tokens if last.cache_read_tokens else 0,
        least=gauge.worst(gauge.scaled(CLOSING_NOTICE_TOKENS)),
        output=run.route.output,
        last_output=last.output_tokens,
        usual_output=min(run.state.outputs or run.root.outputs, default=0),
    )


def plan_text(
    run: ActiveRun, purpose: Purpose, route: Route, notice: str, output: int, end: int
) -> Plan | None:
    """A summary or a closing answer, from as much of the history before `end` as fits. Else `None`."""
    gauge, purse = run.gauge, run.tree.purse
    # A summary must leave the closing answer's reserve alone.
    caps = [
        (cap, purse.left(run.path, cap) - (purse.reserve(run.path, cap) if purpose == "summary" else 0.0))
        for cap in purse.caps(route.info.prices)
    ]
    size = replace(next_size(run, notice), output=output)
    tokens, doubt, left_out = gauge.tokens(notice), gauge.doubt(notice), 0
    if end < len(run.state.messages):
        tokens = gauge.fixed() + gauge.span(0, end) + gauge.scaled(notice_tokens(notice))
        doubt = int(tokens * DOUBT)
    affordable = [cap.input_within(left, cap.closing_output(size) // 2, tokens) for cap, left in caps]
    if tokens > route.window - output or any(tokens + doubt > most for most in affordable):
        least = gauge.least() + gauge.scaled(notice_tokens(notice))
        most = min([route.window - output, *(int(most / (1 + DOUBT)) for most in affordable)])
        cut = tail_start(run.state.messages, gauge, most - least, end)
        if (shorter := least + gauge.span(cut, end)) < tokens:
            tokens, doubt, left_out = shorter, int(shorter * DOUBT), cut
            if route is run.route:
                doubt = gauge.worst(shorter - gauge.least()) - shorter
    output = min(
        [output, route.window - tokens, *(cap.output_within(left, tokens + doubt) for cap, left in caps)]
    )
    unbounded = size.usual_output if run.state.overran or run.root.overran else 0
    if output < LEAST_OUTPUT or any(cap.worst(tokens + doubt, unbounded) > left for cap, left in caps):
        return None
    return Plan(
        purpose=purpose,
        route=route,
        notice=notice,
        tokens=tokens,
        doubt=doubt,
        output=output,
        end=end,
        left_out=left_out,
    )
