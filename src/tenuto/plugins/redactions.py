"""Telling the user once that a variable's value was hidden, and keeping its marker from being used as it."""

from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from operator import attrgetter
from typing import Any

from tenuto.core import events as ev
from tenuto.core.messages import ToolCall
from tenuto.core.plugin import Wiring
from tenuto.core.tool import Runtime, ToolContext
from tenuto.permissions.rules import WRITERS
from tenuto.util.secrets import redacted_names

WARNING = "The value of {name} was hidden from the model and the journal, as [redacted:{name}]."
REFUSAL = (
    "[redacted:{name}] stands for a secret that you can't see, and this tool would get the marker in its "
    "place. Leave it out. Only the file tools can put it back, in the file that holds it"
)
_TEXT_OF: dict[type[ev.Event], Callable[[Any], str]] = {
    ev.ToolFinished: attrgetter("content"),
    ev.RunStarted: attrgetter("prompt.content"),
    ev.SetupChanged: attrgetter("system"),
    ev.SteeringQueued: attrgetter("text"),
    ev.NoticeAdded: attrgetter("text"),
}
"""The part of an event that the model reads."""


class Redactions:
    @asynccontextmanager
    async def attach(self, runtime: Runtime, wiring: Wiring) -> AsyncIterator[None]:
        told: dict[str, bool] = {}

        def notice_markers(event: ev.Event) -> None:
            if (text_of := _TEXT_OF.get(type(event))) and "[redacted:" in (text := text_of(event)):
                told.update({name: False for name in redacted_names(text) if name not in told})

        async def tell(_: Runtime) -> Mapping[str, str]:
            for name in [name for name in told if not told[name]]:
                told[name] = True
                runtime.record(ev.WarningRaised(WARNING.format(name=name)))
            return {}

        async def refuse_markers(_: ToolContext[Any], call: ToolCall) -> str | None:
            names = redacted_names(str(call.arguments))
            return REFUSAL.format(name=names[0]) if names and _may_store_it(wiring, call) else None

        wiring.before_call.append(refuse_markers)
        wiring.listeners.append(notice_markers)
        wiring.notices.append(tell)
        try:
            yield
        finally:
            await tell(runtime)


def _may_store_it(wiring: Wiring, call: ToolCall) -> bool:
    tool = next((each for each in wiring.tools if each.name == call.name), wiring.undeclared.get(call.name))
    if not tool or tool.delegates or tool.ends_run or (tool.workspace and tool.name in WRITERS):
        return False
    return not tool.effects(tool.validate(call.arguments)).read_only
