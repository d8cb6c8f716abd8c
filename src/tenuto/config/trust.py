"""What a workspace's file may do before `tenuto trust`.

It can't start programs, change where requests or records go, or widen permissions. It can narrow them.
"""

import os
from collections.abc import Mapping
from typing import Any

from tenuto.config.settings import MODEL_SETTINGS, SPECS, Settings, provider
from tenuto.util.errors import SettingsError


def split_untrusted(config: Mapping[str, Any], present: Settings) -> tuple[dict[str, Any], list[str]]:
    """The part of a file that applies, and the keys that don't. `present` is what holds without it."""
    kept, ignored = {}, []
    for key, value in config.items():
        if key == "models":
            ignored += [f'models."{name}".base_url' for name, table in value.items() if "base_url" in table]
            kept[key] = {
                name: {fact: table[fact] for fact in table if fact != "base_url"}
                for name, table in value.items()
            }
        elif _harmless(key, value, present):
            kept[key] = value
        else:
            ignored.append(key)
    return kept, ignored


def _harmless(key: str, value: Any, present: Settings) -> bool:
    if key in MODEL_SETTINGS:
        return value == getattr(present, key) or _same_endpoint(value, present)
    return SPECS[key].harmless(value, getattr(present, key)) if key in SPECS else not value


def _same_endpoint(model: str | None, present: Settings) -> bool:
    mine = present.model or ("openai-chat" if present.base_url else _default_model())
    if provider(model) == "local":  # Another would be downloaded, and an engine started on it.
        return model == mine
    return model is not None and provider(model) == provider(mine) != ""


def _default_model() -> str | None:
    from tenuto.models.registry import default_model

    try:
        return default_model(os.environ)
    except SettingsError:
        return None
