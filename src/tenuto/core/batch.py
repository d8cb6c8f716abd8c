"""The tool calls of the last reply, until each has its result."""

from dataclasses import dataclass

from tenuto.core import events as ev
from tenuto.core.messages import ToolCall

FinishedCalls = list[tuple[ToolCall, ev.ToolFinished]]


@dataclass(slots=True)
class OpenCall:
    call: ToolCall
    started: ev.ToolStarted | None = None
    finished: ev.ToolFinished | None = None


class Batch:
    def __init__(self) -> None:
        self.calls: dict[str, OpenCall] = {}

    def __bool__(self) -> bool:
        return bool(self.calls)

    def unfinished(self) -> list[OpenCall]:
        return [each for each in self.calls.values() if not each.finished]

    def apply(self, event: ev.Event) -> FinishedCalls:
        """Returns all the calls, in the model's order, once this event has finished the last of them."""
        match event:
            case ev.ReplyReceived(purpose="step" | "closing"):
                self.calls = {call.id: OpenCall(call) for call in event.message.tool_calls}
            case ev.ToolStarted():
                self.calls[event.call_id].started = event
            case ev.ToolFinished():
                self.calls[event.call_id].finished = event
                done = [(each.call, each.finished) for each in self.calls.values() if each.finished]
                if len(done) == len(self.calls):
                    self.calls = {}
                    return done
        return []
