"""A command that the user runs between messages."""

import asyncio
import os
import time
from collections.abc import Callable

from tenuto.core.events import Event, ToolFinished, ToolProgress, ToolStarted
from tenuto.core.result import CallState
from tenuto.session.prompts import COMMAND_CHARS, USER_COMMAND
from tenuto.workspace.local import LocalWorkspace


async def run_command(workspace: LocalWorkspace, command: str, listener: Callable[[Event], None]) -> None:
    """The listener gets the events of a call, and always its end. They are not stored."""
    call_id, began, text = f"user-{os.urandom(4).hex()}", time.monotonic(), ""

    def on_output(piece: str) -> None:
        nonlocal text
        text = (text + piece)[-COMMAND_CHARS:]
        listener(ToolProgress(call_id, piece))

    state: CallState = "error"
    listener(ToolStarted(call_id, USER_COMMAND, {"command": command}, False))
    try:
        status, text = await workspace.run_for_user(command, on_output)
        state, text = ("error", f"{text.rstrip()}\n[exit status {status}]") if status else ("ok", text)
    except asyncio.CancelledError:
        state, text = "interrupted", f"{text.rstrip()}\n[interrupted]"
        raise
    finally:
        listener(ToolFinished(call_id, USER_COMMAND, state, text.lstrip("\n"), (), time.monotonic() - began))
