"""The MCP servers of `[mcp.NAME]` and `.mcp.json`. A broken one is skipped with a warning."""

import os
import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from tenuto.config import values
from tenuto.config.json_file import JsonFile
from tenuto.config.settings import Settings
from tenuto.config.user import read_grants
from tenuto.plugins.mcp.server import WORKSPACE_FOLDER, McpServer
from tenuto.util.credentials import expanded
from tenuto.util.errors import SettingsError
from tenuto.util.text import one_line
from tenuto.util.text_file import read_text

Warn = Callable[[str], None]
_TRANSPORTS = ("stdio", "http", "streamablehttp")
_WORKSPACE_NAMES = ("workspaceFolder", "workspaceRoot", "CLAUDE_PROJECT_DIR")
_BARE_VARIABLE = re.compile(r"(^|^Bearer |^--?[\w-]+=)\$([A-Z_][A-Z\d_]*)(?=/|$)")
"""Only at the start of a value. Elsewhere it is more likely part of a password, or meant for a shell."""
_JSON_KEYS: dict[str, values.Parser] = {
    "command": values.text,
    "args": values.words,
    "env": values.pairs,
    "cwd": values.text,
    "url": values.text,
    "envfile": values.text,
    "headers": values.pairs,
}
"""Other clients' keys are ignored. Their `timeout` is too, since they disagree on its unit."""


def configured_servers(settings: Settings, warn: Warn) -> list[McpServer]:
    """A table wins over the server of the same name in .mcp.json."""
    servers = []
    for name, table in settings.mcp.items():
        try:
            servers += (
                [_server(name, table, settings.workspace)] if table else []
            )  # An empty one's fault is told already.
        except SettingsError as error:
            warn(f"{error} It is skipped.")
    try:
        servers += _from_json(settings.mcp_json, settings, warn) if settings.mcp_json else ()
    except SettingsError as error:
        warn(f"{error} Its servers are skipped.")
    return servers


def _server(
    name: str, table: Mapping[str, Any], workspace: Path, fault: Callable[[str], Exception] = SettingsError
) -> McpServer:
    placeholders = dict.fromkeys(_WORKSPACE_NAMES, WORKSPACE_FOLDER)
    placeholders |= {
        "workspaceFolderBasename": workspace.name,
        "userHome": str(Path.home()),
        "pathSeparator": "/",
    }
    try:
        if asked := re.search(r"\$\{input:[^}]*\}", str(table)):
            raise ValueError(
                f"Only an editor can ask for {asked[0]}. Write ${{NAME}}, and set that variable."
            )
        return McpServer(name, **expanded(table, placeholders))
    except SettingsError as error:
        raise fault(str(error)) from None
    except ValueError as error:
        raise fault(f"The MCP server '{one_line(name, 80)}' can't be used. {error}") from None


def _from_json(path: Path, settings: Settings, warn: Warn) -> Iterator[McpServer]:
    text = read_text(path)
    # The terminal app builds agents long after it loaded its settings.
    if not read_grants(settings.workspace).trusts(path.name, text):
        raise SettingsError(f"{path} has changed since it was trusted. Read it, then run `tenuto trust`.")
    file = JsonFile(path, text if text.strip() else '{"mcpServers": {}}')
    document = file.value if isinstance(file.value, dict) else {}
    section = next((key for key in document if key.lower() in ("mcpservers", "servers")), "")
    if not isinstance(entries := document.get(section), dict):
        raise file.fault([section], 'it must hold {"mcpServers": {"NAME": {"command": ...}}}')
    for name, entry in entries.items():
        try:
            if name not in settings.mcp and (table := _table(file, [section, name], entry)) is not None:
                yield _server(
                    name,
                    _as_ours(table, settings.workspace),
                    settings.workspace,
                    partial(file.fault, [section, name]),
                )
        except SettingsError as error:
            warn(f"{error} It is skipped.")


def _table(file: JsonFile, keys: list[str], entry: Any) -> dict[str, Any] | None:
    """`None` for a server that is switched off."""
    server = f"the MCP server '{one_line(keys[-1], 80)}'"
    if not isinstance(entry, dict):
        raise file.fault(keys, f"{server} must be an object, with a command or a url")
    table = {}
    for written, value in entry.items():
        key = written.lower().replace("serverurl", "url").replace("httpurl", "url")
        if (key, value) in (("disabled", True), ("enabled", False)):
            return None
        if key == "type" and str(value).lower().replace("-", "").replace("_", "") not in _TRANSPORTS:
            problem = f"{server} has the type {one_line(repr(value), 40)}, and only stdio and http are spoken"
            raise file.fault([*keys, written], problem)
        try:
            if key in _JSON_KEYS and value is not None:
                table[key] = _JSON_KEYS[key](value)
        except ValueError as error:  # The value isn't quoted, since it may hold a key.
            raise file.fault([*keys, written], f"the {key} of {server} must be {error}") from None
    return table


def _as_ours(table: dict[str, Any], workspace: Path) -> dict[str, Any]:
    """What other clients allow besides: a whole command line, `$NAME`, `${/}` and a file of variables."""
    table = {key: _with_braces(value) for key, value in table.items()}
    command = table.get("command", "")
    if " " in command and not table.get("args") and "/" not in command.split()[0]:
        with suppress(ValueError):
            table["command"], *table["args"] = shlex.split(command)
    if name := table.pop("envfile", None):
        path = workspace / os.path.expanduser(name.replace(WORKSPACE_FOLDER, "."))
        lines = re.findall(r"""(?m)^(?:export +)?(\w+) *= *(["']?)(.*?)\2(?: +#.*| *)$""", read_text(path))
        table["env"] = {key: value for key, _, value in lines} | dict(table.get("env", {}))
    return table


def _with_braces(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _with_braces(item) for key, item in value.items()}
    if not isinstance(value, str):
        return [_with_braces(item) for item in value]
    value = value.replace("${/}", "/")
    return _BARE_VARIABLE.sub(
        lambda found: f"{found[1]}${{{found[2]}}}" if found[2] in os.environ else found[0], value
    )
