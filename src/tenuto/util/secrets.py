"""Keeping keys out of journals, logs, exports and child processes."""

import re
from collections.abc import Mapping

REDACTED = "[redacted]"
_SECRET_NAME = re.compile(
    r"(?:KEY|TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL|COOKIE)S?(?:$|[_\d])"
    r"|(?:^|_)(?:PASS|PAT|AUTH|AUTHORIZATION|DSN|JWT)(?:$|_)|_PWD$",
    re.IGNORECASE,
)
_URL_PASSWORD = re.compile(r"(://[^/\s:@]*:)[^/\s]+@")
_PLAIN = re.compile(r"[a-z]{,12}|[a-z]+(?:_[a-z]+)+|[\d.]+")
_known: tuple[str, ...] = ()


def looks_secret(name: str, value: str = "") -> bool:
    """Whether an environment variable should be kept from child processes."""
    return bool(_SECRET_NAME.search(name) or _URL_PASSWORD.search(value))


def remember(secret: str | None) -> None:
    """Have `redact` hide this value. Words and numbers are placeholders: hiding them would mangle text."""
    global _known
    if secret and len(secret) >= 8 and secret not in _known and not _PLAIN.fullmatch(secret):
        _known = tuple(sorted((*_known, secret), key=len, reverse=True))


def remember_from(environ: Mapping[str, str]) -> None:
    """Remember the variables whose name and value both look like a key's."""
    for name, value in environ.items():
        if len(value) >= 12 and value[0] not in "/~." and not value.isalpha() and _SECRET_NAME.search(name):
            remember(value.strip())


def redact(text: str) -> str:
    for secret in _known:
        text = text.replace(secret, REDACTED)
    return text


def redact_json(data: bytes) -> bytes:
    """The last net, for a key that reached an event by way of a prompt, a reply or a call's arguments."""
    for secret in _known:
        data = data.replace(secret.encode(errors="replace"), REDACTED.encode())
    return data


def without_password(text: str) -> str:
    """Redact a message that may quote a URL."""
    return _URL_PASSWORD.sub(rf"\1{REDACTED}@", redact(text))
