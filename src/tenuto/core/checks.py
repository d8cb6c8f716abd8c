"""Checks of what a program hands to an Agent. Each raises SettingsError."""

import math

from tenuto.core.errors import SettingsError
from tenuto.core.limits import MB, PROMPT_BYTES

LONGEST_ID = 200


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


def check_text(text: object, what: str) -> None:
    if not isinstance(text, str):
        raise SettingsError(f"The {what} must be text, not {type(text).__name__}.")
    if len(text) > PROMPT_BYTES or len(text.encode(errors="replace")) > PROMPT_BYTES:
        raise SettingsError(
            f"The {what} is larger than {PROMPT_BYTES // MB} MB. Put it in a file, for a tool."
        )
    if not text.strip("\0").strip():
        raise SettingsError(f"The {what} is empty. Say what the agent should do.")


def check_conversation(name: object) -> None:
    if not isinstance(name, str) or not name.strip() or len(name) > LONGEST_ID or not name.isprintable():
        raise SettingsError(
            f"A conversation's id must be 1 to {LONGEST_ID} printable characters, not {name!r:.220}."
        )
