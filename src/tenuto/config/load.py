"""Settings from all their sources.

Weakest first: the user's config.toml, the workspace's tenuto.toml, TENUTO_* variables, what a resumed run
stored, and flags. Lists and tables add up, so that no source can drop another's `deny`.
"""

import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from tenuto.config import values
from tenuto.config.settings import SPECS, Settings, flag, meant_for_another_model, variable
from tenuto.config.stored import restored
from tenuto.config.toml import anchored, parse_config, text_if_present, user_config_path
from tenuto.config.trust import split_untrusted
from tenuto.config.user import Grants, read_grants
from tenuto.util.errors import SettingsError
from tenuto.util.secrets import remember, remember_from

WORKSPACE_CONFIG, MCP_JSON = "tenuto.toml", ".mcp.json"
Layer = Mapping[str, Any]


def load_settings(flags: Layer, *, stored: Layer | None = None) -> Settings:
    """`flags` holds the flags that were given, by setting. `stored` is a run's metadata, to resume it."""
    remember_from(os.environ)  # Before a setting that quotes a key is shown or stored.
    given = _parsed({name: (flag(name), value) for name, value in flags.items()})
    environment = _parsed({name: (variable(name), value) for name, value in _variables().items()})
    workspace = find_workspace(flags.get("workspace") or (stored or {}).get("workspace"))
    grants = read_grants(workspace)
    path = user_config_path()
    user = [parse_config(path, text_if_present(path) or ""), {"allow": tuple(grants.allow)}]
    project = _project_layer(workspace, grants, [*user, environment, given])
    below = [*user, project, environment]
    settings = _merged(*below, restored(stored or {}, _merged(*below), given), given)
    for url in settings.notify:
        remember(url, "notify")
    return replace(settings, workspace=workspace)


def journal_settings(flags: Layer) -> Settings:
    """Enough to find the journal, before a run's own stored settings are known."""
    return load_settings({key: flags[key] for key in ("journal", "workspace") if key in flags})


def find_workspace(given: str | Path | None) -> Path:
    named = given or os.environ.get(variable("workspace")) or "."
    try:
        workspace = Path(named).expanduser().resolve(strict=True)
    except (OSError, RuntimeError) as error:
        cause = getattr(error, "strerror", error)
        raise SettingsError(
            f"Can't use the workspace {named}: {cause}. Name a folder with --workspace."
        ) from error
    if not workspace.is_dir():
        raise SettingsError(f"The workspace {named} is not a folder. Name one with --workspace.")
    return workspace


def _variables() -> dict[str, str]:
    # A conversation's name would be inherited by every `tenuto` that the run itself starts.
    names = (name for name in SPECS if name != "conversation")
    return {name: value for name in names if (value := os.environ.get(variable(name), "").strip())}


def _parsed(written: Mapping[str, tuple[str, Any]]) -> Layer:
    layer = {}
    for name, (label, value) in written.items():
        try:
            layer[name] = anchored(SPECS[name].parse(value), _current_folder())
        except ValueError as error:
            raise SettingsError(values.refusal(label, error, value)) from None
    return layer


def _current_folder() -> Path:
    try:
        return Path.cwd()
    except OSError:  # It was deleted. Absolute paths still work, and the others fail where they are used.
        return Path()


def _project_layer(workspace: Path, grants: Grants, own: list[Layer]) -> Layer:
    path = workspace / WORKSPACE_CONFIG
    text = text_if_present(path) or ""
    layer = parse_config(path, text)
    warnings = list(layer.pop("warnings", ()))
    if not grants.trusts(path.name, text):
        layer, ignored = split_untrusted(layer, _merged(*own), {key for each in own for key in each})
        if ignored:
            warnings.append(_distrust(path, grants, f"{', '.join(ignored)} in "))
    path = workspace / MCP_JSON
    try:
        if (servers := text_if_present(path)) is not None:
            if grants.trusts(path.name, servers):
                layer["mcp_json"] = path
            else:
                warnings.append(_distrust(path, grants, ""))
    except SettingsError as error:
        warnings.append(f"{error} Its servers are skipped.")
    return layer | {"warnings": tuple(warnings)}


def _distrust(path: Path, grants: Grants, part: str) -> str:
    why = "has changed since it was trusted" if path.name in grants.trusted else "isn't trusted"
    return f"Ignoring {part}{path}, which {why}. Read it, then run `tenuto trust` in that folder."


def _merged(*layers: Layer) -> Settings:
    merged: dict[str, Any] = {}
    model = next((layer["model"] for layer in reversed(layers) if layer.get("model")), None)
    for layer in layers:
        for key, value in layer.items():
            if not meant_for_another_model(key, layer.get("model"), model):
                merged[key] = _added(key, merged[key], value) if key in merged else value
    return Settings(**merged)


def _added(key: str, old: Any, new: Any) -> Any:
    if isinstance(new, tuple):
        return tuple(dict.fromkeys((*old, *new)))
    if key == "hooks":
        return {moment: old.get(moment, []) + new.get(moment, []) for moment in old | new}
    if key == "models":
        return {name: old.get(name, {}) | new.get(name, {}) for name in old | new}
    return old | new if key == "mcp" else new
