"""Handling what the user sends, in order: a command, steering for the live run, or a new message."""

import asyncio
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from typing import Any

from tenuto.config.values import suggestion
from tenuto.terminal import commands
from tenuto.terminal.chat import Chat
from tenuto.terminal.controller import Controller
from tenuto.terminal.help import COMMANDS, as_command
from tenuto.terminal.model_picker import settle_model
from tenuto.terminal.render.lines import paragraphs
from tenuto.terminal.render.theme import BOLD, STRONG
from tenuto.util.errors import TenutoError
from tenuto.util.secrets import without_password

_AT_ANY_TIME = {"/help": commands.show_help, "/cost": commands.show_cost, "/context": commands.show_context}
_BETWEEN_RUNS = {
    "/model": commands.change_model,
    "/compact": commands.compact,
    "/undo": commands.undo_changes,
    "/clear": commands.clear,
    "/resume": commands.resume,
}


async def serve(controller: Controller, continue_last: bool) -> None:
    """Until it is cancelled. A run that is live then is interrupted, and its end recorded."""
    chat = controller.chat = Chat(controller)
    try:
        await _run_job(chat, _start(chat, continue_last))
        while True:
            while controller.inbox:
                await _run_job(chat, _handle(chat, controller.inbox.popleft()))
            controller.wake.clear()
            await controller.wake.wait()
    finally:
        if controller.job:
            if not chat.session.interrupt():
                controller.job.cancel()
            await asyncio.wait([controller.job])
        await chat.session.aclose()


async def _run_job(chat: Chat, work: Coroutine[Any, Any, None]) -> None:
    """Run one job. Meanwhile, steering and the commands that only show something still work."""
    controller = chat.controller
    job = controller.job = asyncio.create_task(work)
    job.add_done_callback(lambda _: controller.wake.set())
    while not job.done():
        controller.wake.clear()
        await _during_run(chat)
        await controller.wake.wait()
    controller.job = None
    chat.transcript.begin("")
    controller.view.changed()
    if job.cancelled():
        return controller.view.note("Interrupted.")
    with _reported(chat):
        return job.result()


async def _during_run(chat: Chat) -> None:
    inbox = chat.controller.inbox
    for typed in list(inbox):
        if not chat.session.run or typed not in inbox:
            return
        name = (as_command(typed) or [""])[0]
        if name in _BETWEEN_RUNS:
            continue
        place = inbox.index(typed)
        del inbox[place]
        with _reported(chat, typed):
            if name:
                await _handle(chat, typed)
            elif place or not _steer(chat, typed):  # A message never overtakes what was sent before it.
                inbox.insert(place, typed)


def _steer(chat: Chat, typed: str) -> bool:
    """False if it must wait for its own turn: steering carries no images, and a run may just end."""
    text, images = chat.compose(typed)
    return not images and chat.session.steer(text)


async def _start(chat: Chat, continue_last: bool) -> None:
    with _reported(chat):
        await settle_model(chat)
    if name := chat.session.conversation:
        if found := await chat.session.store.find(name):
            await commands.reopen(chat, found)
    elif continue_last and (known := await chat.session.conversations()):
        await commands.reopen(chat, known[0])
    elif continue_last:
        chat.view.note("This folder has no earlier conversation, so this is a new one.")


async def _handle(chat: Chat, typed: str) -> None:
    if command := as_command(typed):
        name, argument = command
        if not (handler := (_AT_ANY_TIME | _BETWEEN_RUNS).get(name)):
            raise TenutoError(
                f"There is no command {name}.{suggestion(name, COMMANDS) or ' /help lists them.'}"
            )
        chat.view.show(paragraphs((STRONG, "› "), BOLD, typed, chat.view.width()))
        return await handler(chat, argument)
    with _reported(chat, typed):
        if not chat.session.agent and not await settle_model(chat):
            raise TenutoError("No model is chosen, so nothing was sent. /model chooses one.")
        if not await chat.converse(*chat.compose(typed)):
            chat.view.draft += typed
    return None


@contextmanager
def _reported(chat: Chat, typed: str = "") -> Iterator[None]:
    """An error that the user can act on is shown, and the message that met it goes back to the prompt."""
    try:
        yield
    except (TenutoError, OSError) as error:
        chat.view.error(without_password(str(error)))
        chat.view.draft += "" if as_command(typed) else typed
