"""Logging an exception without the keys that it may hold."""

import logging
import traceback

from tenuto.util.secrets import redact, without_password

logger = logging.getLogger("tenuto")


def log_traceback(level: int, message: str, error: BaseException) -> None:
    """An exception that holds a key is logged as redacted text, since handlers would print it as it is."""
    if logger.isEnabledFor(level):
        text = "".join(traceback.format_exception(error))
        if (safe := without_password(redact(text))) == text:
            logger.log(level, "%s", message, exc_info=error)
        else:
            logger.log(level, "%s\n%s", message, safe.rstrip())
