"""The prompt of a headless run: its argument, piped input, and attached files."""

import os
import select
import time
from collections.abc import Callable, Sequence
from typing import Any

from tenuto.core.limits import PROMPT_BYTES
from tenuto.util.errors import SettingsError
from tenuto.util.text import MB, decode, encodable

STDIN_WAIT = 2.0
"""Seconds that piped input has to begin in, when there is a prompt without it."""


def read_prompt(argument: str | None, *, give_up_at: float | None, warn: Callable[[str], None]) -> str:
    """An open pipe that stays silent until `give_up_at` is left alone. With no argument, it is waited for."""
    typed = "" if argument in (None, "-") else decode_argument(argument or "")
    if argument == "-" or ((argument is None or give_up_at is None) and not os.isatty(0)):
        piped = _read_to_end(warn)
    elif give_up_at is None or os.isatty(0):
        piped = b""
    elif _readable(max(give_up_at - time.monotonic(), 0)):
        piped = _read_to_end(warn)
    else:
        warn("Standard input is open but silent, so it isn't read. Pass --wait-for-stdin, or < /dev/null.")
        piped = b""
    prompt = "\n\n".join(part for part in (typed, encodable(decode(piped))) if part.strip())
    if not prompt:
        raise SettingsError('The prompt is empty. Give one, as in tenuto run "PROMPT", or pipe it in.')
    return prompt


def read_attachments(paths: Sequence[str]) -> dict[str, list[Any]]:
    """The files of --with-file, as the arguments of a run."""
    if not paths:
        return {}
    from tenuto.core.content.attachments import PDF_BYTES, attachment

    files = []
    for path in paths:
        try:
            with open(os.path.expanduser(path), "rb") as file:
                files.append(attachment(file.read(PDF_BYTES + 1), os.path.basename(path)))
        except OSError as error:
            raise SettingsError(f"Can't read --with-file {path}: {error.strerror}.") from error
    return {"files": files}


def decode_argument(argument: str) -> str:
    """Bytes that aren't UTF-8 reach Python as lone surrogates."""
    return encodable(decode(os.fsencode(argument)))


def _readable(seconds: float | None) -> bool:
    return bool(select.select([0], [], [], seconds)[0])


def _read_to_end(warn: Callable[[str], None]) -> bytes:
    data, said = bytearray(), os.isatty(0)
    while len(data) <= PROMPT_BYTES:
        if not _readable(None if said else 5 * STDIN_WAIT):
            warn("Still waiting for standard input to end.")
            said = True
            continue
        try:
            chunk = os.read(0, MB)
        except OSError as error:
            if data:
                raise SettingsError(f"Can't read standard input: {error.strerror}.") from error
            chunk = b""  # As under nohup, which opens it for writing.
        if not chunk:
            return bytes(data)
        data += chunk
    raise SettingsError(
        f"The prompt is larger than {PROMPT_BYTES // MB} MB. Save it in the workspace, and name that file."
    )
