"""What the next request will send. It lasts from one run of a conversation to the next."""

from collections.abc import Sequence

from msgspec.structs import replace

from tenuto.core import events as ev
from tenuto.core.fold.batch import FinishedCalls, result_message
from tenuto.core.messages import AssistantMessage, Message, Notice, ToolResult, UserMessage
from tenuto.core.usage import Usage
from tenuto.util.text import as_notice


class History:
    def __init__(self) -> None:
        self.messages: list[Message] = []
        self.setup: ev.SetupChanged | None = None
        self.epoch = 0
        """Rises whenever the next request doesn't extend the last one."""
        self.past_notices: dict[int, str] = {}
        self.summary = ""
        self.just_summarised = False
        self.request: ev.RequestStarted | None = None
        """The request in flight."""
        self.counted: tuple[ev.RequestStarted, Usage] | None = None
        """The last request of this epoch that the provider counted."""
        self.cleared_tokens = 0
        """How much of this epoch's history the provider masks on its side."""
        self.call_ids: set[str] = set()
        self.notices: dict[str, str] = {}
        """The last `info` notice on each subject, since the history was last cut."""
        self._before_prompt: tuple[list[Message], int] = ([], 0)
        """A list, which only grows, and its length then. A copy for each run would make a fold quadratic."""
        self._from_user: list[Message] = []
        """The run's prompt and steering, which a new attempt starts from."""
        self._summary_before = ""
        self._held: list[Notice] = []
        """Notices that came during a batch. Nothing may come between a call and its result."""

    def apply(self, event: ev.Event, in_batch: bool) -> None:
        match event:
            case ev.ReplyReceived():
                self._add_reply(event)
            case ev.RequestFailed():
                self.request = None
                if event.kept_text:
                    self.messages.append(AssistantMessage(event.kept_text))
            case ev.PromptRefused():
                self._restart([])
            case ev.AttemptStarted():
                self._restart([*self._from_user, Notice(as_notice(event.note))])
            case ev.SteeringDelivered():
                self.messages.append(UserMessage(event.text))
                self._from_user.append(self.messages[-1])
            case ev.NoticeAdded() | ev.GuardNudged():
                (self._held if in_batch else self.messages).append(Notice(as_notice(event.text)))
                if isinstance(event, ev.NoticeAdded) and event.cause == "info" and event.key:
                    self.notices[event.key] = event.text
            case ev.SetupChanged():
                self.setup = event
                self._new_epoch()
            case ev.ContextRewritten(by_server=True):
                self.cleared_tokens = event.tokens_before - event.tokens_after
            case ev.ContextRewritten():
                self.messages, self.past_notices = rewritten(self.messages, event), {}
                self.summary = event.note or self.summary
                self.just_summarised |= event.kind == "summary"
                self.notices = {} if event.cut else self.notices
                self._new_epoch()

    def start_run(self, event: ev.RunStarted) -> None:
        self.messages += event.history
        self.call_ids.update(each.call_id for each in event.history if isinstance(each, ToolResult))
        self._before_prompt, self._summary_before = (self.messages, len(self.messages)), self.summary
        self._from_user = [event.prompt]
        self.messages.append(event.prompt)

    def add_results(self, finished: FinishedCalls) -> None:
        self.messages += (result_message(call, end) for call, end in finished)
        self.messages += self._held
        self._held = []

    def _add_reply(self, event: ev.ReplyReceived) -> None:
        request, self.request = self.request, None
        if event.purpose == "summary":
            return
        if request and request.notice:
            self.past_notices[len(self.messages)] = request.notice
        if request and not request.left_out and not event.estimated and not event.searches:
            self.counted = (request, event.usage)
        self.just_summarised = False
        self.messages.append(event.message)
        self.call_ids.update(call.id for call in event.message.tool_calls)

    def _restart(self, kept: list[Message]) -> None:
        """Go back to before the run's prompt, and add `kept`."""
        earlier, count = self._before_prompt
        self.messages, self.summary = [*earlier[:count], *kept], self._summary_before
        self.past_notices, self.notices, self.just_summarised = {}, {}, False
        self._new_epoch()

    def _new_epoch(self) -> None:
        self.epoch += 1
        self.counted, self.cleared_tokens = None, 0


def rewritten(messages: Sequence[Message], event: ev.ContextRewritten) -> list[Message]:
    kept = [messages[index] for index in event.keep]
    if event.note:
        kept.append(Notice(as_notice(event.note)))
    start, unmasked = len(kept), len(event.results)
    kept += map(without_reasoning, messages[event.cut :]) if event.drop_reasoning else messages[event.cut :]
    # Masked results lie near the end, and a resume replays hundreds of masks over a long history.
    for index in reversed(range(start, len(kept))):
        if not unmasked:
            break
        if isinstance(message := kept[index], ToolResult) and message.call_id in event.results:
            kept[index] = replace(message, content=event.results[message.call_id], images=())
            unmasked -= 1
    return kept


def without_reasoning(message: Message) -> Message:
    return replace(message, reasoning="", native=None) if isinstance(message, AssistantMessage) else message
