"""Reaching a run in another process, through the journal."""

import asyncio
import time
from collections.abc import Callable, Mapping
from typing import Any, Literal

from tenuto.config.settings import Settings
from tenuto.core.result import Result
from tenuto.journal.store import Store
from tenuto.session.conversations import opened, resolve
from tenuto.util.errors import SettingsError, TenutoError
from tenuto.util.text import encodable, one_line

_SECONDS_TO_STOP = 15


async def send(settings: Settings, name: str, kind: Literal["steer", "stop"], text: str = "") -> str:
    """Give mail to a live run, and return its id. A stop is waited for, so that a resume can follow."""
    async with opened(settings) as store:
        deadline = time.monotonic() + _SECONDS_TO_STOP
        if settings.journal_is_url and await _sent_to_queue(store, name, kind, text, deadline):
            return one_line(name, 1000)
        found = await resolve(store, name)
        shown = one_line(found.id, 1000)
        if kind == "stop" and found.status == "waiting" and await _stop_waiting(settings, store, found.id):
            return shown
        if not await store.send(found.id, kind, text):
            how = {"crashed": "crashed", "waiting": "is waiting"}.get(found.status, "has ended")
            raise SettingsError(f"The conversation '{shown}' isn't live: its last run {how}.")
        while kind == "stop" and (now := await store.find(found.id)) and now.status == "live":
            if time.monotonic() > deadline:
                raise TenutoError(
                    f"'{shown}' was told to stop, but is still live after {_SECONDS_TO_STOP} s."
                )
            await asyncio.sleep(0.05)
    return shown


async def _stop_waiting(settings: Settings, store: Store, conversation: str) -> bool:
    if settings.journal_is_url:
        from tenuto.fleet.waiting import stop

        return await stop(store, conversation)
    from tenuto.conversations import stop_waiting

    return await stop_waiting(store, conversation) is not None


async def until_stored(settings: Settings, conversation: str, seq: int) -> None:
    """Wait until other processes can see the event. If the journal fails, the run's result says so."""
    async with opened(settings) as store:
        while (found := await store.find(conversation)) is None or found.events < seq:
            if not await store.is_live(conversation):
                return
            await asyncio.sleep(0.01)


def requeue_and_wait(
    settings: Settings, answers: Mapping[str, Any], on_queued: Callable[[str], None]
) -> Result:
    """Give a fleet's waiting job back to the workers, and wait for its next result."""
    from tenuto.fleet import waiting

    async def wait(conversation: str) -> Result:
        async with opened(settings) as store:
            await waiting.requeue(store, conversation, answers)
            on_queued(conversation)
            return await waiting.result(store, conversation)

    assert settings.conversation
    return asyncio.run(wait(settings.conversation))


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
