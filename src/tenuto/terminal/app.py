"""The app's start and end. The prompt comes first, and all that is slow to import loads behind it."""

import asyncio
import importlib
import logging
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout, suppress
from pathlib import Path
from typing import Any, TextIO, cast

from tenuto.config.settings import Settings
from tenuto.terminal.controller import Controller
from tenuto.terminal.input.editor import Editor
from tenuto.terminal.render.lines import clipped
from tenuto.terminal.render.theme import DIM, STRONG
from tenuto.terminal.screen.screen import Screen
from tenuto.terminal.screen.view import View
from tenuto.util.errors import SettingsError
from tenuto.util.streams import LineCatcher
from tenuto.util.tasks import cancel, in_thread, run_to_end

SHUTDOWN_SECONDS = 8.0
"""Seconds that a live run has to record its end. Then its processes are killed."""
_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


def main(settings: Settings, continue_last: bool) -> None:
    if settings.conversation and continue_last:
        raise SettingsError("--continue and --conversation each name a conversation. Give one of them.")
    if os.environ.get("TERM") == "dumb":
        raise SettingsError(
            'The app needs a terminal that can move its cursor. Here, use: tenuto run "PROMPT".'
        )
    try:
        number = run_to_end(_run(settings, continue_last, sys.stdout))
    finally:
        if "tenuto.agent" in sys.modules:
            from tenuto.workspace.orphans import kill_descendants

            kill_descendants()
    if number:
        sys.exit(128 + number)


async def _run(settings: Settings, continue_last: bool, terminal: TextIO) -> int:
    """Returns the signal that ended it, if one did."""
    view = View()
    editor = Editor(settings.workspace, view)
    controller = Controller(settings, view, editor.pastes.expand)
    screen = Screen(editor, controller, terminal)
    stopped = _stop_on_faults_and_signals()
    _greet(view, settings)

    async def work() -> None:
        await screen.drawn.wait()
        dispatch = await in_thread(importlib.import_module, "tenuto.terminal.dispatch")
        await dispatch.serve(controller, continue_last)

    with _stray_output_shown(view, settings.log_level):
        drawing, working = asyncio.create_task(screen.run()), asyncio.create_task(work())
        endings: list[asyncio.Future[Any]] = [
            drawing,
            working,
            stopped,
            asyncio.create_task(controller.leaving.wait()),
        ]
        done, _ = await asyncio.wait(endings, return_when=asyncio.FIRST_COMPLETED)
        await cancel([working], SHUTDOWN_SECONDS)
        await cancel([drawing], 1.0)
    if controller.chat and (session := controller.chat.session).conversation and session.meter.window:
        view.note(f"To go on: tenuto --conversation {session.conversation}")
    screen.print_rest()
    for ending in done:
        ending.result()
    return stopped.result() if stopped.done() else 0


def _greet(view: View, settings: Settings) -> None:
    folder = settings.workspace
    with suppress(ValueError, RuntimeError):
        folder = "~" / folder.relative_to(Path.home())
    view.show([clipped([(STRONG, "♩ Tenuto"), (DIM, f"  {folder}")], view.width())])
    for warning in settings.warnings:
        view.warn(warning)


def _stop_on_faults_and_signals() -> asyncio.Future[int]:
    """A fault in a key's handler or in drawing ends the app in good order, as a signal does."""
    loop = asyncio.get_running_loop()
    stopped: asyncio.Future[int] = loop.create_future()

    def on_signal(number: int) -> None:
        if not stopped.done():
            stopped.set_result(number)

    def on_fault(_: object, context: dict[str, Any]) -> None:
        if "handle" in context and "exception" in context and not stopped.done():
            stopped.set_exception(context["exception"])
        else:  # A library's abandoned task or generator, which harms nothing.
            logging.getLogger("tenuto").debug(context["message"], exc_info=context.get("exception"))

    for number in _SIGNALS:
        loop.add_signal_handler(number, on_signal, number)
    loop.set_exception_handler(on_fault)
    return stopped


@contextmanager
def _stray_output_shown(view: View, level: str | None) -> Iterator[None]:
    """A print or a log line, from any thread, would otherwise land in the middle of the live area."""
    loop = asyncio.get_running_loop()

    def show(line: str) -> None:
        with suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(view.note, line)

    catcher = cast(TextIO, LineCatcher(show))
    handler, logger = logging.StreamHandler(catcher), logging.getLogger("tenuto")
    handler.addFilter(lambda record: bool(level) or not hasattr(record, "event"))
    logger.handlers, logger.propagate = [handler], False
    logger.setLevel((level or "warning").upper())
    with redirect_stdout(catcher), redirect_stderr(catcher):
        yield
