"""From a conversation's events to the protocol's updates, for a live run and for a replay alike."""

import base64
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from acp import schema

from tenuto.acp.calls import call_fields, code_content, diff_content, text_content
from tenuto.core import events as ev
from tenuto.core.messages import UserMessage
from tenuto.session.describe import STOPS, event_line
from tenuto.session.meter import Meter
from tenuto.session.prompts import as_typed
from tenuto.util.text import one_line, printable

TAIL_CHARS = 2000
_STATUSES: dict[str, Literal["pending", "in_progress", "completed"]] = {
    "pending": "pending",
    "in_progress": "in_progress",
    "done": "completed",
}


class Updates:
    def __init__(self, root: Path, *, notices: bool) -> None:
        self._root, self._notices = root, notices
        self._streamed: set[type[ev.Event]] = set()
        self._open_calls: dict[str, str] = {}
        """The end of each call's output so far."""
        self._warned: set[str] = set()
        self._in_text = self._answered = False

    def of(self, event: ev.Event, meter: Meter) -> Iterator[Any]:
        """A sub-agent's calls are shown, and its text is left to its call's result."""
        if not event.agent:
            yield from self._of_main_agent(event)
        yield from self._of_calls(event)
        if isinstance(event, ev.ReplyReceived | ev.ContextRewritten) and meter.window:
            spent = meter.total.cost_usd
            cost = None if spent is None else schema.Cost(amount=spent, currency="USD")
            yield schema.UsageUpdate(used=meter.context, size=meter.window, cost=cost)

    def replayed(self, event: ev.Event, meter: Meter) -> Iterator[Any]:
        """An editor already shows what the user sends live, so only a replay has the user's messages."""
        if isinstance(event, ev.RunStarted) and not event.agent:
            yield from _user_chunks(event.prompt)
        yield from self.of(event, meter)

    def note(self, text: str, *, warning: bool = False) -> Any:
        if self._notices:
            return schema.SessionUpdateNotice(severity="warning" if warning else "info", title=text)
        return self.say(f"> {one_line(text, 2000)}")

    def say(self, paragraph: str) -> Any:
        """Tenuto's own words, set apart from the model's."""
        gap, self._in_text = "\n\n" if self._in_text else "", False
        return schema.AgentMessageChunk(content=schema.TextContentBlock(text=f"{gap}{paragraph}\n\n"))

    def warning(self, text: str) -> Iterator[Any]:
        """Each run repeats what is amiss with the settings, and once is enough."""
        if text not in self._warned:
            self._warned.add(text)
            yield self.note(text, warning=True)

    def _of_main_agent(self, event: ev.Event) -> Iterator[Any]:
        match event:
            case ev.RunStarted():
                self._in_text = self._answered = False
            case ev.RequestStarted():
                self._streamed.clear()
            case ev.TextDelta():
                self._streamed.add(ev.TextDelta)
                yield from self._text(event.text)
            case ev.ReasoningDelta():
                self._streamed.add(ev.ReasoningDelta)
                yield from _thought(event.text)
            case ev.TextDiscarded() if ev.TextDelta in self._streamed:  # A finished reply stays as it is.
                yield self.say("> The reply above was withdrawn.")
            case ev.ReplyReceived() if event.purpose != "summary":
                if ev.ReasoningDelta not in self._streamed:
                    yield from _thought(event.message.reasoning)
                if ev.TextDelta not in self._streamed:
                    yield from self._text(event.message.content)
                self._streamed.clear()
            case ev.RequestFailed() if ev.TextDelta not in self._streamed:
                yield from self._text(event.kept_text)
            case ev.SteeringDelivered():
                yield from _user_chunks(UserMessage(event.text))
            case ev.TodosUpdated():
                entries = [
                    schema.PlanEntry(content=item.text, priority="medium", status=_STATUSES[item.status])
                    for item in event.items
                ]
                yield schema.AgentPlanUpdate(entries=entries)
            case ev.WarningRaised():
                yield from self.warning(event.text)
            case ev.RunFinished() if event.stop_reason != "interrupted":
                if not self._answered:
                    yield from self._text(event.answer)
                if event.stop_reason not in ("completed", "failed", "blocked", "waiting"):
                    yield self.say(f"> {STOPS[event.stop_reason]}. Send /continue to go on.")
            case ev.ToolStarted() | ev.ToolFinished():
                pass
            case _ if line := event_line(event):
                yield self.note(line[:1].upper() + line[1:])

    def _of_calls(self, event: ev.Event) -> Iterator[Any]:
        match event:
            case ev.ReplyReceived():
                for call in event.message.tool_calls:
                    if call.name != "todo":  # The list is shown as the plan.
                        self._open_calls[call.id] = ""
                        fields = call_fields(call.id, call.name, call.arguments, self._root)
                        yield schema.ToolCallStart(status="pending", **fields)
            case ev.ToolStarted() if event.call_id in self._open_calls:
                yield schema.ToolCallProgress(tool_call_id=event.call_id, status="in_progress")
            case ev.ToolStarted() if event.name != "todo":  # It was left open by an earlier process.
                self._open_calls[event.call_id] = ""
                fields = call_fields(event.call_id, event.name, event.arguments, self._root)
                yield schema.ToolCallStart(status="in_progress", **fields)
            case ev.ToolProgress() if event.call_id in self._open_calls:
                tail = self._open_calls[event.call_id] = (self._open_calls[event.call_id] + event.text)[
                    -TAIL_CHARS:
                ]
                yield schema.ToolCallProgress(
                    tool_call_id=event.call_id, content=code_content(printable(tail))
                )
            case ev.ToolFinished() if event.call_id in self._open_calls:
                del self._open_calls[event.call_id]
                yield schema.ToolCallProgress(
                    tool_call_id=event.call_id,
                    status="completed" if event.state == "ok" else "failed",
                    content=self._result(event),
                )

    def _result(self, end: ev.ToolFinished) -> list[Any]:
        if end.diff:
            return diff_content(end.diff, self._root)
        return text_content(end.content) if end.name == "spawn_subagent" else code_content(end.content)

    def _text(self, text: str) -> Iterator[Any]:
        if text:
            self._in_text = self._answered = True
            yield schema.AgentMessageChunk(content=schema.TextContentBlock(text=text))


def _thought(text: str) -> Iterator[Any]:
    if text:
        yield schema.AgentThoughtChunk(content=schema.TextContentBlock(text=text))


def _user_chunks(message: UserMessage) -> Iterator[Any]:
    yield schema.UserMessageChunk(content=schema.TextContentBlock(text=as_typed(message.content)[0]))
    for image in message.images:
        data = base64.b64encode(image.data).decode()
        yield schema.UserMessageChunk(content=schema.ImageContentBlock(data=data, mime_type=image.media_type))
