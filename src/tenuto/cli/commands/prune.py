import math
import time

import click

from tenuto.cli.confirm import agreed, yes_option
from tenuto.cli.options import pass_settings
from tenuto.config import values
from tenuto.config.settings import Settings
from tenuto.core.errors import JournalError
from tenuto.journal.store import Conversation, Store, busy
from tenuto.session.conversations import opened, read_state, resolve
from tenuto.session.describe import counted
from tenuto.util.errors import SettingsError
from tenuto.util.tasks import in_thread, run_to_end
from tenuto.util.text import MB, one_line
from tenuto.workspace.checkpoints.prune import prune_checkpoints
from tenuto.workspace.sandbox.caches import prune_caches
from tenuto.workspace.worktree.commit import places_of, prune_worktree
from tenuto.workspace.worktree.place import Place

_DEFAULT_AGE = "30d"
_LISTED = 20


@click.command()
@click.argument("names", metavar="[ID]...", nargs=-1)
@click.option("--older-than", metavar="T", help=f"How long ago they last ran. Default: {_DEFAULT_AGE}.")
@click.option("--all", "everything", is_flag=True, help="Every conversation that isn't live.")
@yes_option
@pass_settings("journal")
def command(
    names: tuple[str, ...], older_than: str | None, everything: bool, yes: bool, settings: Settings
) -> int:
    """Delete old conversations, or the named ones, with their saved output, checkpoints and worktrees.

    Without ids, it also frees the package caches of workspaces that have been idle as long.
    """
    if bool(names) + (older_than is not None) + everything > 1:
        raise SettingsError("Give only one of: ids, --older-than and --all.")
    age = _DEFAULT_AGE if older_than is None else older_than
    try:
        before = math.inf if everything else -math.inf if names else time.time() - values.duration(age)
    except ValueError as error:
        raise SettingsError(values.refusal("--older-than", error, age)) from None

    async def go() -> int:
        async with opened(settings) as store:
            chosen = await _choose(store, names, before)
            for conversation in chosen[:_LISTED]:
                click.echo(f"{one_line(conversation.id)}  {one_line(conversation.prompt, 60)}")
            places = await _worktrees(store, chosen)
            if places:
                click.echo(f"Also {counted(len(places), 'worktree')}, with any ignored files. Branches stay.")
            if chosen and not yes and not agreed(f"Delete {counted(len(chosen), 'conversation')} for good?"):
                click.echo("Nothing was deleted.")
                return 1
            # Worktrees go first, while the journal still says that no run is using them.
            for place in places:
                if why := await in_thread(prune_worktree, place):
                    click.echo(f"Kept the worktree {place.folder}, since {why}")
            gone = await _delete(store, [conversation.id for conversation in chosen])
        hint = "" if chosen or everything else f" None is older than {age}; see --older-than and --all."
        click.echo(f"Deleted {counted(len(gone), 'conversation')}.{hint}")
        if not names and (freed := prune_caches(None if everything else before)):
            click.echo(f"Freed {freed / MB:,.1f} MB of package caches.")
        return 0

    return run_to_end(go())


async def _choose(store: Store, names: tuple[str, ...], before: float) -> list[Conversation]:
    if not names:
        return [
            each for each in await store.conversations() if each.updated < before and each.status != "live"
        ]
    named = list(dict.fromkeys([await resolve(store, name) for name in names]))
    if live := [each.id for each in named if each.status == "live"]:
        raise busy(live[0])
    return named


async def _worktrees(store: Store, chosen: list[Conversation]) -> list[Place]:
    """Another journal may have a conversation of the same name, so the events must name the worktree too."""
    found = []
    for place in places_of({conversation.id for conversation in chosen}):
        opened_in = (await read_state(store, place.conversation)).worktree
        found += [place] if opened_in and opened_in.path == str(place.workspace) else []
    return found


async def _delete(store: Store, names: list[str]) -> list[str]:
    known = [conversation.id for conversation in await store.conversations()]
    # Checkpoints that this journal doesn't know may be another journal's, so only age removes them.
    stale = time.time() - values.duration(_DEFAULT_AGE)
    try:
        gone = await store.prune(names)
    except JournalError:
        # On a full disk, deleting rows needs the room that the checkpoints give back.
        await in_thread(prune_checkpoints, names, known, stale)
        gone = await store.prune(names)
    await in_thread(prune_checkpoints, gone, known, stale)
    return gone
