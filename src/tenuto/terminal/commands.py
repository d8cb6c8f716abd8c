"""The slash commands."""

import json
import time
from collections.abc import Iterable

from tenuto.context.tokens import message_tokens, text_tokens
from tenuto.core.usage import Spend
from tenuto.journal.store import Conversation
from tenuto.session.conversations import read_state, resolve
from tenuto.session.figures import cents
from tenuto.terminal.chat import Chat
from tenuto.terminal.help import COMMANDS, KEYS
from tenuto.terminal.input.question import YES, Choice, Question
from tenuto.terminal.model_picker import choose_model
from tenuto.terminal.render.diffs import diff_lines
from tenuto.terminal.render.lines import Line, hanging, paragraphs
from tenuto.terminal.render.theme import ACCENT, BOLD, CAUTION, DIM, PLAIN
from tenuto.terminal.screen.transcript import COMPACTING, Transcript
from tenuto.util.text import one_line
from tenuto.workspace.checkpoints.plan import Plan
from tenuto.workspace.checkpoints.undo import caveats

BAR_CELLS = 24
_PARTS = {"user": "Your messages", "assistant": "Replies", "tool": "Tool results", "notice": "Notices"}


async def show_help(chat: Chat, _: str) -> None:
    for title, rows in (("Commands", COMMANDS), ("Keys", KEYS)):
        chat.view.show(_table(title, rows.items(), chat.view.width()))


async def show_cost(chat: Chat, _: str) -> None:
    meter = chat.session.meter
    spends = {"This run" if chat.session.run else "Last run": meter.run, "Conversation": meter.total}
    for title, spend in spends.items():
        chat.view.show(_table(title, _spend_rows(spend), chat.view.width()))


async def show_context(chat: Chat, _: str) -> None:
    view, session, meter = chat.view, chat.session, chat.session.meter
    state = await read_state(session.store, session.conversation) if session.conversation else None
    if not state or not state.history.setup or not meter.window:
        return view.note("The context is empty.")
    tools = (json.dumps([tool.name, tool.description, tool.parameters]) for tool in state.history.setup.tools)
    parts = {"Instructions": text_tokens(state.history.setup.system), "Tools": sum(map(text_tokens, tools))}
    for message in state.messages:
        parts[_PARTS[message.role]] = parts.get(_PARTS[message.role], 0) + message_tokens(message)
    scale = meter.context / max(sum(parts.values()), 1)
    rows = [(name, f"{round(tokens * scale):>9,}") for name, tokens in parts.items()]
    rows.append(("Free", f"{max(meter.window - meter.context, 0):>9,}"))
    title, *table = _table(f"Context: {meter.context:,} of {meter.window:,} tokens", rows, view.width())
    full = min(max(round(BAR_CELLS * meter.context / meter.window), 1), BAR_CELLS)
    bar = [(ACCENT, "  " + "█" * full), (DIM, "░" * (BAR_CELLS - full))]
    note = f"The parts are estimates. Older steps are summarised at {chat.session.settings.summarise_at:.0%}."
    return view.show([title, bar, *table, *paragraphs(("", "  "), DIM, note, view.width())])


def _spend_rows(spend: Spend) -> list[tuple[str, str]]:
    usage, cost = spend.usage, cents(spend.cost_usd or 0.0)
    if spend.unpriced:
        cost = "unknown: the model has no price" if spend.cost_usd is None else f"{cost}, and unpriced spend"
    return [
        ("Cost", cost),
        ("Input", f"{usage.input_tokens:,} tokens, {usage.cache_read_tokens:,} of them from the cache"),
        ("Output", f"{usage.output_tokens:,} tokens, {usage.reasoning_tokens:,} of them reasoning"),
    ]


def _table(title: str, rows: Iterable[tuple[str, str]], width: int) -> list[Line]:
    rows = list(rows)
    column = max(len(name) for name, _ in rows) + 2
    body = (paragraphs((ACCENT, f"  {name:<{column}}"), PLAIN, text, width) for name, text in rows)
    return [[(BOLD, f"  {title}")], *(line for lines in body for line in lines)]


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


async def undo_changes(chat: Chat, _: str) -> None:
    async def confirm(plan: Plan) -> bool:
        def body(width: int) -> list[Line]:
            warnings = (paragraphs((CAUTION, "! "), PLAIN, line, width) for line in caveats(plan))
            diff = hanging(("", "  "), diff_lines(plan.diff, width - 2, names=True))
            return [*diff, *(line for lines in warnings for line in lines)]

        choices = [YES, Choice("No", "n", word="no")]
        return await chat.view.ask(Question("Put these files back?", choices, body, unprompted=True)) == 0

    chat.view.note("\n".join(await chat.session.undo(confirm)))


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
    view.note(f"Conversation {conversation.id}, last used {_ago(conversation.updated)}.")
    await chat.load(conversation.id)
    if conversation.workspace not in (None, str(chat.session.settings.workspace)):
        view.warn(f"It was started in {conversation.workspace}. Its tools now work in this folder.")
    if conversation.status == "live":
        view.warn("Another process is running it. It takes no message here until that run ends.")
    elif conversation.status == "crashed":
        view.warn("Its last run crashed.")
        if chat.session.agent and await chat.agrees_to_go_on("Resume that run"):
            await chat.converse(None)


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
