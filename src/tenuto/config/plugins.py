"""The one place where settings become plugins: MCP, hooks, tracing and the answer's schema.

Each is imported only if it is configured.
"""

import os
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

from tenuto.config.settings import Settings
from tenuto.core.events import WarningRaised
from tenuto.core.plugin import Plugin, Wiring
from tenuto.core.tool import Runtime
from tenuto.util.errors import SettingsError
from tenuto.util.secrets import without_password
from tenuto.util.text import one_line

Warn = Callable[[str], None]


def configured_plugins(settings: Settings) -> list[Plugin]:
    warnings = _Warnings()
    plugins = [_tracing(settings, warnings.add), _hooks(settings), warnings, _mcp(settings, warnings.add)]
    return [plugin for plugin in plugins if plugin]


def read_schema(settings: Settings) -> Any:
    """What `Agent(output_type=...)` takes for `--schema FILE`."""
    if settings.schema is None:
        return None
    from tenuto.config.json_file import JsonFile
    from tenuto.plugins.output.json_schema import BadSchema, Schema
    from tenuto.util.text_file import read_text

    file = JsonFile(settings.schema, read_text(settings.schema))
    try:
        if file.value is False:
            raise BadSchema((), "no answer could fit it")
        Schema(file.value)
    except BadSchema as error:
        raise file.fault(error.keys, f"not a valid JSON Schema: {error}") from None
    return {} if file.value is True else file.value


class _Warnings:
    """What was skipped, told as each run's events so that every front end shows it."""

    def __init__(self) -> None:
        self._texts: list[str] = []

    def add(self, text: str) -> None:
        self._texts.append(one_line(without_password(text), 1_000))

    @asynccontextmanager
    async def attach(self, runtime: Runtime, wiring: Wiring) -> AsyncIterator[None]:
        for text in self._texts:
            runtime.record(WarningRaised(text))
        yield


def _mcp(settings: Settings, warn: Warn) -> Plugin | None:
    if not (settings.mcp or settings.mcp_json):
        return None
    from tenuto.config.mcp_json import configured_servers
    from tenuto.plugins.mcp.plugin import McpTools

    servers = configured_servers(settings, warn)
    try:
        return McpTools(servers) if servers else None
    except SettingsError as error:
        warn(f"The MCP servers ({', '.join(server.name for server in servers)}) are skipped. {error}")
        return None


def _hooks(settings: Settings) -> Plugin | None:
    if not settings.hooks:
        return None
    from tenuto.plugins.hooks import TIMEOUT, Hook, Hooks

    def at(moment: str) -> list[Hook]:
        tables = settings.hooks.get(moment, ())
        return [Hook(each["command"], each.get("timeout", TIMEOUT), each.get("tools", ())) for each in tables]

    return Hooks(before_call=at("before_call"), after_call=at("after_call"), at_end=at("at_end"))


def _tracing(settings: Settings, warn: Warn) -> Plugin | None:
    def variable(name: str) -> str:
        return os.environ.get(f"OTEL_{name}", "").strip().lower()

    endpoint = settings.otel.get("endpoint")
    named = variable("EXPORTER_OTLP_ENDPOINT") or variable("EXPORTER_OTLP_TRACES_ENDPOINT")
    if not (endpoint or named) or variable("SDK_DISABLED") == "true" or variable("TRACES_EXPORTER") == "none":
        return None
    from tenuto.plugins.tracing.plugin import Tracing
    from tenuto.util.credentials import expanded

    asked = variable("INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT") in (
        "true",
        "span_only",
        "span_and_event",
    )
    try:
        headers = expanded(settings.otel.get("headers"))
        return Tracing(expanded(endpoint), headers=headers, content=settings.otel.get("content", asked))
    except ValueError as error:
        warn(f"No spans are sent. {error}")
        return None
