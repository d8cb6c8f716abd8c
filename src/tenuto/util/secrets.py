"""Keeping keys out of journals, logs, exports and child processes.

A known key is replaced by a marker with its variable's name, as `[redacted:GITHUB_TOKEN]`. The name lets a
file tool put the right key back.
"""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote

REDACTED = "[redacted]"
"""For a password in a URL and in stored settings. The first release wrote it for every key."""
MARKER = re.compile(r"\[redacted:([\w.-]+)\]")
SHORTEST = 8
_SECRET_NAME = re.compile(
    r"(?:KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL|COOKIE)S?(?:$|[_\d])"
    r"|(?:^|_)(?:PASS|PAT|AUTH|AUTHORIZATION|DSN|JWT)(?:$|_)|_PWD$",
    re.IGNORECASE,
)
_PLAINLY_SECRET_NAME = re.compile(
    r"(?:PASSWORD|PASSWD|PASSPHRASE|SECRET|TOKEN|AUTHORIZATION|_PASS|_PWD|_PAT"
    r"|(?:API|ACCESS|SECRET|PRIVATE|SIGNING|ENCRYPTION|MASTER|LICENSE|AUTH)_?KEY)(?:_?\d+)?$",
    re.IGNORECASE,
)
_URL_PASSWORD = re.compile(r"(://[^/\s:@]*:)([^/\s]+)@")
_HOST = re.compile(r"\.?(?:[a-z\d-]{1,63}\.){1,8}[a-z]{2,12}(?::\d+)?")
_WORD = re.compile(r"(?:[A-Za-z][a-z]{,19}(?:[A-Z][a-z]{2,19})*|[A-Z]{2,20})?(?:\d{1,8}[a-z]{,2})?")
_PLACEHOLDER = re.compile(
    r"(?i)password|change_?me|placeholder|postgres|postgresql|localhost|anthropic|lm-?studio|anything|disabled"
    r"|not.(?:needed|set|used)|required|example|default|secret|test|x+|\*+"
)
"""What people put where a key is asked for and none is needed. Hiding it would only mangle text."""


@dataclass(frozen=True, slots=True)
class _Known:
    """Replaced whole when a key is added, so that other threads need no lock."""

    names: dict[str, str]
    """By value."""
    in_json: tuple[bytes, ...]

    def pattern(self) -> re.Pattern[str]:
        # A password that is a word or a number must not match inside a longer one.
        values = sorted(self.names, key=len, reverse=True)
        forms = (rf"\b{v}\b" if v.isalpha() or v.isdigit() else re.escape(v) for v in values)
        return re.compile("|".join([MARKER.pattern, *forms]))


_known = _Known({}, ())


def looks_secret(name: str, value: str = "") -> bool:
    """Whether an environment variable should be kept from child processes. A loose match is enough."""
    return bool(_SECRET_NAME.search(name) or _URL_PASSWORD.search(value))


def remember(secret: str | None, name: str = "secret") -> None:
    """Have `redact` hide a key that a program passed in. A word or a number is taken for a placeholder."""
    if secret and not re.fullmatch(r"[A-Za-z][a-z]{,11}|[A-Z]{,12}|[a-z]+(?:_[a-z]+)+|[\d.]+", secret):
        _add(secret, name, rename=False)


def remember_from(environ: Mapping[str, str]) -> None:
    for name, value in environ.items():
        remember_variable(name, value)


def remember_variable(name: str, value: str) -> None:
    """Have `redact` hide the value, if the name plainly says that it is secret, or if both suggest it."""
    value, spelling = value.strip(), name.replace("-", "_")
    if url := _URL_PASSWORD.search(value):
        for password in {url[2], unquote(url[2])}:
            if len(password) >= SHORTEST and not _is_ordinary(password):
                _add(password, name)
            elif not _PLACEHOLDER.fullmatch(password):
                _add(url[0].strip(":/@"), name)  # With the user's name, since alone it is a common word.
    elif _PLAINLY_SECRET_NAME.search(spelling):
        is_path = value.startswith(("/", "~/", "./")) and os.path.exists(os.path.expanduser(value))
        if not is_path and value.lower() not in name.lower().split("_"):
            _add(value, name)
    elif _SECRET_NAME.search(spelling) and len(value) >= 12 and not _is_ordinary(value):
        _add(value, name)


def _is_ordinary(value: str) -> bool:
    """A host name, a path, a slug or a word."""
    if value.startswith(("~/", "./", "../")) or (value.startswith("/") and not re.search(r"[+=]", value)):
        return True
    return bool(_HOST.fullmatch(value)) or all(map(_WORD.fullmatch, re.split(r"[\W_]+", value)))


def _add(value: str, name: str, *, rename: bool = True) -> None:
    global _known
    name = re.sub(r"[^\w.-]", "_", name, flags=re.ASCII).strip("-") or "secret"
    is_new = value not in _known.names or (rename and _known.names[value] == "secret")
    if is_new and len(value) >= SHORTEST and not _PLACEHOLDER.fullmatch(value):
        forms = {
            json.dumps(value, ensure_ascii=only)[1:-1].encode(errors="replace") for only in (True, False)
        }
        _known = _Known(_known.names | {value: name}, (*_known.in_json, *forms))
        # A search shows a private key one line at a time.
        for number, line in enumerate(value.split("\n") if "\n" in value else (), 1):
            if not _is_ordinary(line.strip()):
                _add(line.strip(), f"{name}.{number}")


def redact(text: str, marker: str = "[redacted:{}]") -> str:
    known = _known
    if not any(map(text.__contains__, known.names)):
        return text
    return known.pattern().sub(
        lambda found: found[0] if found[1] else marker.format(known.names[found[0]]), text
    )


def redact_json(data: bytes) -> bytes:
    """For a key that reached an event by way of a reply or a call's arguments. Only strings are changed."""
    if not any(map(data.__contains__, _known.in_json)):
        return data
    return json.dumps(_redacted(json.loads(data)), separators=(",", ":")).encode()


def _redacted(value: Any) -> Any:
    if isinstance(value, dict):
        # A field's name stays, even if someone's password is the same word.
        return {k if re.fullmatch("[a-z_]+", k) else redact(k): _redacted(v) for k, v in value.items()}
    if isinstance(value, list):
        return [_redacted(item) for item in value]
    return redact(value) if isinstance(value, str) else value


def without_password(text: str) -> str:
    """Redact a message or a setting, which may quote a URL. Nothing is ever restored from it."""
    return _URL_PASSWORD.sub(rf"\1{REDACTED}@", redact(text, REDACTED))


def redacted_names(text: str) -> list[str]:
    """The variables whose markers are in the text."""
    return [name for name in MARKER.findall(text) if name in _known.names.values()]


def restore(text: str, original: str) -> str:
    """Put back the keys that `original` holds, in place of their markers.

    Raises LookupError with a marker that stands for no key in `original`, unless it has that very marker.
    """

    def value_of(marker: re.Match[str]) -> str:
        values = [value for value in held if _known.names[value] == marker[1]]
        if len(values) == 1 and marker[0] not in original:
            return values[0]
        if values or marker[0] not in original:
            raise LookupError(marker[0])
        return marker[0]

    if "[redacted" not in text:
        return text
    held = {found[0] for found in _known.pattern().finditer(original) if not found[1]}
    if held and REDACTED in text and REDACTED not in original:
        raise LookupError(REDACTED)
    return MARKER.sub(value_of, text)
