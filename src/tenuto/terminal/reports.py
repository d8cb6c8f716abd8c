"""The commands that only show something. They work during a run too."""

import json
from collections.abc import Iterable

from tenuto.context.tokens import message_tokens, text_tokens
from tenuto.core.usage import Spend
from tenuto.session.conversations import read_state
from tenuto.terminal.chat import Chat
from tenuto.terminal.help import COMMANDS, KEYS
from tenuto.terminal.render.lines import Line, paragraphs
from tenuto.terminal.render.status import money
from tenuto.terminal.render.theme import ACCENT, BOLD, DIM, PLAIN

BAR_CELLS = 24
_PARTS = {"user": "Your messages", "assistant": "Replies", "tool": "Tool results", "notice": "Notices"}


async def show_help(chat: Chat, _: str) -> None:
    for title, rows in (("Commands", COMMANDS), ("Keys", KEYS)):
        chat.view.show(_table(title, rows.items(), chat.view.width()))


async def show_cost(chat: Chat, _: str) -> None:
    meter = chat.controller.meter
    for title, spend in (
        ("This run" if chat.run else "Last run", meter.run),
        ("Conversation", meter.total),
    ):
        chat.view.show(_table(title, _spend_rows(spend), chat.view.width()))


async def show_context(chat: Chat, _: str) -> None:
    view, meter = chat.view, chat.controller.meter
    state = await read_state(chat.store, chat.conversation) if chat.conversation else None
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
    note = f"The parts are estimates. Older steps are summarised at {chat.settings.summarise_at:.0%}."
    return view.show([title, bar, *table, *paragraphs(("", "  "), DIM, note, view.width())])


def _spend_rows(spend: Spend) -> list[tuple[str, str]]:
    usage, cost = spend.usage, money(spend.cost_usd or 0.0)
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
