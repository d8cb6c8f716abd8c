"""Finding a conversation in the journal, for the commands that take an ID."""

import asyncio
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any, Literal

from tenuto.cli.loading import load_settings
from tenuto.cli.settings import Settings
from tenuto.cli.stored import metadata_of
from tenuto.cli.values import suggestion
from tenuto.core.errors import SettingsError, TenutoError
from tenuto.core.events import Event, RunFinished, RunResumed, RunStarted
from tenuto.core.journal import Journal
from tenuto.core.state import State
from tenuto.core.text import encodable, one_line
from tenuto.journal.opening import open_journal
from tenuto.journal.store import Conversation, Store

_SHORTEST_PREFIX = 4
_SECONDS_TO_STOP = 15


@asynccontextmanager
async def opened(settings: Settings) -> AsyncIterator[Store]:
    store = open_journal(settings.journal)
    try:
        yield store
    finally:
        await store.aclose()


async def resolve(store: Store, name: str) -> Conversation:
    """The conversation of this id, or the only one whose generated id starts with it.

    A name that a user chose must be typed in full, or `stop build` could stop `build-2`.
    """
    name = encodable(name)
    if exact := await store.find(name):
        return exact
    known = await store.conversations()
    near = [each for each in known if each.id.startswith(name) and _generated(each.id)]
    if len(name) >= _SHORTEST_PREFIX and len(near) == 1:
        return near[0]
    if len(name) >= _SHORTEST_PREFIX and near:
        raise SettingsError(f"{len(near)} conversations start with '{name}'. Give more of the id.")
    hint = suggestion(name, (each.id for each in known)) or " `tenuto list` shows those that exist."
    raise SettingsError(f"There is no conversation '{one_line(name, 80)}'.{hint}")


def _generated(name: str) -> bool:
    return len(name) >= 12 and set(name) <= set("0123456789abcdef-")


async def read_events(journal: Journal, conversation: str) -> list[Event]:
    return [event async for page in journal.read(conversation) for event in page]


async def read_state(journal: Journal, conversation: str) -> State:
    state = State()
    async for page in journal.read(conversation):
        for event in page:
            state.apply(event)
    return state


async def send(settings: Settings, name: str, kind: Literal["steer", "stop"], text: str = "") -> str:
    """Give mail to a live run, and return its id. A stop is waited for, so that a resume can follow."""
    async with opened(settings) as store:
        deadline = time.monotonic() + _SECONDS_TO_STOP
        if "://" in str(settings.journal) and await _sent_to_queue(store, name, kind, text, deadline):
            return one_line(name, 1000)
        found = await resolve(store, name)
        shown = one_line(found.id, 1000)
        if not await store.send(found.id, kind, text):
            how = "crashed" if found.status == "crashed" else "has ended"
            raise SettingsError(f"The conversation '{shown}' isn't live: its last run {how}.")
        while kind == "stop" and (now := await store.find(found.id)) and now.status == "live":
            if time.monotonic() > deadline:
                raise TenutoError(
                    f"'{shown}' was told to stop, but is still live after {_SECONDS_TO_STOP} s."
                )
            await asyncio.sleep(0.05)
    return shown


async def _sent_to_queue(
    store: Store, name: str, kind: Literal["steer", "stop"], text: str, deadline: float
) -> bool:
    """A fleet's job that hasn't begun has no events, so it isn't among the conversations."""
    if await store.find(name):
        return False
    from tenuto.fleet.submissions import is_queued, withdraw
    from tenuto.journal.postgres import PostgresJournal

    assert isinstance(store, PostgresJournal)
    name = encodable(name)
    while await is_queued(store, name):
        if kind == "steer" or time.monotonic() > deadline:
            return await store.send(name, kind, text)
        if await withdraw(store, name):
            return True
        await asyncio.sleep(0.2)
    return False


def settings_to_resume(name: str, flags: Mapping[str, Any]) -> Settings:
    """The last run's settings, changed by the flags, with `conversation` set."""
    here = load_settings({key: flags[key] for key in ("journal", "workspace") if key in flags})
    start, completed = asyncio.run(_last_start(here, name))
    stored = metadata_of(start)
    settings = load_settings(flags, stored=stored)
    if (
        completed
        and "check" in flags
        and settings.check not in (None, stored.get("settings", {}).get("check"))
    ):
        # Such a resume would exit with 0, which must mean that the check passed.
        raise SettingsError(
            "The last run is complete, so a new --check wouldn't run. Give it with a new prompt."
        )
    return replace(settings, journal=here.journal, conversation=start.conversation)


async def _last_start(settings: Settings, name: str) -> tuple[RunStarted | RunResumed, bool]:
    """Also whether that run completed."""
    start, completed = None, False
    async with opened(settings) as store:
        async for page in store.read((await resolve(store, name)).id):
            for event in (event for event in page if not event.agent):
                if isinstance(event, RunStarted | RunResumed):
                    start, completed = event, False
                elif isinstance(event, RunFinished):
                    completed = event.stop_reason == "completed"
    if not start:
        raise SettingsError(f"The conversation '{one_line(name, 80)}' has no run to resume.")
    return start, completed
