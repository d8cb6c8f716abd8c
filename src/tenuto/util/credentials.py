"""The keys in a server's or a collector's settings: filling them in, and keeping them out of records."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

from tenuto.util.patterns import lazy_pattern
from tenuto.util.secrets import remember_variable

_VARIABLE = lazy_pattern(r"\$\{(?:env:)?([A-Za-z_]\w*)(?::-([^}]*))?\}")
_SCHEME = lazy_pattern(r"^\s*(?:bearer|basic|token|apikey|bot)\s+", re.IGNORECASE)
HEADER_NAME = lazy_pattern(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")


def expanded(value: Any, given: Mapping[str, str] | None = None) -> Any:
    """With each `${NAME}` and `${NAME:-default}` filled in, from `given` or else the environment.

    Raises ValueError if a variable is missing.
    """
    if isinstance(value, Mapping):
        return {key: expanded(item, given) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [expanded(item, given) for item in value]
    if not isinstance(value, str | os.PathLike):
        return value
    return _VARIABLE.sub(lambda match: (given or {}).get(match[1]) or _variable(match), os.fspath(value))


def remember_named(pairs: Iterable[tuple[str, str]]) -> None:
    """Have the values that look like keys redacted."""
    for name, value in pairs:
        if not value.startswith("-"):  # After a flag, that is the next flag.
            remember_variable(name, _SCHEME.sub("", value))


def check_headers(headers: object) -> None:
    """Raises ValueError. The HTTP library's own error would quote the value."""
    if not isinstance(headers, Mapping):
        raise ValueError("Its headers must map names to text.")
    for name, value in headers.items():
        legal = isinstance(value, str) and value.isascii() and value.strip().isprintable()
        if not (legal and isinstance(name, str) and HEADER_NAME.fullmatch(name)):
            raise ValueError(f"Its header {name!r:.60} must be one line of ASCII text.")


def _variable(match: re.Match[str]) -> str:
    name, default = match.groups()
    value = os.environ.get(name)
    if value is None and default is None:
        raise ValueError(f"The variable {name} is not set. Set it, or write ${{{name}:-default}}.")
    remember_named([(name, value or "")])
    return value or default or ""
