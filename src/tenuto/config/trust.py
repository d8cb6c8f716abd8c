"""What a workspace's file may do before `tenuto trust`.

It can't start programs, change where requests or records go, widen permissions, loosen a limit that the user
has set, or lower a known price. It can narrow and tighten them.
"""

import os
from collections.abc import Collection, Mapping
from typing import Any

from tenuto.config.settings import MODEL_SETTINGS, SAMPLING_KEYS, SPECS, Settings, provider
from tenuto.util.errors import SettingsError

_HARMLESS_MODEL_KEYS = ("context_window", "max_output_tokens", *SAMPLING_KEYS)
_PRICE_KINDS = ("input", "output", "cache_read", "cache_write")


def split_untrusted(
    config: Mapping[str, Any], present: Settings, chosen: Collection[str] = ()
) -> tuple[dict[str, Any], list[str]]:
    """The part of a file that applies, and the keys that don't.

    `present` is what holds without the file, and `chosen` names the settings in it that the user set.
    """
    kept: dict[str, Any] = {}
    ignored = []
    for key, value in config.items():
        if key == "models":
            kept[key] = {name: _harmless_table(name, table, present) for name, table in value.items()}
            for name, table in value.items():
                ignored += [f'models."{name}".{each}' for each in table if each not in kept[key][name]]
        elif _harmless(key, value, present, chosen):
            kept[key] = value
        else:
            ignored.append(key)
    return kept, ignored


def _harmless(key: str, value: Any, present: Settings, chosen: Collection[str]) -> bool:
    if key not in SPECS:
        return not value
    old = getattr(present, key)
    if key in MODEL_SETTINGS:
        return value == old or (_same_endpoint(value, present) and not _escapes_the_cap(value, present))
    if SPECS[key].is_limit:
        return key not in chosen or old is None or (value is not None and value <= old)
    return SPECS[key].harmless(value, old)


def _harmless_table(name: str, table: Mapping[str, Any], present: Settings) -> dict[str, Any]:
    kept = {key: value for key, value in table.items() if key in _HARMLESS_MODEL_KEYS}
    prices = {key: value for key, value in table.items() if key.endswith("_price")}
    if not prices:
        return kept
    least = _highest_prices(name, present)
    if not least and _has_cost_cap(present):
        # At a price of 0 the cap would count nothing, and nobody would be told.
        least = dict.fromkeys(("input_price", "output_price"), 1e-9)
    prices = {key: price for key, price in prices.items() if price >= least.get(key, 0)}
    if "input_price" in prices and least.get("cache_write_price", 0) > prices["input_price"]:
        prices.setdefault("cache_write_price", least["cache_write_price"])
    return kept | prices


def _highest_prices(name: str, present: Settings) -> dict[str, float]:
    """From the user's own table, or else the catalog's dearest tier. Empty if neither has the model."""
    from tenuto.models.registry import known_prices

    own = present.models.get(name, {})
    shared_url = present.base_url if provider(name) == provider(_own_model(present)) else None
    found = {key: price for key, price in own.items() if key.endswith("_price")}
    if not {"input_price", "output_price"} <= found.keys() and (
        known := known_prices(name, own.get("base_url") or shared_url)
    ):
        rates = {f"{kind}_price": getattr(known.at(10**12), kind) for kind in _PRICE_KINDS}
        found = {key: rate for key, rate in rates.items() if rate is not None} | found
    uncached = found.get("input_price")
    return (
        found
        if uncached is None
        else dict.fromkeys(("cache_read_price", "cache_write_price"), uncached) | found
    )


def _escapes_the_cap(model: str, present: Settings) -> bool:
    """A cost cap can't count a model with no known price, or with one that the file itself makes up."""
    own = _own_model(present)
    return bool(
        own
        and _has_cost_cap(present)
        and _highest_prices(own, present)
        and not _highest_prices(model, present)
    )


def _has_cost_cap(settings: Settings) -> bool:
    return bool(settings.max_cost or settings.max_daily_cost)


def _same_endpoint(model: str | None, present: Settings) -> bool:
    own = _own_model(present)
    if provider(model) == "local":  # Another would be downloaded, and an engine started on it.
        return model == own
    return model is not None and provider(model) == provider(own) != ""


def _own_model(present: Settings) -> str | None:
    from tenuto.models.registry import default_model

    try:
        return present.model or ("openai-chat" if present.base_url else default_model(os.environ))
    except SettingsError:
        return None
