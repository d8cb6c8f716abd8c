"""What the user chose and Tenuto remembers: trusted files, "always" rules and a model.

All of it lives in the user's config folder, where a workspace can't change it.
"""

import hashlib
import json
import os
import re
from dataclasses import asdict, dataclass, field
from pathlib import Path

from tenuto import home
from tenuto.config.settings import meant_for_another_model
from tenuto.config.toml import parse_config, text_if_present, user_config_path
from tenuto.util.errors import SettingsError

VERSION = 1


@dataclass(slots=True)
class Grants:
    """What the user granted to one workspace."""

    trusted: dict[str, str] = field(default_factory=dict)
    """The digest of each file's text when it was trusted, by the file's name."""
    allow: list[str] = field(default_factory=list)

    def trusts(self, name: str, text: str) -> bool:
        return self.trusted.get(name) == digest(text)


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()


def grants_path(workspace: Path) -> Path:
    return home.config_dir() / "workspaces" / f"{digest(str(workspace))[:32]}.json"


def read_grants(workspace: Path) -> Grants:
    path = grants_path(workspace)
    if (text := text_if_present(path)) is None:
        return Grants()
    try:
        record = json.loads(text)
        if record["version"] <= VERSION:
            return Grants(dict(record["trusted"]), [str(rule) for rule in record["allow"]])
    except (ValueError, LookupError, TypeError) as error:
        raise SettingsError(f"{path} is damaged. Run `tenuto trust --revoke` to start afresh.") from error
    raise SettingsError(f"A newer version of Tenuto wrote {path}. Upgrade Tenuto to use it.")


def write_grants(workspace: Path, grants: Grants) -> None:
    record = {"version": VERSION, "workspace": str(workspace), **asdict(grants)}
    _replace(grants_path(workspace), json.dumps(record, indent=2) + "\n")


def save_rule(workspace: Path, rule: str) -> None:
    """Allow this in the workspace from now on."""
    grants = read_grants(workspace)
    if rule not in grants.allow:
        grants.allow.append(rule)
        write_grants(workspace, grants)


def save_model(model: str) -> Path:
    """Make this the model in the user's config file. What was meant for the old one is commented out."""
    path = user_config_path()
    text = text_if_present(path) or ""
    config = parse_config(path, text)
    stale = {key for key in config if meant_for_another_model(key, config.get("model"), model)}
    for key in stale:
        text = _line(key).sub(lambda found: f"# {found[0]}", text, count=1)
    line = f"model = {json.dumps(model, ensure_ascii=False)}"
    text = _line("model").sub(lambda _: line, text, count=1) if "model" in config else f"{line}\n{text}"
    wanted = {key: config[key] for key in config.keys() - stale} | {"model": model}
    unchecked = {"warnings": ()}  # They name lines, which may have moved.
    if parse_config(path, text) | unchecked != wanted | unchecked:
        raise SettingsError(f"Can't change the model in {path}. Edit that line by hand.")
    _replace(path.resolve(), text)
    return path


def _line(key: str) -> re.Pattern[str]:
    return re.compile(rf"(?im)^[ \t]*{key.replace('_', '[-_]')}[ \t]*=.*")


def _replace(path: Path, text: str) -> None:
    draft = path.with_name(f".{path.name}.{os.getpid()}")
    try:
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft.touch(mode=0o600)
        draft.write_text(text, encoding="utf-8")
        draft.replace(path)
    except OSError as error:
        raise SettingsError(
            f"Can't write {path}: {error.strerror}. Set TENUTO_HOME to another folder."
        ) from error
