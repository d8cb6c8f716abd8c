"""The server's process: its streams, its log and its end."""

import asyncio
import logging
import os
import signal
import stat
import sys
from collections.abc import Mapping
from contextlib import aclosing, suppress
from typing import Any, cast

import acp
from acp.core import DEFAULT_STDIO_BUFFER_LIMIT_BYTES

from tenuto.acp.server import Server
from tenuto.config.load import load_settings
from tenuto.util.errors import SettingsError
from tenuto.util.tasks import run_to_end
from tenuto.workspace.orphans import kill_descendants


def serve(flags: Mapping[str, Any], plan: bool) -> int:
    """Serve until the editor closes standard input, or a signal comes. Returns the exit status."""
    modes = [os.fstat(descriptor).st_mode for descriptor in (0, 1)]
    if not all(stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode) for mode in modes):
        raise SettingsError(
            "`tenuto acp` talks to an editor through pipes, so add it to your editor as an agent server. "
            "To work in a terminal, run `tenuto`."
        )
    handler, logger = logging.StreamHandler(), logging.getLogger("tenuto")
    logger.handlers, logger.propagate = [handler], False
    logger.setLevel((load_settings(flags).log_level or "warning").upper())
    try:
        return run_to_end(_serve(flags, plan))
    finally:
        kill_descendants()


async def _serve(flags: Mapping[str, Any], plan: bool) -> int:
    reader, writer = await _private_streams()
    status = 0

    def stop(number: int) -> None:
        nonlocal status
        status = 128 + number
        listening.cancel()

    async with aclosing(Server(flags, plan)) as server:
        agent = cast(acp.Agent, server)  # A method that it lacks gets "method not found".
        listening = asyncio.create_task(acp.run_agent(agent, writer, reader, observers=[server.observe]))
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            asyncio.get_running_loop().add_signal_handler(number, stop, number)
        with suppress(asyncio.CancelledError, ConnectionError):
            await listening
    return status


async def _private_streams() -> tuple[asyncio.StreamReader, asyncio.StreamWriter]:
    """Move the protocol off descriptors 0 and 1, so that no library or child process can disturb it."""
    standard = sys.stdin, sys.stdout
    sys.stdin, sys.stdout = os.fdopen(os.dup(0)), os.fdopen(os.dup(1), "w")
    try:
        streams = await acp.stdio_streams(limit=DEFAULT_STDIO_BUFFER_LIMIT_BYTES)
    finally:
        sys.stdin, sys.stdout = standard
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    os.dup2(2, 1)
    return streams
