"""Telling the user that a run has ended or waits. The URLs are secrets, so no message quotes one."""

import json
import logging
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

from tenuto.core.result import Result
from tenuto.session.describe import closing_lines
from tenuto.util.errors import SettingsError, missing_extra
from tenuto.util.secrets import redact, without_password
from tenuto.util.text import one_line

RETRY_WAITS = (0.5, 1.0, 2.0)
ATTEMPT_SECONDS = 4.0


def check_urls(urls: Sequence[str]) -> None:
    """A URL that can't work is refused before the run, and not found out in the morning."""
    for number, url in enumerate(urls, 1):
        if _is_webhook(url) and not _has_host(url):
            raise SettingsError(f"{_name(number, url)} is not valid. Write it like https://HOST/PATH.")
        if not _is_webhook(url) and not _apprise(url):
            raise SettingsError(f"apprise can't use {_name(number, url)}. See its docs for that scheme.")


def notify(urls: Sequence[str], result: Result, lines: Sequence[str] = ()) -> list[str]:
    """Send to all the URLs at once. It blocks, and returns a warning for each that failed.

    `lines` stand in for the usual closing lines, in the short text.
    """
    lines = lines or closing_lines(result)
    senders = [
        partial(_post, url, result) if _is_webhook(url) else partial(_send_text, url, result, lines)
        for url in urls
    ]
    with ThreadPoolExecutor(max(len(urls), 1)) as pool:
        faults = list(pool.map(_with_retries, senders))
    return [
        f"Nothing reached {_name(number, url)}: {fault}."
        for number, (url, fault) in enumerate(zip(urls, faults, strict=True), 1)
        if fault
    ]


def _with_retries(send: Callable[[], str | None]) -> str | None:
    for wait in (0.0, *RETRY_WAITS):
        time.sleep(wait)
        try:
            if not (fault := send()):
                return None
        except Exception as error:
            fault = type(error).__name__  # Its message may quote the URL.
    return fault


def _post(url: str, result: Result) -> str | None:
    import httpx2

    line, headers = redact(json.dumps(result.to_dict())) + "\n", {"content-type": "application/json"}
    # Streamed, so that a reply which never ends isn't waited for.
    with httpx2.stream("POST", url, content=line, headers=headers, timeout=ATTEMPT_SECONDS) as response:
        return None if response.is_success else f"it answered with status {response.status_code}"


def _send_text(url: str, result: Result, lines: Sequence[str]) -> str | None:
    title = f"Tenuto: {result.stop_reason.replace('_', ' ')}"
    said = one_line(result.error or result.answer, 300)
    body = without_password("\n".join(filter(None, [*lines, said])))
    return None if _apprise(url).notify(body, title, body_format="text") else "apprise could not send it"


def _apprise(url: str) -> Any:
    try:
        import apprise
    except ImportError:
        raise missing_extra("notify") from None
    logging.getLogger("apprise").disabled = True  # Its warnings quote parts of the URL.
    return apprise.Apprise(url)


def _is_webhook(url: str) -> bool:
    return url.lower().startswith(("http://", "https://"))


def _has_host(url: str) -> bool:
    import httpx2

    try:
        return bool(httpx2.URL(url).host)
    except httpx2.InvalidURL:
        return False


def _name(number: int, url: str) -> str:
    """The config's URLs are counted first, then those of --notify."""
    return f"notify URL {number} ({url.partition(':')[0]}://...)"
