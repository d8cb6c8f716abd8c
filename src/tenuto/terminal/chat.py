"""The terminal's side of a session: it shows the events, and puts the questions to the user."""

from collections import deque
from collections.abc import Sequence
from functools import partial

from tenuto.core.events import Event, RunResumed, RunStarted
from tenuto.core.limits import check_text
from tenuto.core.messages import Image
from tenuto.core.tool import Approval
from tenuto.session.continuation import continuation
from tenuto.session.session import Session
from tenuto.terminal.controller import Controller
from tenuto.terminal.input.mentions import attachments
from tenuto.terminal.input.question import YES, Choice, Question
from tenuto.terminal.render.approval import approval_lines
from tenuto.terminal.render.lines import Line, hanging, spelled_out
from tenuto.terminal.render.markdown import render
from tenuto.terminal.render.theme import CAUTION
from tenuto.terminal.screen.transcript import STARTING, Transcript
from tenuto.util.errors import SettingsError
from tenuto.util.text import one_line, printable

REPLAYED_EVENTS = 400
_ALWAYS = Choice("Always: save the rule above", "a", word="always")
_NO = Choice("No, and tell the model why", "n", word="no")


class Chat:
    def __init__(self, controller: Controller) -> None:
        self.controller, self.view = controller, controller.view
        self.transcript = Transcript(self.view)
        self.session = Session(controller.settings, self)
        self.session.set_mode(controller.mode)

    async def show(self, event: Event) -> None:
        self.transcript.apply(event)
        if isinstance(event, RunStarted | RunResumed):  # Queued messages can now steer it.
            self.controller.wake.set()

    async def approve(self, request: Approval) -> bool | str:
        choices = [YES, _ALWAYS, _NO] if request.rule else [YES, _NO]
        title = f"Allow this {one_line(request.name, 60)} call?"
        body = partial(approval_lines, request)
        index = await self.view.ask(
            Question(title, choices, body, unprompted=True, notifies=True, escape="declines")
        )
        if not isinstance(index, int):
            return False
        if choices[index] is _NO:
            return await self.view.read("Why not? Enter alone gives no reason.") or False
        if choices[index] is _ALWAYS:
            try:
                self.session.allow_always(request.rule)
                self.view.note(f"Saved for this folder: {spelled_out(request.rule)}")
            except SettingsError as error:
                self.view.warn(f"The rule was not saved. {error}")
        return True

    async def answer(self, question: str) -> str:
        def body(width: int) -> list[Line]:
            return hanging((CAUTION, "? "), render(printable(question), width - 2))

        asked = Question("The model is waiting for your answer.", (), body, unprompted=True, notifies=True)
        return str(await self.view.ask(asked) or "")

    def compose(self, typed: str) -> tuple[str, list[Image]]:
        """The message with its pastes and attachments. An @ inside a long paste attaches nothing."""
        root, policy = self.session.workspace.root, self.session.workspace.policy
        found = attachments(typed, root, policy.path_denials("read_file", root))
        text = self.controller.expand(typed) + found.text
        check_text(text, "message")
        for remark in found.remarks:
            self.view.note(remark)
        return text, found.images

    async def converse(self, prompt: str | None, images: Sequence[Image] = ()) -> bool:
        """With no prompt, the last run is resumed. False if the run never began, so nothing was stored."""
        session = self.session
        self.transcript.begin(STARTING)
        result = await (session.resume() if prompt is None else session.send(prompt, images))
        began = result.run_id is not None
        while True:
            self.view.notify_if_away("Tenuto has finished" if result.ok else "Tenuto has stopped")
            offer = continuation(result, session.settings.budget, session.meter.budget)
            if not offer or not await self.agrees_to_go_on(offer[0]):
                return began
            self.transcript.begin(STARTING)
            result = await session.resume(offer[1])

    async def agrees_to_go_on(self, label: str) -> bool:
        """The user isn't asked if another message is already queued."""
        choices = [Choice(label, word="yes"), Choice("Stop here", word="no")]
        question = Question("Go on?", choices, unprompted=True, optional=True)
        return not self.controller.inbox and await self.view.ask(question) == 0

    async def load(self, conversation: str) -> None:
        """Switch to a stored conversation, and print its end."""
        recent: deque[Event] = deque(maxlen=REPLAYED_EVENTS)
        async for event in self.session.load(conversation):
            recent.append(event)
        if recent and recent[0].seq > 1:
            self.view.note(f"Its start is left out here. To read it all: tenuto show {conversation}")
        replay, self.transcript = Transcript(self.view), Transcript(self.view)
        for event in recent:
            replay.apply(event)
        replay.end_reply()
        self.transcript.steering = replay.steering
