"""The server process. It starts on first use, restarts if it dies, and stops with its last user."""

import json
import secrets
import threading
import weakref
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tenuto.core.errors import ModelError
from tenuto.models.local.child import Child
from tenuto.util.secrets import remember


@dataclass(frozen=True, slots=True)
class Endpoint:
    url: str
    """Scheme, host and port, with no path."""
    key: str = field(repr=False)
    window: int
    takes_tools: bool
    pid: int


class Engine:
    """It belongs to no event loop, so it keeps its weights and prompt cache from one run to the next."""

    def __init__(self, path: Path, window: int, template: str = "") -> None:
        self._path, self._window, self._template = path, window, template
        self._starting = threading.Lock()
        self._child: Child | None = None
        self._endpoint: Endpoint | None = None
        self._stop: Callable[[], object] = lambda: None

    @property
    def endpoint(self) -> Endpoint | None:
        """Where it serves, if it is running."""
        return self._endpoint if self._child and self._child.alive else None

    def start(self) -> Endpoint:
        """Block until it serves."""
        with self._starting:
            return self.endpoint or self._launch()

    def stop(self) -> None:
        self._endpoint = None
        self._stop()

    def _launch(self) -> Endpoint:
        self.stop()
        key = secrets.token_urlsafe(32)
        remember(key)
        arguments = {"path": str(self._path), "window": self._window, "template": self._template, "key": key}
        try:
            self._child = child = Child("server", arguments)
            self._stop = weakref.finalize(self, child.stop)
            if not (url := child.next_report()):
                raise ChildProcessError(child.describe_exit())
            properties = _properties(url, key)
        except OSError as error:
            self.stop()
            raise ModelError(f"The local engine could not load {self._path}: {error}", "settings") from None
        # The server rounds the window up to a block, and down to what the model was trained for.
        window = min(self._window, properties["default_generation_settings"]["n_ctx"])
        takes_tools = properties["chat_template_caps"]["supports_tool_calls"]
        self._endpoint = Endpoint(url, key, window, takes_tools, child.process.pid)
        return self._endpoint


def _properties(url: str, key: str) -> Any:
    import urllib.request

    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    request = urllib.request.Request(f"{url}/props", headers={"Authorization": f"Bearer {key}"})
    with direct.open(request, timeout=120) as response:
        return json.load(response)


_engines: weakref.WeakValueDictionary[tuple[Path, int, str], Engine] = weakref.WeakValueDictionary()
_engines_lock = threading.Lock()


def shared_engine(path: Path, window: int, template: str) -> Engine:
    """One engine for all who want the same, since each takes gigabytes and every core."""
    with _engines_lock:
        return _engines.setdefault((path, window, template), Engine(path, window, template))
