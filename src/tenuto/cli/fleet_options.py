"""What `worker` and `submit` share."""

import logging
from collections.abc import Callable
from typing import Any

import click

from tenuto.config import values
from tenuto.util.errors import SettingsError
from tenuto.util.secrets import without_password
from tenuto.util.text import one_line


def parsed_by(parse: values.Parser) -> Callable[[click.Context, click.Parameter, Any], Any]:
    def callback(context: click.Context, option: click.Parameter, value: Any) -> Any:
        try:
            return None if value is None else parse(value)
        except ValueError as error:
            raise SettingsError(values.refusal(option.opts[0], error, value)) from None

    return callback


temporal_option = click.option(
    "--temporal",
    metavar="HOST:PORT",
    help="Temporal's address. Default: TEMPORAL_ADDRESS, or localhost:7233.",
)
queue_option = click.option(
    "--queue",
    default="tenuto",
    envvar="TENUTO_QUEUE",
    metavar="NAME",
    callback=parsed_by(values.text),
    help="The task queue. Default: tenuto.",
)


class _Lines(logging.Handler):
    def __init__(self, write: Callable[[str], object]) -> None:
        super().__init__()
        self._write = write

    def emit(self, record: logging.LogRecord) -> None:
        self._write(one_line(without_password(record.getMessage()), 2_000))


def send_fleet_log(level: str | None, write: Callable[[str], object]) -> None:
    """The fleet's own lines always show. Those of each run's steps need a level."""
    for name, default in (("tenuto", "critical"), ("tenuto.fleet", "info")):
        logger = logging.getLogger(name)
        logger.propagate, logger.handlers = False, [_Lines(write)]
        logger.setLevel((level or default).upper())
    for name in ("temporalio", "psycopg"):  # What they report, the fleet's lines say with no traceback.
        logging.getLogger(name).addHandler(_Lines(write) if level == "debug" else logging.NullHandler())
