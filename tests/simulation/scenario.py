"""What a seed picks before anything runs.

Each seed switches most kinds of trouble off and a few up, which reaches deeper than a little of everything.
"""

from dataclasses import dataclass, replace
from random import Random

from tenuto import Budget, Compaction, ModelInfo, Prices
from tests.simulation.world import draw

MOVES = (
    "wide",
    "repeat",
    "rut",
    "misuse",
    "empty",
    "ramble",
    "long",
    "refuse",
    "spawn",
    "background",
    "page",
    "think",
)
FAULTS = (
    "cut",
    "silence",
    "pings",
    "throttle",
    "error",
    "outage",
    "permanent",
    "deaf",
    "credit",
    "lower cap",
    "bad call",
    "unknown",
)
FATES = ("huge", "raise", "hang", "stubborn", "image")
PRICES = (Prices(3, 15, 0.3, 3.75), Prices(1, 2), Prices(2, 8, tiers=((3_000, Prices(4, 12)),)))
HONEST_DENSITY = 3.4
"""Characters a token. A provider that counts fewer is further off than the usual margin allows for."""
WORKSPACE_SHARE = 0.01
"""Real files and git make a seed twenty times slower."""


@dataclass(frozen=True)
class Service:
    """One model, as it is advertised and as it really is."""

    name: str
    info: ModelInfo
    window: int
    density: float
    names_window: bool
    reports_usage: bool
    own_prompt: int
    """Input tokens that it adds to each request, as a gateway may."""
    hidden_output: int
    """Tokens of reasoning in each reply, which are billed and never shown."""

    @property
    def counts_more(self):
        return bool(self.own_prompt) or self.density < HONEST_DENSITY

    @property
    def bills_oddly(self):
        return self.counts_more or bool(self.hidden_output)


@dataclass(frozen=True)
class Scenario:
    moves: dict[str, float]
    faults: dict[str, float]
    fates: dict[str, float]
    """The odds of each kind of trouble, from the model, the provider and the tools."""
    steps: int
    """About how many the model takes before it answers."""
    result_chars: int
    long_results: bool
    """The first results are long and many short ones follow, so that masking soon pays."""
    workspace: bool
    parks: bool
    """Approvals, results and long outages are waited for with no process."""
    reviewed: bool
    protects: bool
    attempts: int
    sloppy_ids: bool
    services: dict[str, Service]
    """By role: main, and any of fallback, child and summary."""
    budget: Budget
    compaction: Compaction
    stream: bool
    checked: bool
    tool_timeout: float
    disk_seconds: float
    sqlite: bool
    start_hangs: bool
    lives: int


def scenario_of(seed):
    rng = Random(f"scenario {seed}")
    kind = draw(rng, {"long": 0.02, "long results": 0.37, "workspace": WORKSPACE_SHARE})
    parks = not kind and rng.random() < 0.2
    is_long = kind == "long"  # Summaries take a long history, which few seeds can afford.
    budget = Budget(iterations=25, tokens=rng.choice((None, 90_000))) if is_long else _budget(rng)
    if kind in ("long results", "workspace"):
        budget = rng.choice((Budget(20), Budget(20), Budget(20, cost_usd=0.5), Budget(20, tokens=150_000)))
    trouble = 0.08 if kind in ("long results", "workspace") else 0.25
    roles = ["main", *(role for role in ("fallback", "child", "summary") if rng.random() < 0.2)]
    moves = _odds(rng, MOVES, trouble)
    moves["refuse"] /= 5
    faults = _odds(rng, FAULTS, trouble * 0.8)
    for rare in ("permanent", "credit", "lower cap", "bad call", "unknown"):
        faults[rare] /= 3
    is_judged = kind == "workspace" and rng.random() < 0.6
    if is_judged:
        budget = replace(budget, iterations=rng.choice((3, 6)), cost_usd=rng.choice((None, None, 0.05, 0.15)))
    reviewed = rng.random() < (0.5 if is_judged else 0 if kind else 0.12)
    return Scenario(
        moves=moves,
        faults=faults,
        fates=_odds(rng, FATES, trouble * 1.2),
        steps={"long": 30, "workspace": 2 if is_judged else 5, "long results": 2}.get(kind)
        or rng.choice((1, 2, 3, 6)),
        result_chars=rng.choice((600, 3_000) if is_long else (40,) if kind else (40, 40, 600, 3_000)),
        long_results=kind == "long results",
        workspace=kind == "workspace",
        parks=parks,
        reviewed=reviewed,
        protects=is_judged and rng.random() < 0.6,
        attempts=rng.choice((1, 2, 3)) if is_judged else 1,
        sloppy_ids=rng.random() < 0.3,
        services={role: _service(rng, role, roomy=bool(kind) and not is_long) for role in roles},
        budget=budget,
        compaction=Compaction(
            mask=rng.random() < (0.95 if kind else 0.7), summarise_at=rng.choice((0.8, 0.8, 0.5, None))
        ),
        stream=rng.random() < 0.8,
        checked=(is_judged and not reviewed) or rng.random() < (0.5 if is_judged else 0.1),
        tool_timeout=rng.choice((2, 180)),
        disk_seconds=rng.choice((0, 0, 0.001, 0.02)),
        sqlite=rng.random() < 0.01,
        start_hangs=bool(budget.timeout) and not budget.duration and rng.random() < 0.05,
        lives=rng.choice(
            {"workspace": (2, 3, 4), "long results": (1, 1, 1, 1, 2)}.get(
                kind, (3, 4, 5) if parks else (1, 1, 2, 2, 2, 3)
            )
        ),
    )


def raised(budget, factor):
    caps = {name: getattr(budget, name) for name in ("iterations", "cost_usd", "tokens")}
    return replace(budget, **{name: cap * factor for name, cap in caps.items() if cap})


def _odds(rng, kinds, share):
    return {kind: rng.choice((0.05, 0.15, 0.3)) if rng.random() < share else 0.0 for kind in kinds}


def _budget(rng):
    def sometimes(share, least, most):
        return least * (most / least) ** rng.random() if rng.random() < share else None

    tokens = sometimes(0.3, 500, 60_000)
    return Budget(
        iterations=rng.choice((1, 2, 5, 20, 20, 20)),
        cost_usd=sometimes(0.25, 0.002, 0.3),
        tokens=tokens and int(tokens),
        duration=sometimes(0.2, 0.5, 600),
        timeout=sometimes(0.15, 0.5, 600),
    )


def _service(rng, role, roomy):
    window = rng.choice((64_000, 128_000) if roomy else (3_000, 4_096, 8_000, 128_000))
    info = ModelInfo(
        context_window=rng.choice((window, window, window, 2 * window, 200_000)),
        max_output_tokens=rng.choice((400, 16_000)),
        prices=rng.choice((*PRICES, None)),
        binds_reasoning=rng.random() < (0.05 if roomy else 0.2),
        image_tokens=None
        if window >= 128_000
        else lambda width, height: min(width * height // 750 + 1, 4_784),
        endpoint=rng.choice(("", "shared")),
    )
    has_room = window >= 32_000
    return Service(
        role,
        info,
        window,
        density=rng.choices((HONEST_DENSITY, 4.0, 5.0, 2.2), (3, 3, 3, 1))[0],
        names_window=rng.random() < 0.6,
        reports_usage=rng.random() < 0.9,
        own_prompt=(3_000 if has_room else 300) * (rng.random() < 0.08),
        hidden_output=(5_000 if has_room and info.max_output_tokens > 400 else 100) * (rng.random() < 0.15),
    )
