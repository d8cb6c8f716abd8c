"""`Tracing`: where an agent's spans go."""

import asyncio
import atexit
import logging
import os
import re
import threading
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from functools import cache
from importlib.util import find_spec
from typing import Any
from urllib.parse import urlsplit

from tenuto.core.events import WarningRaised
from tenuto.core.plugin import Wiring
from tenuto.core.tool import Runtime
from tenuto.util.credentials import check_headers, remember_named
from tenuto.util.errors import SettingsError, missing_extra
from tenuto.util.secrets import without_password
from tenuto.util.tasks import in_thread
from tenuto.util.text import one_line

TO_FLUSH = 2.0
"""Seconds for which closing waits for the collector."""
ENDPOINT_VARIABLES = ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT")
_EXPORTER = "opentelemetry.exporter.otlp.proto.http"
_making = threading.Lock()


class Tracing:
    """OpenTelemetry spans for runs, requests and tool calls, for `Agent(tracing=...)`.

    Args:
        endpoint: An OTLP/HTTP collector. Without it, spans go to the program's own tracer provider, else
            to the collector that the usual OTEL_* variables name, else nowhere.
        headers: Sent to the collector.
        content: Include messages, arguments and results.
    """

    def __init__(
        self, endpoint: str | None = None, *, headers: Mapping[str, str] | None = None, content: bool = False
    ) -> None:
        if not (_installed("opentelemetry.sdk") and _installed(_EXPORTER)):
            raise missing_extra("otel")
        try:
            if endpoint is not None and not re.fullmatch(r"(?i)https?://[^\s/]\S*", str(endpoint)):
                raise ValueError("Its endpoint must start with http:// or https://.")
            self._url = endpoint and _traces_url(endpoint)
            check_headers(headers or {})
        except ValueError as error:
            raise SettingsError(f"Tracing can't be used. {error}") from None
        self._headers, self._content = tuple((headers or {}).items()), content
        self._own: Any = None
        remember_named(self._headers)

    @asynccontextmanager
    async def attach(self, runtime: Runtime, wiring: Wiring) -> AsyncIterator[None]:
        try:
            tracer = await in_thread(self._tracer)
        except Exception as error:  # The SDK reads many variables, and raises what it likes for a wrong one.
            runtime.record(WarningRaised(one_line(without_password(f"Tracing is off: {error!r}"), 500)))
        else:
            from tenuto.plugins.tracing.spans import Spans

            spans = Spans(tracer, runtime.conversation, self._content)
            wiring.listeners.append(spans.on_event)
            wiring.around_call.append(spans.within_call)
        yield

    async def aclose(self) -> None:
        if self._own:
            sent, _ = await asyncio.wait([in_thread(self._own.flush)], timeout=TO_FLUSH)
            if not sent:
                logging.getLogger("tenuto").warning("The collector is slow or down, so spans may be lost.")

    def _tracer(self) -> Any:
        from opentelemetry import trace

        provider = trace.get_tracer_provider()
        named = any(map(os.environ.get, ENDPOINT_VARIABLES))
        if self._url or (named and isinstance(provider, trace.ProxyTracerProvider)):
            with _making:
                self._own = _collector(self._url, self._headers, *map(os.environ.get, ENDPOINT_VARIABLES))
            provider = self._own.provider
        return provider.get_tracer("tenuto")


class _Collector:
    def __init__(self, url: str | None, headers: Mapping[str, str]) -> None:
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor

        resource = Resource.create()
        if str(resource.attributes.get("service.name")).startswith("unknown_service"):
            resource = resource.merge(Resource({"service.name": "tenuto"}))
        # The SDK's own exit handler would wait half a minute for a dead collector.
        self.provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        self.provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(url, headers=headers or None)))
        self._flushing = 0
        atexit.register(self._at_exit)

    def flush(self) -> None:
        self._flushing += 1
        try:
            self.provider.force_flush()
        finally:
            self._flushing -= 1

    def _at_exit(self) -> None:
        """For a program that never closed its agent. A flush that is still stuck has had its time."""
        if not self._flushing:
            try:
                (thread := threading.Thread(target=self.flush, daemon=True)).start()
            except RuntimeError:  # Some Pythons start no thread during their exit.
                return
            thread.join(TO_FLUSH)


@cache
def _collector(url: str | None, headers: tuple[tuple[str, str], ...], *_variables: str | None) -> _Collector:
    """One for each destination, since each has a thread."""
    return _Collector(url, {name: value.strip() for name, value in headers})


def _traces_url(endpoint: str) -> str:
    parts = urlsplit(endpoint)
    return parts._replace(path=parts.path.rstrip("/").removesuffix("/v1/traces") + "/v1/traces").geturl()


def _installed(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ImportError:
        return False
