"""Tokens, and what they cost."""

from dataclasses import dataclass, field

NEGLIGIBLE_OUTPUT = 1_000
"""With more than so many tokens missing from it, a cost is no longer called complete."""


@dataclass(frozen=True, slots=True)
class Usage:
    """Token counts. Input includes the cached tokens, and output the reasoning."""

    input_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    output_tokens: int = 0
    reasoning_tokens: int = 0

    @property
    def total_tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.input_tokens + other.input_tokens,
            self.cache_read_tokens + other.cache_read_tokens,
            self.cache_write_tokens + other.cache_write_tokens,
            self.output_tokens + other.output_tokens,
            self.reasoning_tokens + other.reasoning_tokens,
        )


@dataclass(slots=True)
class Spend:
    """A running total. The cost is `None` until something has a price."""

    usage: Usage = field(default_factory=Usage)
    cost_usd: float | None = None
    unpriced: bool = False
    """Part of the cost is unknown: a model has no price, or a server's bill never came."""
    unmeasured_cuts: int = 0
    """Attempts that were cut before any reply had shown how much output one takes."""
    uncharged_output: int = 0
    """Output that cut attempts were probably billed, and that `usage` lacks. The caps count it."""
    _last_output: int | None = None

    def add(self, usage: Usage, cost_usd: float | None) -> None:
        self.usage += usage
        if cost_usd is not None:
            self.cost_usd = (self.cost_usd or 0.0) + cost_usd
        elif usage.total_tokens:
            self.unpriced = True

    def add_reply(self, usage: Usage, cost_usd: float | None, estimated: bool) -> None:
        self.add(usage, cost_usd)
        missed = self.unmeasured_cuts * usage.output_tokens
        self.uncharged_output += missed
        self.unpriced |= (estimated or missed > NEGLIGIBLE_OUTPUT) and bool(cost_usd)
        self.unmeasured_cuts, self._last_output = 0, usage.output_tokens

    def add_failure(self, usage: Usage, cost_usd: float | None, estimated: bool) -> None:
        self.add(usage, cost_usd)
        if estimated and self._last_output is None:
            self.unmeasured_cuts += 1
        elif estimated and self._last_output and not usage.output_tokens:  # Its output was never seen.
            self.uncharged_output += self._last_output
            self.unpriced |= self._last_output > NEGLIGIBLE_OUTPUT and bool(cost_usd)

    @property
    def cache_hit_rate(self) -> float | None:
        return self.usage.cache_read_tokens / self.usage.input_tokens if self.usage.input_tokens else None


@dataclass(frozen=True, slots=True)
class Prices:
    """US dollars for a million tokens. A missing cache price is the input price."""

    input: float
    output: float
    cache_read: float | None = None
    cache_write: float | None = None
    tiers: "tuple[tuple[int, Prices], ...]" = ()
    """Ascending: the prices for a whole request whose input is above so many tokens."""

    def at(self, input_tokens: int) -> "Prices":
        return next((prices for above, prices in reversed(self.tiers) if input_tokens > above), self)

    def cost(self, usage: Usage) -> float:
        prices = self.at(usage.input_tokens)
        plain = max(usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens, 0)
        return (
            plain * prices.input
            + usage.cache_read_tokens * (prices.input if prices.cache_read is None else prices.cache_read)
            + usage.cache_write_tokens * (prices.input if prices.cache_write is None else prices.cache_write)
            + usage.output_tokens * prices.output
        ) / 1e6
