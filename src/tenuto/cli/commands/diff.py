import asyncio
import sys
from collections.abc import Iterator, Sequence

import click

from tenuto.cli.options import pass_settings
from tenuto.config.settings import Settings
from tenuto.core.events import Event
from tenuto.session.conversations import opened, read_events, resolve
from tenuto.session.describe import counted
from tenuto.util.text import one_line, printable
from tenuto.workspace.checkpoints.diff import FileDiff, diff_of

_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


@click.command()
@click.argument("name", metavar="ID")
@click.option("--stat", is_flag=True, help="Only the files, each with its lines added and removed.")
@click.option("--attempt", type=click.IntRange(1), metavar="N", help="What this attempt changed.")
@click.option("--run", type=click.IntRange(1), metavar="N", help="Only the conversation's Nth run.")
@pass_settings("journal", "workspace")
def command(name: str, stat: bool, attempt: int | None, run: int | None, settings: Settings) -> int:
    """Print what a conversation changed, as a patch that `git apply` takes."""
    on_screen = sys.stdout.isatty()
    found = diff_of(*asyncio.run(_read(settings, name)), run=run, attempt=attempt, binary=not on_screen)
    missing = found.missing
    if stat:
        click.echo("".join(f"{line}\n" for line in _stat(found.files)), nl=False)
    elif on_screen:
        show_patch("".join(file.text for file in found.files))
    else:
        # With the secret redacted, the patch would no longer apply, or would overwrite the real one.
        sys.stdout.buffer.write(b"".join(file.patch for file in found.files if not file.holds_secret))
        missing += [f"{one_line(file.path)} holds a secret." for file in found.files if file.holds_secret]
    for line in missing:
        click.echo(f"tenuto: Left out of the patch: {line}", err=True)
    if not (found.files or missing):
        click.echo("No file was changed.", err=True)
    return 3 if missing else 0


def show_patch(patch: str) -> None:
    for line in printable(patch).splitlines():
        click.secho(line, fg=_COLOURS.get(line[:1]))


async def _read(settings: Settings, name: str) -> tuple[str, list[Event]]:
    async with opened(settings) as store:
        found = await resolve(store, name)
        return found.id, await read_events(store, found.id)


def _stat(files: Sequence[FileDiff]) -> Iterator[str]:
    names = [one_line(file.path, 1_000) for file in files]
    width, counts = min(max(map(len, names), default=0), 70), [file.counts for file in files]
    for name, file in zip(names, files, strict=True):
        yield f" {name:{width}} | {file.size}"
    if files:
        added, removed = (sum(count[side] for count in counts if count) for side in (0, 1))
        totals = f"{counted(added, 'insertion')}(+), {counted(removed, 'deletion')}(-)"
        yield f" {counted(len(files), 'file')} changed, {totals}"
