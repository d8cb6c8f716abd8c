"""The commands that only show something. They work during a run too."""

import json
from collections.abc import Iterable

from tenuto.context.tokens import message_tokens, text_tokens
from tenuto.core.usage import Spend
from tenuto.session.conversations import read_output, read_state
from tenuto.session.figures import cents, clock
from tenuto.terminal.chat import Chat
from tenuto.terminal.help import COMMANDS, KEYS
from tenuto.terminal.render.calls import nested, whole_lines
from tenuto.terminal.render.diffs import diff_lines, diff_size
from tenuto.terminal.render.lines import Line, clipped, hanging, paragraphs
from tenuto.terminal.render.theme import ACCENT, BOLD, DIM, PLAIN
from tenuto.util.errors import SettingsError
from tenuto.util.text import one_line
from tenuto.workspace.checkpoints.diff import diff

JOB_ROWS = 3
BAR_CELLS = 24
_PARTS = {"user": "Your messages", "assistant": "Replies", "tool": "Tool results", "notice": "Notices"}


async def show_help(chat: Chat, _: str) -> None:
    for title, rows in (("Commands", COMMANDS), ("Skills", chat.view.skills), ("Keys", KEYS)):
        if rows:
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


async def show_output(chat: Chat, _: str) -> None:
    if not (folded := chat.transcript.next_folded()):
        return chat.view.hint("No result is folded")
    call, end = folded
    text = await read_output(chat.session.store, chat.session.conversation or "", end)
    return chat.view.show(whole_lines(call, end, text, chat.view.width()))


async def show_diff(chat: Chat, _: str) -> None:
    session = chat.session
    if not (session.conversation and (changes := await diff(session.store, session.conversation))):
        return chat.view.note("This conversation has changed no file.")
    lines = diff_lines(changes, chat.view.width() - 2, names=True)
    return chat.view.show(
        [[(BOLD, "  Changes in this conversation"), *diff_size(changes)], *hanging(("", "  "), lines)]
    )


async def show_jobs(chat: Chat, argument: str) -> None:
    view, jobs = chat.view, await chat.session.jobs()
    running = {job.name: job for job in jobs.running()}
    match argument.split():
        case ["stop", name] if name in running:
            await jobs.stop(name)
            view.note(f"Stopped job {name}.")
        case ["stop", name]:
            raise SettingsError(f"No job '{one_line(name, 40)}' is running. /jobs lists those that are.")
        case [] if running:
            for job in running.values():
                facts = f" · {clock(job.seconds)} · "
                title = clipped(
                    [(BOLD, f"  Job {job.name}"), (DIM, facts), (PLAIN, job.command[:400])], view.width()
                )
                rows = job.output.tail(JOB_ROWS).splitlines()
                view.show([title, *nested([clipped([(DIM, row)], view.width() - 4) for row in rows])])
            view.note("To end one: /jobs stop NUMBER")
        case []:
            view.note("No job is running.")
        case _:
            raise SettingsError("Use /jobs to list the jobs, or /jobs stop NUMBER to end one.")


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
