"""Going on with a run that another process left: one that waits for the user, or one that crashed."""

import shlex
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager

from tenuto.config.build import model_name
from tenuto.core.result import Pending
from tenuto.core.tool import Approval
from tenuto.session.conversations import read_state
from tenuto.session.describe import call_line, pending_lines
from tenuto.session.interaction import rule_for
from tenuto.session.session import Session
from tenuto.session.stored_settings import last_run, with_changes_of
from tenuto.terminal.chat import Chat
from tenuto.util.errors import SettingsError
from tenuto.util.secrets import without_password
from tenuto.workspace.environment import started_by

_LEAVES = "leaves it waiting"


async def resume_crashed(chat: Chat) -> None:
    if await chat.agrees_to_go_on("Resume that run"):
        async with _own_settings(chat) as session:
            await chat.converse(session.resume())


async def answer_waiting(chat: Chat, conversation: str) -> None:
    """Ask what the run waits for, and go on with the answers. What the user skips goes on waiting."""
    state = await read_state(chat.session.store, conversation)
    pending = state.pending()
    if started_by(conversation):
        raise SettingsError("A run's own commands can't answer for it. Use another terminal.")
    # A program's run needs its own tools, and one on a shared journal may belong to a fleet's workers.
    if "settings" not in state.run.metadata or chat.session.settings.journal_is_url:
        journal = chat.session.settings.journal
        options = f" --journal {shlex.quote(without_password(str(journal)))}" if journal else ""
        hints = "\n".join(pending_lines(conversation, pending, options))
        chat.view.note(f"The app can't go on with this run. Use the program that started it, or:\n{hints}")
        return
    if not (asked := [each for each in pending if each.kind != "time"]):
        chat.view.note("\n".join(pending_lines(conversation, pending)))
        if not await chat.agrees_to_go_on("Try the provider now"):
            return
    async with _own_settings(chat) as session:
        replies = {each.id: await _ask(chat, conversation, each, rule_for(state, each.id)) for each in asked}
        answers = {key: reply for key, reply in replies.items() if reply is not None}
        if answers or not asked:
            await chat.converse(session.resume(answers=answers or None))
        else:
            chat.view.note(
                f"It still waits. To answer: /resume {conversation}. A new message drops its calls."
            )


async def _ask(chat: Chat, conversation: str, pending: Pending, rule: str) -> bool | str | None:
    if pending.kind != "approval":
        question = pending.preview or f"What is the result of `{call_line(pending.name, pending.arguments)}`?"
        return await chat.answer(question) or None
    request = Approval(
        call_id=pending.id,
        name=pending.name,
        arguments=pending.arguments,
        reason="",
        rule=rule,
        preview=pending.preview,
        conversation=conversation,
        context=None,
    )
    return await chat.ask_approval(request, escape=_LEAVES)


@asynccontextmanager
async def _own_settings(chat: Chat) -> AsyncIterator[Session]:
    """The run keeps the check, the caps and the permissions that it began with, as in `tenuto resume`."""
    ours, mode, conversation = chat.session, chat.controller.mode, chat.session.conversation or ""
    settings = with_changes_of(await last_run(ours.store, conversation), ours.first_settings)
    async with aclosing(Session(settings, chat)) as session:
        await session.switch_model(model_name(settings))
        await session.open(conversation)
        chat.session = session
        chat.controller.set_mode(session.mode)
        try:
            yield session
        finally:
            chat.session = ours
            chat.controller.set_mode(mode)
            await ours.open(conversation)
