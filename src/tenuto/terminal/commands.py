"""The commands that change something. They wait until no run is live."""

import time

from tenuto.cli.conversations import resolve
from tenuto.core.text import one_line
from tenuto.journal.store import Conversation
from tenuto.safety.checkpoints.plan import Plan
from tenuto.safety.checkpoints.undo import caveats, undo
from tenuto.terminal.choosing import choose_model
from tenuto.terminal.diffs import diff_lines
from tenuto.terminal.lines import Line, hanging, paragraphs
from tenuto.terminal.question import YES, Choice, Question
from tenuto.terminal.session import Session
from tenuto.terminal.theme import CAUTION, PLAIN
from tenuto.terminal.transcript import COMPACTING
from tenuto.terminal.turns import agreed_to_go_on, converse


async def change_model(session: Session, name: str) -> None:
    if name:
        await session.use_model(name)
        session.view.note(f"Using {name}.")
    else:
        await choose_model(session, "Choose a model:")


async def compact(session: Session, _: str) -> None:
    rewrite = None
    if session.conversation and session.agent:
        session.transcript.begin(COMPACTING)
        before = await session.store.find(session.conversation)
        rewrite = await session.agent.compact(session.conversation)
        async for page in session.store.read(session.conversation):
            for event in page:
                if before and event.seq > before.events:
                    session.apply(event)
    if not rewrite:
        session.view.note("The conversation is too short to gain by a summary.")


async def undo_changes(session: Session, _: str) -> None:
    async def confirm(plan: Plan) -> bool:
        def body(width: int) -> list[Line]:
            warnings = (paragraphs((CAUTION, "! "), PLAIN, line, width) for line in caveats(plan))
            diff = hanging(("", "  "), diff_lines(plan.diff, width - 2, names=True))
            return [*diff, *(line for lines in warnings for line in lines)]

        choices = [YES, Choice("No", "n", word="no")]
        return await session.view.ask(Question("Put these files back?", choices, body, unbidden=True)) == 0

    outcomes = (
        await undo(session.store, session.conversation, confirm=confirm) if session.conversation else []
    )
    lines = [line for outcome in outcomes for line in outcome.lines()]
    session.view.note("\n".join(lines) or "Nothing to put back: no run of this conversation changed a file.")


async def clear(session: Session, _: str) -> None:
    kept = f" To go back: /resume {session.conversation}" if session.conversation else ""
    session.forget()
    session.view.note(f"This is a new conversation.{kept}")


async def resume(session: Session, name: str) -> None:
    if name:
        return await reopen(session, await resolve(session.store, name))
    if not (known := await of_this_folder(session)):
        return session.view.note("This folder has no earlier conversation.")
    index = await session.view.pick("Open a conversation:", [_as_choice(each) for each in known])
    return None if index is None else await reopen(session, known[index])


async def of_this_folder(session: Session) -> list[Conversation]:
    here = str(session.settings.workspace)
    return [each for each in await session.store.conversations() if each.workspace == here]


async def reopen(session: Session, conversation: Conversation) -> None:
    view = session.view
    view.note(f"Conversation {conversation.id}, last used {_ago(conversation.updated)}.")
    await session.open(conversation.id)
    if conversation.workspace not in (None, str(session.settings.workspace)):
        view.warn(f"It was started in {conversation.workspace}. Its tools now work in this folder.")
    if conversation.status == "live":
        view.warn("Another process is running it. It takes no message here until that run ends.")
    elif conversation.status == "crashed":
        view.warn("Its last run crashed.")
        if session.agent and not session.desk.inbox and await agreed_to_go_on(session, "Resume that run"):
            await converse(session, None)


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
