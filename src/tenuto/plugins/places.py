"""Where a run works, for plugins that weren't told."""

from pathlib import Path
from typing import Any

from tenuto.core.plugin import Wiring
from tenuto.permissions.policy import Policy


def workspace_of(wiring: Wiring) -> Path | None:
    return next((path for path in _shared(wiring, "workspace") if isinstance(path, Path)), None)


def policy_of(wiring: Wiring) -> Policy | None:
    return next((policy for policy in _shared(wiring, "policy") if isinstance(policy, Policy)), None)


def _shared(wiring: Wiring, name: str) -> list[Any]:
    return [getattr(tool.plugin, name, None) for tool in wiring.tools]
