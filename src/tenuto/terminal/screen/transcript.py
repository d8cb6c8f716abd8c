"""From events to the screen: what has ended is printed, and what is under way stays in the live area."""

import time

from tenuto.core import events as ev
from tenuto.core.messages import UserMessage
from tenuto.session.figures import clock
from tenuto.terminal.render.calls import spinner, todo_lines
from tenuto.terminal.render.lines import Line, clipped, hanging
from tenuto.terminal.render.notes import ending_lines, message_lines, note_lines
from tenuto.terminal.render.open_calls import Folded, OpenCalls
from tenuto.terminal.render.stream import MarkdownStream
from tenuto.terminal.render.theme import BUSY, DIM, PLAIN
from tenuto.terminal.screen.view import View
from tenuto.util.text import one_line

STARTING, COMPACTING = "Starting", "Compacting"
_DOING = {"step": "Thinking", "summary": "Summarising", "closing": "Writing a closing answer"}
_THOUGHT_CHARS = 400


class Transcript:
    def __init__(self, view: View) -> None:
        self._view = view
        self._calls = OpenCalls(view.width, self._show_work)
        self._reply: MarkdownStream | None = None
        self._printed = False
        """Whether any of the open reply is in the scrollback."""
        self._streamed = self._answered = self._in_list = False
        self.doing, self._since, self._thought = "", 0.0, ""
        self._todo = ""
        self._told: set[str] = set()
        self.steering: list[str] = []

    def apply(self, event: ev.Event) -> None:
        if not event.agent:
            self._follow_text(event)
            self._follow_run(event)
        if isinstance(event, ev.ToolProgress):
            self._calls.apply(event)
        if isinstance(event, ev.TRANSIENT):
            return
        if isinstance(event, ev.WarningRaised) and self.doing in (STARTING, COMPACTING):
            # Each run repeats what is amiss with the settings, and once is enough.
            if event.text in self._told:
                return
            self._told.add(event.text)
        self._calls.apply(event)
        owner = event.agent.rpartition("/")[2]
        if lines := note_lines(event, self._calls.room(owner)):
            self._calls.add(owner, lines)
        self._view.changed()

    def next_folded(self) -> Folded | None:
        return self._calls.next_folded()

    def begin(self, doing: str) -> None:
        """Name what the user is waiting for. An empty name ends the wait."""
        self.doing, self._since, self._thought = doing, time.monotonic(), ""

    def live(self) -> list[Line]:
        """Called for each frame. Text is rendered only here, so a burst of deltas costs one rendering."""
        width, lines = self._view.width(), []
        if self._reply:
            self._print_reply(self._reply.finished())
            if tail := self._reply.tail():
                lines += self._marked(tail) if self._printed else [[], *self._marked(tail)]
        if calls := self._calls.live():
            lines += calls if self._in_list and not lines else [[], *calls]
        if self.doing and not self._view.question:
            facts = f" {clock(time.monotonic() - self._since)}{self._todo} · Esc Esc interrupts"
            lines += [[], clipped([spinner(), (BUSY, f"{self.doing}…"), (DIM, facts)], width)]
            if thought := one_line(self._thought.strip().rpartition("\n")[2], _THOUGHT_CHARS):
                lines.append(clipped([(f"{DIM} italic", f"  {thought[-(width - 2) :]}")], width))
        return lines

    def end_replay(self) -> None:
        """A stored run may have crashed, so what it left open isn't under way."""
        self.end_reply()
        self.begin("")
        self._calls.pause()
        self._told.clear()

    def end_list(self) -> None:
        """The next call starts a new list, after a gap."""
        self._in_list = False

    def end_reply(self) -> None:
        if self._reply:
            self._print_reply(self._reply.finished(closing=True))
        self._reply, self._printed = None, False

    def _follow_text(self, event: ev.Event) -> None:
        match event:
            case ev.RequestStarted():
                self._streamed = False
            case ev.TextDelta():
                self._add_text(event.text)
                self._streamed, self._thought = True, ""
                self.doing = "Writing" if self.doing == _DOING["step"] else self.doing
            case ev.ReasoningDelta():
                self._thought = (self._thought + event.text)[-_THOUGHT_CHARS:]
            case ev.TextDiscarded():
                if self._printed:
                    self._view.note("The reply above was withdrawn.")
                self._reply, self._printed = None, False
            case ev.ReplyReceived() if event.purpose != "summary":
                if not self._streamed:
                    self._add_text(event.message.content)
                if event.finish != "length" or event.message.tool_calls:  # Else the rest follows.
                    self.end_reply()
            case ev.RequestFailed() if event.kept_text:
                self._add_text("" if self._streamed else event.kept_text)
                self.end_reply()
            case ev.RunFinished() | ev.GuardStopped() | ev.SteeringDelivered():
                if isinstance(event, ev.RunFinished) and event.stop_reason not in ("interrupted", "waiting"):
                    self._add_text("" if self._answered else event.answer)
                self.end_reply()

    def _follow_run(self, event: ev.Event) -> None:
        match event:
            case ev.RunStarted():
                self._answered, self._todo = False, ""
                self.begin(STARTING)
                self._show(message_lines(event.prompt, self._view.width()))
            case ev.Progress():
                self._thought = event.text
            case ev.RequestStarted():
                self.begin(_DOING[event.purpose])
            case ev.RetryScheduled():
                self.begin("Waiting to retry")
            case ev.ReplyReceived():
                self.begin("Working")
            case ev.SteeringQueued():
                self.steering.append(event.text)
            case ev.SteeringDelivered():
                del self.steering[:1]
                self._show(message_lines(UserMessage(event.text), self._view.width()))
            case ev.TodosUpdated() if event.items:
                self._todo = "".join(f" · {t.text}" for t in event.items if t.status == "in_progress")[:50]
                self._show(todo_lines(event.items, self._view.width()))
            case ev.RunFinished():
                self.begin("")
                self._show(ending_lines(event, self._view.width()))

    def _add_text(self, text: str) -> None:
        if text:
            self._reply = self._reply or MarkdownStream(lambda: self._view.width() - 2)
            self._reply.add(text)
            self._answered = True

    def _print_reply(self, lines: list[Line]) -> None:
        if lines:
            self._view.show(self._marked(lines), gap=not self._printed)
            self._printed, self._in_list = True, False

    def _marked(self, lines: list[Line]) -> list[Line]:
        return hanging((PLAIN, "  " if self._printed else "● "), lines)

    def _show(self, lines: list[Line]) -> None:
        self._view.show(lines)
        self._in_list = False

    def _show_work(self, lines: list[Line]) -> None:
        """Calls and notes that follow one another form a list, with no gaps."""
        self._view.show(lines, gap=not self._in_list)
        self._in_list = True
