"""A conversation's events, put together as people read them: each reply with its calls and their results.

The history that the model sees gets rewritten. This has everything, as it first happened.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

from tenuto.core import events as ev
from tenuto.core.messages import ToolCall
from tenuto.core.usage import Usage


@dataclass(slots=True)
class Spend:
    usage: Usage = field(default_factory=Usage)
    cost_usd: float | None = None
    unpriced: bool = False

    def add(self, usage: Usage, cost_usd: float | None) -> None:
        self.usage += usage
        if cost_usd is not None:
            self.cost_usd = (self.cost_usd or 0.0) + cost_usd
        elif usage.total_tokens:
            self.unpriced = True

    @property
    def cache_hit_rate(self) -> float | None:
        return self.usage.cache_read_tokens / self.usage.input_tokens if self.usage.input_tokens else None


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
class Story:
    """One agent's part."""

    path: str = ""
    entries: list[Turn | ev.Event] = field(default_factory=list)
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
    stories, calls = {"": Story()}, dict[tuple[str, str], Call]()
    cut: list[ev.ToolFinished] = []
    for event in events:
        if event.agent not in stories:
            parent, _, call_id = event.agent.rpartition("/")
            stories[event.agent] = Story(event.agent)
            if call := calls.get((parent, call_id)):
                call.child = stories[event.agent]
        if isinstance(event, ev.ReplyReceived | ev.RequestFailed):
            for story in filter(None, map(stories.get, _lineage(event.agent))):
                story.spend.add(event.usage, event.cost_usd)
        _add(stories[event.agent], event, calls)
        if isinstance(event, ev.ToolFinished) and event.state == "interrupted":
            cut.append(event)
        elif isinstance(event, ev.RunFinished) and not event.agent:
            # A run that is closed after a crash has no time, and nobody knows how long its calls ran.
            for end in cut if event.seconds else ():
                if (call := calls.get((end.agent, end.call_id))) and call.started:
                    call.seconds = max(end.time - call.started.time, 0.0)
            cut = []
    return stories[""]


def _lineage(path: str) -> list[str]:
    ids = path.split("/") if path else []
    return ["/".join(ids[:depth]) for depth in range(len(ids) + 1)]


def _add(story: Story, event: ev.Event, calls: dict[tuple[str, str], Call]) -> None:
    match event:
        case ev.RequestStarted():
            story.request = event
        case ev.ReplyReceived():
            turn = Turn(
                story.request, event, [Call(call) for call in event.message.tool_calls], replace(story.spend)
            )
            calls.update(((story.path, made.call.id), made) for made in turn.calls)
            story.entries.append(turn)
            story.request = None
        case ev.ToolStarted() if made := calls.get((story.path, event.call_id)):
            made.started = event
        case ev.ToolFinished() if made := calls.get((story.path, event.call_id)):
            made.finished, made.seconds = event, event.seconds
        case _:
            story.entries.append(event)
            if isinstance(event, ev.RunStarted | ev.RunResumed):
                story.start, story.end = event, None
            elif isinstance(event, ev.RunFinished):
                story.end = event
            elif isinstance(event, ev.RequestFailed):
                story.request = None
