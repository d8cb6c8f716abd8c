"""Finding a conversation in the journal, for the commands that take an ID."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from tenuto.cli.settings import Settings
from tenuto.cli.values import suggestion
from tenuto.core.errors import SettingsError
from tenuto.core.journal import Journal
from tenuto.core.state import State
from tenuto.core.text import encodable, one_line
from tenuto.journal.opening import open_journal
from tenuto.journal.store import Conversation, Store

_SHORTEST_PREFIX = 4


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


async def read_state(journal: Journal, conversation: str) -> State:
    state = State()
    async for page in journal.read(conversation):
        for event in page:
            state.apply(event)
    return state
