"""A conversation's events, put together as people read them: each reply with its calls and their results.

The history that the model sees gets rewritten. This has everything, as it first happened.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from tenuto.core import events as ev
from tenuto.core.messages import ToolCall
from tenuto.core.usage import Spend


@dataclass(slots=True)
class Call:
    call: ToolCall
    started: ev.ToolStarted | None = None
    finished: ev.ToolFinished | None = None
    seconds: float = 0.0
    child: "Story | None" = None
    """The sub-agent that it started."""


@dataclass(slots=True)
class Turn:
    request: ev.RequestStarted | None
    reply: ev.ReplyReceived
    calls: list[Call]
    spent: Spend
    """By the agent and its sub-agents, up to this reply."""

    @property
    def is_step(self) -> bool:
        """An iteration or a closing answer. A summary is a request on the side."""
        return self.reply.purpose != "summary"


@dataclass(slots=True)
class Attempt:
    """A request that gave no reply."""

    request: ev.RequestStarted
    failed: ev.RequestFailed
    seconds: float = 0.0


@dataclass(slots=True)
class Story:
    """One agent's part."""

    path: str = ""
    entries: list[Turn | Attempt | ev.Event] = field(default_factory=list)
    spend: Spend = field(default_factory=Spend)
    """With that of its sub-agents."""
    start: ev.RunStarted | ev.RunResumed | None = None
    """The last start or resume."""
    end: ev.RunFinished | None = None
    """`None` while the last run is live, or after a crash."""
    request: ev.RequestStarted | None = None
    """The request in flight."""

    @property
    def turns(self) -> list[Turn]:
        return [entry for entry in self.entries if isinstance(entry, Turn)]

    @property
    def steps(self) -> list[Turn]:
        return [turn for turn in self.turns if turn.is_step]

    @property
    def calls(self) -> list[Call]:
        return [call for turn in self.turns for call in turn.calls]

    def family(self) -> Iterator["Story"]:
        """Itself, and its sub-agents at every depth."""
        yield self
        for call in self.calls:
            if call.child:
                yield from call.child.family()


def tell(events: Iterable[ev.Event]) -> Story:
    teller = _Teller()
    for event in events:
        teller.add(event)
    return teller.stories[""]


class _Teller:
    def __init__(self) -> None:
        self.stories = {"": Story()}
        self._calls: dict[tuple[str, str], Call] = {}
        self._cut: list[tuple[Call | Attempt, float]] = []

    def add(self, event: ev.Event) -> None:
        if event.agent not in self.stories:
            story = self.stories[event.agent] = Story(event.agent)
            parent, _, call_id = event.agent.rpartition("/")
            if call := self._calls.get((parent, call_id)):
                call.child = story
        if isinstance(event, ev.ReplyReceived | ev.RequestFailed):
            for story in filter(None, map(self.stories.get, _lineage(event.agent))):
                story.spend.add(event.usage, event.cost_usd)
        self._enter(self.stories[event.agent], event)
        if self._cut:
            self._time_the_cut(event)

    def _enter(self, story: Story, event: ev.Event) -> None:
        match event:
            case ev.RequestStarted():
                story.request = event
            case ev.ReplyReceived():
                calls = [Call(call) for call in event.message.tool_calls]
                self._calls.update(((story.path, made.call.id), made) for made in calls)
                story.entries.append(Turn(story.request, event, calls, replace(story.spend)))
                story.request = None
            case ev.RequestFailed() if story.request:
                story.entries.append(attempt := Attempt(story.request, event))
                self._cut.append((attempt, event.time - story.request.time))
                story.request = None
            case ev.ToolStarted() if made := self._calls.get((story.path, event.call_id)):
                made.started = event
            case ev.ToolFinished() if made := self._calls.get((story.path, event.call_id)):
                made.finished, made.seconds = event, event.seconds
                if made.started and event.state == "interrupted":
                    self._cut.append((made, event.time - made.started.time))
            case _:
                story.entries.append(event)
                if isinstance(event, ev.RunStarted | ev.RunResumed):
                    story.start, story.end = event, None
                elif isinstance(event, ev.RunFinished):
                    story.end = event

    def _time_the_cut(self, event: ev.Event) -> None:
        """What a crash cut is closed by the next run, maybe days later, and so its length is unknown."""
        if isinstance(event, ev.RunFinished) and not event.agent:
            same_process = event.seconds > 0
        elif isinstance(event, ev.RequestStarted | ev.RetryScheduled | ev.ToolStarted | ev.RunResumed):
            same_process = not isinstance(event, ev.RunResumed)
        else:
            return
        for item, seconds in self._cut if same_process else ():
            item.seconds = max(seconds, 0.0)
        self._cut.clear()


def _lineage(path: str) -> list[str]:
    ids = path.split("/") if path else []
    return ["/".join(ids[:depth]) for depth in range(len(ids) + 1)]
