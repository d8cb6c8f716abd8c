"""Fitting a request to the window and the caps. A plan must be sent before anything else is awaited."""

import math
from dataclasses import dataclass, replace

from tenuto.context.boundaries import tail_start
from tenuto.context.tokens import MARGIN, MESSAGE_TOKENS, TokenMeter, notice_tokens
from tenuto.core.events import Purpose
from tenuto.core.state import State
from tenuto.core.usage import Usage
from tenuto.guards.spend import Cap, Size
from tenuto.loop.budget.reservations import Reservations
from tenuto.loop.route import ModelRoute

CLOSING_NOTICE_TOKENS = 80
LEAST_OUTPUT = 16


@dataclass(frozen=True, slots=True)
class Plan:
    """A request that the window and the caps allow."""

    purpose: Purpose
    route: ModelRoute
    notice: str | None
    tokens: int
    margin: int
    output: int
    end: int
    left_out: int = 0

    @property
    def charged(self) -> int:
        """The input to charge if the provider gives no count."""
        return self.tokens + min(self.margin, 0)


@dataclass(frozen=True, slots=True)
class RequestSizer:
    """Sizes the requests of the agent at `path`."""

    state: State
    path: str
    meter: TokenMeter
    reservations: Reservations

    async def fit_step(self, route: ModelRoute, notice: str | None) -> Plan | list[Cap]:
        """The next step, with its output cap shrunk to fit. If no step fits, the caps that are in the way."""
        reservations, path = self.reservations, self.path
        await self._ask_for_funds(route, notice)
        tokens, margin, output = self.meter.tokens(notice), self.meter.margin(notice), route.output
        while caps := reservations.caps(route.info.prices):
            size = self._next_size(route, notice)
            agents = len(reservations.reserves.keys() | {path})
            outputs = [cap.step_output(reservations.left(path, cap), size, agents) for cap in caps]
            if output := min(outputs):
                reservations.reserves[path] = {cap.reason: cap.reserve(size) for cap in caps}
                break
            if not (await reservations.wait_for_release() or reservations.free_subagent_reserves(path)):
                return [cap for cap, output in zip(caps, outputs, strict=True) if not output]
        return Plan("step", route, notice, tokens, margin, output, len(self.state.messages))

    def fit_text(
        self, purpose: Purpose, route: ModelRoute, notice: str, output: int, end: int
    ) -> Plan | None:
        """A summary or a closing answer, from as much of the history before `end` as fits. Else `None`."""
        meter, reservations, messages = self.meter, self.reservations, self.state.messages
        caps = [(cap, reservations.left(self.path, cap)) for cap in reservations.caps(route.info.prices)]
        if purpose == "summary":  # It must leave the closing answer's reserve alone.
            caps = [(cap, left - reservations.reserve(self.path, cap)) for cap, left in caps]
        size = replace(self._next_size(route, notice), output=output)
        tokens, margin, left_out = meter.tokens(notice), meter.margin(notice), 0
        if end < len(messages):
            tokens = meter.fixed() + meter.span(0, end) + meter.scaled(notice_tokens(notice))
            margin = int(tokens * MARGIN)
        affordable = [cap.input_within(left, cap.closing_output(size) // 2, tokens) for cap, left in caps]
        if tokens > route.window - output or any(tokens + margin > most for most in affordable):
            least = meter.least() + meter.scaled(notice_tokens(notice))
            most = min([route.window - output, *(int(most / (1 + MARGIN)) for most in affordable)])
            cut = tail_start(messages, meter, most - least, end)
            if (shorter := least + meter.span(cut, end)) < tokens:
                tokens, margin, left_out = shorter, int(shorter * MARGIN), cut
                if route.model.name == meter.model():
                    margin = meter.worst(shorter - meter.least()) - shorter
        allowed = [cap.output_within(left, tokens + margin) for cap, left in caps]
        output = min([output, route.window - tokens, *allowed])
        unbounded = size.usual_output if self.state.run.overran or reservations.root.run.overran else 0
        if output < LEAST_OUTPUT or any(cap.worst(tokens + margin, unbounded) > left for cap, left in caps):
            return None
        return Plan(purpose, route, notice, tokens, margin, output, end, left_out)

    def tokens_for_results(self, route: ModelRoute, calls: int) -> float:
        """The most that a batch's results may add, if the closing answer is still to fit the caps."""
        most = math.inf
        for cap in self.reservations.caps(route.info.prices):
            size, left = self._next_size(route), self.reservations.left(self.path, cap)
            fits = cap.input_within(left, cap.closing_output(size), size.tokens)
            most = min(most, self.meter.guessed((fits - size.tokens) / (1 + MARGIN)))
        return most - calls * MESSAGE_TOKENS - CLOSING_NOTICE_TOKENS

    async def _ask_for_funds(self, route: ModelRoute, notice: str | None) -> None:
        """Under a cap that runs share, get enough for a step, and a summary or closing answer after it."""
        if not (funds := self.reservations.funds):
            return
        for cap in self.reservations.caps(route.info.prices):
            if cap.reason == "cost_capped":
                size = self._next_size(route, notice)
                need = cap.worst(size.tokens + size.output, size.output) + 2 * cap.reserve(size)
                await funds.ask(min(self.reservations.taken(self.path, cap) + need, cap.limit))

    def _next_size(self, route: ModelRoute, notice: str | None = None) -> Size:
        meter, counted = self.meter, self.state.history.counted
        last = counted[1] if counted else Usage()
        return Size(
            tokens=meter.tokens(notice) + meter.margin(notice),
            cached=last.input_tokens if last.cache_read_tokens else 0,
            least=meter.worst(meter.scaled(CLOSING_NOTICE_TOKENS)),
            output=route.output,
            last_output=last.output_tokens,
            usual_output=min(self.state.run.outputs or self.reservations.root.run.outputs, default=0),
        )
