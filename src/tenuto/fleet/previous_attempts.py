"""What earlier attempts at a run left in the journal."""

from collections.abc import Callable

from tenuto.core import events as ev
from tenuto.core.journal import Journal
from tenuto.core.result import Result
from tenuto.core.state import State
from tenuto.loop.lifecycle.result import Ending, finished_event, result_of
from tenuto.loop.lifecycle.unfinished import CRASHED

TRANSIENT = ("outage", "journal", "busy")
"""The kinds of failure after which a resume can help."""


class PreviousAttempts:
    def __init__(self, conversation: str) -> None:
        self.conversation = conversation
        self.state = State()
        self.seconds = 0.0
        """Time on workers. Time in the queue doesn't count towards a run's limits."""
        self.without_reply = self.outages = 0
        """Attempts, and provider outages, since the last reply."""
        self._time = 0.0

    @classmethod
    async def read(cls, journal: Journal, conversation: str) -> "PreviousAttempts":
        previous = cls(conversation)
        async for page in journal.read(conversation):
            for event in page:
                previous._apply(event)
        return previous

    @property
    def is_over(self) -> bool:
        end = self.state.run.finished
        return end is not None and end.error_kind not in TRANSIENT and end.stop_reason != "waiting"

    def result(self, ending: Ending | None = None, parse: Callable[[str], object] | None = None) -> Result:
        """The result that the journal has, or that of ending the run here."""
        end = finished_event(self.state, ending, self.seconds) if ending else self.state.run.finished
        assert end
        return result_of(self.state, end, self.conversation, parse)

    def _apply(self, event: ev.Event) -> None:
        had_ended = self.state.run.finished is not None
        self.state.apply(event)
        match event:
            case ev.RunStarted(agent="") | ev.RunResumed(agent=""):
                self.without_reply += 1
                self._time = event.time
            case ev.ReplyReceived() | ev.RunFinished(agent="", stop_reason="waiting"):
                self.without_reply = self.outages = 0
            case ev.RunFinished(agent="", error_kind="outage"):
                self.outages += 1
        if not (had_ended or _from_recovery(event)):
            self.seconds += max(event.time - self._time, 0.0)
            self._time = event.time


def _from_recovery(event: ev.Event) -> bool:
    """A resume records these before it says that it has begun, so they may follow a wait in the queue."""
    unknown = isinstance(event, ev.ToolFinished) and event.state == "outcome_unknown"
    crashed = isinstance(event, ev.RequestFailed) and event.error == CRASHED
    return unknown or crashed or isinstance(event, ev.ProcessEnded)
