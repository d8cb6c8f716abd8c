"""The variables that a command gets, and those that are withheld from it."""

import hashlib
import os
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

from tenuto.permissions.rules import wildcard_match
from tenuto.util.errors import SettingsError
from tenuto.util.secrets import looks_secret

_NAME = re.compile(r"[A-Za-z_*][A-Za-z0-9_*]*")
_FOR_TENUTO = re.compile(
    r"TENUTO_.*|OTEL_.*|GIT_CONFIG_.*|SSH_AUTH_SOCK"
    r"|(?:OPENAI|ANTHROPIC|GEMINI|GOOGLE|OPENROUTER|OLLAMA|GROQ|DEEPSEEK|MISTRAL|XAI)_API_KEY"
)
"""Nearly every user has one of these, and few projects need it."""
_MOST_NAMES = 12
_is_secret = lru_cache(maxsize=1024)(looks_secret)


def check_name(name: str) -> str:
    if not isinstance(name, str) or not _NAME.fullmatch(name):
        # A value after the name may be a secret, so it isn't quoted.
        shown = str(name).partition("=")[0][:80] + ("=..." if "=" in str(name) else "")
        raise SettingsError(
            f"{shown!r} is not a variable's name. --pass-env (pass_env) takes a name with no value, "
            "such as DATABASE_URL, or a pattern such as 'AWS_*'."
        )
    return name


def child_environment(extra: Mapping[str, str] | None = None, passed: Sequence[str] = ()) -> dict[str, str]:
    """Tenuto's own variables without the secret ones, unless `passed` names them."""
    variables = dict(os.environ)
    for name in _withheld(variables, passed):
        del variables[name]
        if name.startswith("GIT_CONFIG_"):
            # Git refuses to start if it is promised more GIT_CONFIG_KEY_n than it finds.
            variables.pop("GIT_CONFIG_COUNT", None)
    return variables | dict(extra or {})


def withheld(passed: Sequence[str], mentioned_in: str = "") -> list[str]:
    """The names that a project may miss, with those that the text mentions first."""
    names = sorted(_withheld(os.environ, passed))
    mentioned = [name for name in names if name in mentioned_in]
    return mentioned + [name for name in names if name not in mentioned and not _FOR_TENUTO.fullmatch(name)]


def listed(names: Sequence[str]) -> str:
    more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(names[:_MOST_NAMES]) + more


def run_marker(conversation: str) -> str:
    """The variable that every command of this conversation has."""
    return f"_TENUTO_RUN_{hashlib.sha256(conversation.encode(errors='replace')).hexdigest()[:16]}"


def started_by(conversation: str) -> bool:
    """Whether one of its commands started this process. A command can unset the marker."""
    return run_marker(conversation) in os.environ


def _withheld(variables: Mapping[str, str], passed: Sequence[str]) -> list[str]:
    secret = [name for name, value in variables.items() if name == "TENUTO_NOTIFY" or _is_secret(name, value)]
    return [name for name in secret if not any(wildcard_match(pattern, name) for pattern in passed)]
