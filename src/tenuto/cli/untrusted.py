"""What a workspace's file may do before `tenuto trust`.

It can't start programs, change where requests or records go, or widen permissions. It can narrow them.
"""

import os
from collections.abc import Mapping
from typing import Any

from tenuto.cli.settings import MODEL_SETTINGS, SPECS, Settings, provider
from tenuto.core.errors import SettingsError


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
    if model is None or provider(model) == "local":  # It would download a file and start an engine on it.
        return False
    if present.model or present.base_url:
        return provider(model) == provider(present.model or "openai-chat")
    from tenuto.models.registry import default_model

    try:
        return provider(model) == provider(default_model(os.environ))
    except SettingsError:
        return False
