import asyncio
import json
import shutil
import sys
import time
from dataclasses import asdict

import click

from tenuto.cli.options import json_option, pass_settings
from tenuto.config.settings import Settings
from tenuto.journal.store import Conversation
from tenuto.session.conversations import opened
from tenuto.session.figures import dollars
from tenuto.util.text import one_line

_HEADINGS = ("ID", "STATUS", "UPDATED", "ITERATIONS", "COST", "PROMPT")


@click.command()
@click.option("--limit", type=click.IntRange(1, 10**9), metavar="N", help="Only the N most recent.")
@json_option
@pass_settings("journal", "workspace")
def command(limit: int | None, as_json: bool, settings: Settings) -> None:
    """List conversations, the most recent first. With --json, each is a line."""
    conversations = asyncio.run(_read(settings, limit))
    if as_json:
        for conversation in conversations:
            print(json.dumps(asdict(conversation)))
    elif conversations:
        _print_table([_HEADINGS, *map(_row, conversations)])
    else:
        click.echo('No conversations yet. Start one with: tenuto run "PROMPT"', err=True)


async def _read(settings: Settings, limit: int | None) -> list[Conversation]:
    async with opened(settings) as store:
        return await store.conversations(limit)


def _row(conversation: Conversation) -> tuple[str, ...]:
    return (
        one_line(conversation.id, 1000),
        (conversation.status == "finished" and conversation.stop_reason) or conversation.status,
        time.strftime("%Y-%m-%d %H:%M", time.localtime(conversation.updated)),
        "" if conversation.iterations is None else str(conversation.iterations),
        dollars(conversation.cost_usd),
        conversation.prompt,
    )


def _print_table(rows: list[tuple[str, ...]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)][:-1]
    columns = shutil.get_terminal_size().columns if sys.stdout.isatty() else 1000
    room = max(columns - sum(widths) - 2 * len(widths), 20)
    for *cells, prompt in rows:
        print(*map(str.ljust, cells, widths), one_line(prompt, room), sep="  ")
