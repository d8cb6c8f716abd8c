"""Prices and windows, from the offline catalog of genai-prices."""

import re
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from tenuto.core.usage import Prices
from tenuto.models.config import ModelConfig, is_loopback
from tenuto.models.providers import Provider

OPENAI_MODEL = re.compile(r"(?:ft:)?(?:gpt-\d|o\d|chatgpt|codex)", re.IGNORECASE)
_COLUMNS = ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok")


@dataclass(frozen=True, slots=True)
class Metadata:
    """What one source knows of a model."""

    window: int | None = None
    max_output_tokens: int | None = None
    prices: Prices | None = None


def look_up(provider: Provider, model: str, url: str, settings: ModelConfig) -> Metadata:
    """Blocking. The catalog is slow to load, so it stays unloaded where it has nothing to add."""
    all_set = None not in (settings.context_window, settings.input_price, settings.output_price)
    self_hosted = provider.catalog == "openai" and is_loopback(url) and not OPENAI_MODEL.match(model)
    if provider.catalog is None or all_set or self_hosted:
        return Metadata()

    from genai_prices.data_snapshot import get_snapshot

    for provider_id, provider_url in ((None, url), (provider.catalog, None)):
        try:
            _, found = get_snapshot().find_provider_model(model, None, provider_id, provider_url)
        except LookupError:
            continue
        return Metadata(found.context_window, prices=_prices(found.get_prices(datetime.now(UTC))))
    return Metadata()


def chosen_prices(known: Prices | None, settings: ModelConfig) -> Prices | None:
    """The config overrides the catalog. If it sets both prices, the catalog's cache prices are dropped."""
    if settings.input_price is not None and settings.output_price is not None:
        known = Prices(settings.input_price, settings.output_price)
    if known is None:
        return None
    given: dict[str, Any] = {
        name: price
        for name in ("input", "output", "cache_read", "cache_write")
        if (price := getattr(settings, f"{name}_price")) is not None
    }
    tiers = tuple((above, replace(prices, **given)) for above, prices in known.tiers)
    return replace(known, **given, tiers=tiers)


def _prices(listed: object) -> Prices | None:
    columns = [vars(listed).get(name) for name in _COLUMNS]
    if columns[0] is None or columns[1] is None:
        return None

    def above(tokens: int) -> Prices:
        rates: list[Any] = [_rate(column, tokens) for column in columns]
        return Prices(*rates)

    starts = sorted({tier.start for column in columns for tier in getattr(column, "tiers", ())})
    return replace(above(-1), tiers=tuple((start, above(start)) for start in starts))


def _rate(column: Any, tokens: int) -> float | None:
    if column is None:
        return None
    reached = [tier.price for tier in getattr(column, "tiers", ()) if tier.start <= tokens]
    return float(reached[-1] if reached else getattr(column, "base", column))
