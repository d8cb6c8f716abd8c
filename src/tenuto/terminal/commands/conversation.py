"""The commands that change the conversation or its model. They wait until no run is live."""

from tenuto.conversations import with_progress
from tenuto.journal.store import Conversation
from tenuto.session.conversations import resolve
from tenuto.session.describe import counted
from tenuto.session.figures import ago
from tenuto.session.prompts import title
from tenuto.terminal.chat import Chat
from tenuto.terminal.input.question import Choice, Question
from tenuto.terminal.model_picker import choose_model
from tenuto.terminal.screen.transcript import COMPACTING, Transcript
from tenuto.terminal.unfinished import answer_waiting, resume_crashed
from tenuto.util.text import one_line


async def change_model(chat: Chat, name: str) -> None:
    if name:
        await chat.session.switch_model(name)
        chat.view.note(f"Using {name}.")
    else:
        await choose_model(chat, "Choose a model:")


async def compact(chat: Chat, _: str) -> None:
    chat.transcript.begin(COMPACTING)
    if not await chat.session.compact():
        chat.view.note("The conversation is too short to gain by a summary.")


async def clear(chat: Chat, _: str) -> None:
    kept = f" To go back: /resume {chat.session.conversation}" if chat.session.conversation else ""
    chat.session.clear()
    chat.transcript = Transcript(chat.view)
    chat.view.note(f"This is a new conversation.{kept}")


async def resume(chat: Chat, name: str) -> None:
    if name:
        return await reopen(chat, await resolve(chat.session.store, name))
    if not (known := await chat.session.conversations()):
        return chat.view.note("This folder has no earlier conversation.")
    index = await chat.view.pick("Open a conversation:", [_as_choice(each) for each in known])
    return None if index is None else await reopen(chat, known[index])


async def reopen(chat: Chat, conversation: Conversation) -> None:
    view = chat.view
    view.note(f"Conversation {conversation.id}, last used {ago(conversation.updated)}.")
    await chat.load(conversation.id)
    if conversation.workspace not in (None, str(chat.session.settings.workspace)):
        view.warn(f"It was started in {conversation.workspace}. Its tools now work in this folder.")
    if conversation.status == "live":
        view.warn("Another process is running it. It takes no message here until that run ends.")
    elif conversation.status == "waiting":
        await answer_waiting(chat, conversation.id)
    elif conversation.status == "crashed":
        view.warn("Its last run crashed.")
        await resume_crashed(chat)


async def offer_waiting(chat: Chat) -> None:
    """A run that waits only for a time needs nobody, so it isn't offered."""
    session = chat.session
    found = [
        await with_progress(session.store, each)
        for each in await session.conversations()
        if each.status == "waiting"
    ]
    waiting = [each for each in found if any(pending.kind != "time" for pending in each.pending)]
    if not waiting or chat.controller.inbox:
        return
    choices = [*map(_as_choice, waiting), Choice("Not now", word="no")]
    heading = (
        f"{counted(len(waiting), 'run')} in this folder {'waits' if len(waiting) == 1 else 'wait'} for you."
    )
    index = await chat.view.ask(Question(heading, choices, unprompted=True, optional=True))
    if isinstance(index, int) and index < len(waiting):
        await reopen(chat, waiting[index])


def _as_choice(conversation: Conversation) -> Choice:
    state = (conversation.stop_reason or conversation.status).replace("_", " ")
    facts = [ago(conversation.updated), *[state] * (state != "completed"), conversation.id]
    return Choice(one_line(title(conversation.prompt), 40), detail=" · ".join(facts))
