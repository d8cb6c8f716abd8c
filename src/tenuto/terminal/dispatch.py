"""Handling what the user sends, in order: a command, steering for the live run, or a new message."""

import asyncio
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager
from typing import Any

from tenuto.config.values import suggestion
from tenuto.terminal.chat import Chat
from tenuto.terminal.commands import conversation, reports, undo
from tenuto.terminal.controller import Controller
from tenuto.terminal.help import COMMANDS, as_command
from tenuto.terminal.model_picker import settle_model
from tenuto.terminal.render.lines import paragraphs
from tenuto.terminal.render.theme import BOLD, STRONG
from tenuto.util.errors import TenutoError
from tenuto.util.secrets import without_password

_AT_ANY_TIME = {
    "/help": reports.show_help,
    "/cost": reports.show_cost,
    "/context": reports.show_context,
    "/diff": reports.show_diff,
    "/jobs": reports.show_jobs,
    "/output": reports.show_output,
}
_BETWEEN_RUNS = {
    "/model": conversation.change_model,
    "/compact": conversation.compact,
    "/clear": conversation.clear,
    "/resume": conversation.resume,
    "/undo": undo.undo,
    "/rewind": undo.rewind,
}


async def serve(controller: Controller, continue_last: bool) -> None:
    """Serve until cancelled. A run that is live then is interrupted, and its end recorded."""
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
        name = (_as_command(chat, typed) or [""])[0]
        if typed not in inbox or name in _BETWEEN_RUNS or typed.startswith("!"):
            continue
        if not chat.session.run and not (name in _AT_ANY_TIME and chat.view.question):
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
    await chat.find_skills()
    with _reported(chat):
        await settle_model(chat)
    if name := chat.session.conversation:
        if found := await chat.session.store.find(name):
            await conversation.reopen(chat, found)
    elif continue_last and (known := await chat.session.conversations()):
        await conversation.reopen(chat, known[0])
    elif continue_last:
        chat.view.note("This folder has no earlier conversation, so this is a new one.")
    else:
        await conversation.offer_waiting(chat)


async def _handle(chat: Chat, typed: str) -> None:
    if typed.startswith("!"):
        return await chat.run_command(chat.controller.expand(typed[1:]).strip())
    if command := _as_command(chat, typed):
        name, argument = command
        if not (handler := (_AT_ANY_TIME | _BETWEEN_RUNS).get(name)):
            hint = suggestion(name, [*COMMANDS, *chat.view.skills]) or " /help lists them."
            chat.view.draft += typed if argument else ""  # It may be a message, such as "/tmp is full".
            raise TenutoError(f"There is no command {name}.{hint}")
        if name != "/output":
            chat.view.show(paragraphs((STRONG, "› "), BOLD, typed, chat.view.width()))
        return await handler(chat, argument)
    with _reported(chat, typed):
        if not chat.session.agent and not await settle_model(chat):
            raise TenutoError("No model is chosen, so nothing was sent. /model chooses one.")
        if not await chat.converse(chat.session.send(*chat.compose(typed))):
            chat.view.draft += typed
        await chat.find_skills()
    return None


def _as_command(chat: Chat, typed: str) -> tuple[str, str] | None:
    """A skill's name begins a message."""
    command = as_command(typed)
    return None if command and command[0] in chat.view.skills else command


@contextmanager
def _reported(chat: Chat, typed: str = "") -> Iterator[None]:
    """An error that the user can act on is shown, and the message that met it goes back to the prompt."""
    try:
        yield
    except (TenutoError, OSError) as error:
        chat.view.error(without_password(str(error)))
        chat.view.draft += "" if _as_command(chat, typed) else typed
