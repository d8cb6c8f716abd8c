"""The commands that change something. They wait until no run is live."""

import time

from tenuto.journal.store import Conversation
from tenuto.session.conversations import resolve
from tenuto.terminal.chat import Chat
from tenuto.terminal.input.question import YES, Choice, Question
from tenuto.terminal.model_picker import choose_model
from tenuto.terminal.render.diffs import diff_lines
from tenuto.terminal.render.lines import Line, hanging, paragraphs
from tenuto.terminal.render.theme import CAUTION, PLAIN
from tenuto.terminal.screen.transcript import COMPACTING
from tenuto.terminal.turns import agreed_to_go_on, converse
from tenuto.util.text import one_line
from tenuto.workspace.checkpoints.plan import Plan
from tenuto.workspace.checkpoints.undo import caveats, undo


async def change_model(chat: Chat, name: str) -> None:
    if name:
        await chat.use_model(name)
        chat.view.note(f"Using {name}.")
    else:
        await choose_model(chat, "Choose a model:")


async def compact(chat: Chat, _: str) -> None:
    rewrite = None
    if chat.conversation and chat.agent:
        chat.transcript.begin(COMPACTING)
        before = await chat.store.find(chat.conversation)
        rewrite = await chat.agent.compact(chat.conversation)
        async for page in chat.store.read(chat.conversation):
            for event in page:
                if before and event.seq > before.events:
                    chat.apply(event)
    if not rewrite:
        chat.view.note("The conversation is too short to gain by a summary.")


async def undo_changes(chat: Chat, _: str) -> None:
    async def confirm(plan: Plan) -> bool:
        def body(width: int) -> list[Line]:
            warnings = (paragraphs((CAUTION, "! "), PLAIN, line, width) for line in caveats(plan))
            diff = hanging(("", "  "), diff_lines(plan.diff, width - 2, names=True))
            return [*diff, *(line for lines in warnings for line in lines)]

        choices = [YES, Choice("No", "n", word="no")]
        return await chat.view.ask(Question("Put these files back?", choices, body, unbidden=True)) == 0

    outcomes = await undo(chat.store, chat.conversation, confirm=confirm) if chat.conversation else []
    lines = [line for outcome in outcomes for line in outcome.lines()]
    chat.view.note("\n".join(lines) or "Nothing to put back: no run of this conversation changed a file.")


async def clear(chat: Chat, _: str) -> None:
    kept = f" To go back: /resume {chat.conversation}" if chat.conversation else ""
    chat.forget()
    chat.view.note(f"This is a new conversation.{kept}")


async def resume(chat: Chat, name: str) -> None:
    if name:
        return await reopen(chat, await resolve(chat.store, name))
    if not (known := await of_this_folder(chat)):
        return chat.view.note("This folder has no earlier conversation.")
    index = await chat.view.pick("Open a conversation:", [_as_choice(each) for each in known])
    return None if index is None else await reopen(chat, known[index])


async def of_this_folder(chat: Chat) -> list[Conversation]:
    here = str(chat.settings.workspace)
    return [each for each in await chat.store.conversations() if each.workspace == here]


async def reopen(chat: Chat, conversation: Conversation) -> None:
    view = chat.view
    view.note(f"Conversation {conversation.id}, last used {_ago(conversation.updated)}.")
    await chat.open(conversation.id)
    if conversation.workspace not in (None, str(chat.settings.workspace)):
        view.warn(f"It was started in {conversation.workspace}. Its tools now work in this folder.")
    if conversation.status == "live":
        view.warn("Another process is running it. It takes no message here until that run ends.")
    elif conversation.status == "crashed":
        view.warn("Its last run crashed.")
        if chat.agent and not chat.controller.inbox and await agreed_to_go_on(chat, "Resume that run"):
            await converse(chat, None)


def _as_choice(conversation: Conversation) -> Choice:
    state = (conversation.stop_reason or conversation.status).replace("_", " ")
    facts = [_ago(conversation.updated), *[state] * (state != "completed"), conversation.id]
    return Choice(one_line(conversation.prompt, 40), detail=" · ".join(facts))


def _ago(moment: float) -> str:
    seconds = time.time() - moment
    for size, unit in ((86400, "d"), (3600, "h"), (60, "m")):
        if seconds >= size:
            return f"{int(seconds // size)}{unit} ago"
    return "just now"
