import asyncio
import json
import sys
from collections.abc import Iterable

import click

from tenuto.cli.options import pass_settings
from tenuto.config.settings import Settings
from tenuto.core.events import Event
from tenuto.journal.store import Conversation
from tenuto.session.conversations import opened, read_events, resolve


@click.command()
@click.argument("name", metavar="ID")
@click.option(
    "--format",
    "kind",
    type=click.Choice(["html", "markdown", "jsonl", "atif"], case_sensitive=False),
    required=True,
    help="A page to look at, a summary for a pull request, the stored events, or an ATIF trajectory.",
)
@pass_settings("journal", "workspace")
def command(name: str, kind: str, settings: Settings) -> None:
    """Print a conversation, as in: tenuto export ID --format html > report.html"""
    for line in _lines(kind, *asyncio.run(_read(settings, name))):
        # The formats are UTF-8, whatever the locale.
        sys.stdout.buffer.write(line.encode(errors="replace") + b"\n")


async def _read(settings: Settings, name: str) -> tuple[Conversation, list[Event]]:
    async with opened(settings) as store:
        found = await resolve(store, name)
        return found, await read_events(store, found.id)


def _lines(kind: str, conversation: Conversation, events: list[Event]) -> Iterable[str]:
    if kind == "html":
        from tenuto.report.html.page import to_html

        return [to_html(conversation.id, events, live=conversation.status == "live")]
    if kind == "markdown":
        from tenuto.report.markdown import to_markdown

        return [to_markdown(conversation.id, events, live=conversation.status == "live")]
    if kind == "atif":
        from tenuto.report.atif.write import to_atif

        return [json.dumps(to_atif(conversation.id, events))]
    return (event.to_json() for event in events)
