"""Events as JSON, for journals."""

import operator
from functools import cache, reduce

import msgspec

from tenuto.core.errors import JournalError
from tenuto.core.events import STORED, VERSION, Event
from tenuto.core.secrets import redact_json

_encode = msgspec.json.Encoder().encode
_NEWER = "A newer version of Tenuto wrote this conversation. Upgrade Tenuto to open it."


class _Header(msgspec.Struct):
    version: int


@cache
def _decoder() -> msgspec.json.Decoder[Event]:
    return msgspec.json.Decoder(reduce(operator.or_, STORED))


def encode_event(event: Event) -> bytes:
    return redact_json(_encode(event))


def decode_event(data: bytes | str) -> Event:
    try:
        event = _decoder().decode(data)
    except ValueError as error:
        raise JournalError(_NEWER if _is_newer(data) else f"An event is damaged: {error}") from error
    if event.version > VERSION:
        raise JournalError(_NEWER)
    return event


def _is_newer(data: bytes | str) -> bool:
    try:
        return msgspec.json.decode(data, type=_Header).version > VERSION
    except ValueError:
        return False
