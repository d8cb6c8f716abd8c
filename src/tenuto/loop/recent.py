"""What a process keeps of its latest conversations, so that a new run needn't fold a long one again.

It is only a cache. It counts if the journal still has the event that it ends with, and any later events,
such as another process's, are folded on top.
"""

from collections import OrderedDict
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary

from msgspec import Struct

from tenuto.context.mask import Masker
from tenuto.context.tokens import TokenMeter
from tenuto.core.state import State

CONVERSATIONS = 32


class Memo(Struct):
    """Where an adapter keeps its encoded messages. It holds for one model, while the history only grows."""

    epoch: int = -1
    model: object = None
    entries: dict[Any, Any] = {}


class Finished(Struct, frozen=True):
    """A conversation as its last run left it, with all that was worked out from its history."""

    state: State
    meter: TokenMeter
    masker: Masker
    memo: "WeakKeyDictionary[Recent, Memo]"
    """It holds a model, with its key and connections, so it lasts only as long as the last run's Agent."""


_kept: OrderedDict[tuple[object, str], Finished] = OrderedDict()
"""By journal and conversation. It outlasts an Agent, since a service may build one for each request."""


def forget_all() -> None:
    """The next run in each conversation reads it whole, as a new process would."""
    _kept.clear()


class Recent:
    """One Agent's way in. Any thread may use it. A run takes its conversation out, so no state is shared."""

    def __init__(self, journal_identity: object) -> None:
        self._journal = journal_identity

    def keep(self, conversation: str, finished: Finished) -> None:
        _kept[self._journal, conversation] = finished
        with suppress(KeyError):
            while len(_kept) > CONVERSATIONS:
                _kept.popitem(last=False)

    def forget(self, conversation: str) -> None:
        _kept.pop((self._journal, conversation), None)

    async def take(self, journal: Any, conversation: str) -> Finished | None:
        """Call this as the conversation's writer."""
        if not (kept := _kept.pop((self._journal, conversation), None)):
            return None
        async for page in journal.read(conversation, kept.state.seq - 1):
            return kept if page[0] == kept.state.run.finished else None
        return None
