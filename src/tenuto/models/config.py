"""What a user can set for one model. Each value overrides the catalog's and the server's."""

import math
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import urlsplit

from tenuto.core.model import ModelSettings
from tenuto.util import secrets
from tenuto.util.errors import SettingsError
from tenuto.util.validate import require_type


@dataclass(frozen=True, slots=True, kw_only=True)
class ModelConfig:
    base_url: str | None = None
    api_key: str | None = field(default=None, repr=False)
    client: Any = None
    """The user's own SDK client, which brings its address and credentials."""
    context_window: int | None = None
    max_output_tokens: int | None = None
    input_price: float | None = None
    output_price: float | None = None
    cache_read_price: float | None = None
    cache_write_price: float | None = None
    """Prices are US dollars for a million tokens."""
    settings: ModelSettings | None = None
    for_command: bool = False
    key_variable: str | None = None
    """The variable that the key came from."""

    def __post_init__(self) -> None:
        secrets.remember(self.api_key, self.key_variable or "secret")
        require_type("settings", self.settings, ModelSettings)
        if self.client is not None and (self.base_url or self.api_key):
            raise SettingsError("A client brings its own address and key. Leave out base_url and api_key.")
        if self.api_key and not (self.api_key.isascii() and self.api_key.isprintable()):
            raise SettingsError(
                f"The key in {self.key_variable or 'api_key='} holds a line break or a character "
                "outside ASCII. Copy it again."
            )
        if self.base_url is not None:
            _check_url(self.base_url)
        for name in ("context_window", "max_output_tokens"):
            count = getattr(self, name)
            if count is not None and (type(count) is not int or count < 1):
                raise SettingsError(f"{name} must be a whole number above 0, not {count!r}.")
        for name in ("input_price", "output_price", "cache_read_price", "cache_write_price"):
            price = getattr(self, name)
            if price is not None and (type(price) not in (int, float) or not 0 <= price < math.inf):
                raise SettingsError(f"{name} must be 0 or more US dollars a million tokens, not {price!r}.")

    def name_of(self, setting: str) -> str:
        """A setting as this user sets it: by a flag or in the config file, or as an argument."""
        if not self.for_command:
            return f"{setting}="
        is_flag = setting in ("base_url", "context_window", "reasoning")
        return f"--{setting.replace('_', '-')}" if is_flag else f"{setting} under [models] in the config"


def _check_url(url: str) -> None:
    try:
        parts = urlsplit(url)
        secrets.remember(parts.password)
        valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        valid = False
    if not valid or " " in url or not url.isprintable():
        shown = secrets.without_password(repr(url))
        raise SettingsError(f"The base URL {shown} is not valid. Write it like http://localhost:8000/v1.")


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    return host in ("localhost", "::1", "0.0.0.0") or (
        host.startswith("127.") and host.replace(".", "").isdigit()
    )


def shown_url(url: str) -> str:
    """An address without the parts that can hold credentials."""
    parts = urlsplit(url)
    return secrets.redact(f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}{parts.path.rstrip('/')}")
