"""Checks of what a program hands to an Agent. Each raises SettingsError."""

import math
import re

from tenuto.util.errors import SettingsError


def require_positive(what: str, value: object) -> None:
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 < value < math.inf:
        raise SettingsError(f"{what} must be a number above zero, not {value!r}.")


def require_type(what: str, value: object, kind: type) -> None:
    if value is not None and not isinstance(value, kind):
        raise SettingsError(f"The {what} must be a {kind.__name__}, not {type(value).__name__}.")


def require_choice(what: str, value: object, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise SettingsError(f"The {what} must be one of {', '.join(choices)}, not {value!r:.80}.")


def require_method(what: str, value: object, method: str) -> None:
    if value is not None and not callable(getattr(value, method, None)):
        raise SettingsError(f"The {what} must have the method {method}, which {value!r:.80} lacks.")


def require_tool_name(name: object) -> None:
    if not (isinstance(name, str) and re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,63}", name)):
        raise SettingsError(
            f"{name!r} can't name a tool. Pass name=, with up to 64 ASCII letters, digits, '_' or '-'."
        )
