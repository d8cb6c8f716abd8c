"""The terminal's side of a session: it shows the events, and puts the questions to the user."""

from collections import deque
from collections.abc import Awaitable
from functools import partial

from tenuto.core.events import Event, RunResumed, RunStarted
from tenuto.core.limits import check_text
from tenuto.core.messages import Image
from tenuto.core.result import Result
from tenuto.core.tool import Approval
from tenuto.session.continuation import continuation
from tenuto.session.interaction import rules_offered
from tenuto.session.modes import Mode
from tenuto.session.session import Session
from tenuto.terminal.controller import Controller
from tenuto.terminal.help import COMMANDS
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
_PREFIX = Choice("Always: save the prefix above", "p", word="prefix", numbered=False)
_NO = Choice("No, and tell the model why", "n", word="no")
_ACCEPT_PLAN: dict[Mode, Choice] = {
    "edit": Choice("Yes, and edit without asking", word="yes"),
    "read": Choice("Yes, and ask before each edit"),
    "all": Choice("Yes, and edit and run commands without asking"),
}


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
        return await self.ask_approval(request, escape="declines") or False

    async def ask_approval(self, request: Approval, escape: str) -> bool | str | None:
        """`None` if the user dismissed the question."""
        rules = dict(zip((_ALWAYS, _PREFIX), rules_offered(request), strict=False))
        choices = [each for each in (YES, _ALWAYS, _PREFIX, _NO) if each in (YES, _NO, *rules)]
        is_host = request.rule.startswith("network(")
        title = "Allow this connection?" if is_host else f"Allow this {one_line(request.name, 60)} call?"
        body = partial(approval_lines, request)
        index = await self.view.ask(
            Question(title, choices, body, unprompted=True, notifies=True, escape=escape)
        )
        if not isinstance(index, int):
            return None
        if choices[index] is _NO:
            return await self.view.read("Why not? Enter alone gives no reason.") or False
        if rule := rules.get(choices[index]):
            try:
                self.session.allow_always(rule)
                self.view.note(f"Saved for this folder: {spelled_out(rule)}")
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
        text = self.controller.expand(typed)
        text += found.text + self.session.skills.instructions(text)
        check_text(text, "message")
        for remark in found.remarks:
            self.view.note(remark)
        return text, found.images

    async def converse(self, run: Awaitable[Result]) -> bool:
        """Follow a run, and offer what can come after it. False if it never began, so nothing was stored."""
        session = self.session
        self.transcript.begin(STARTING)
        result = await run
        began = result.run_id is not None
        while True:
            self.view.notify_if_away("Tenuto has finished" if result.ok else "Tenuto has stopped")
            offer = continuation(result, session.settings.budget, session.meter)
            if offer and await self.agrees_to_go_on(offer[0]):
                going_on = session.resume(offer[1])
            elif result.ok and session.mode == "plan" and await self._accepts_plan():
                going_on = session.send("Go ahead with the plan.")
            else:
                return began
            self.transcript.begin(STARTING)
            result = await going_on

    async def run_command(self, command: str) -> None:
        """A command that the user typed after `!`. It is shown as a call is."""
        if not command:
            raise SettingsError("Type a command after the !, such as: !git status")
        check_text(command, "command")
        self.transcript.end_list()
        self.transcript.begin("Running")
        await self.session.run_command(command, self.transcript.apply)

    async def find_skills(self) -> None:
        named = await self.session.skills.refresh()
        self.view.skills = {name: text for name, text in named.items() if name not in (*COMMANDS, "/quit")}

    async def agrees_to_go_on(self, label: str) -> bool:
        """The user isn't asked if another message is already queued."""
        choices = [Choice(label, word="yes"), Choice("Stop here", word="no")]
        question = Question("Go on?", choices, unprompted=True, optional=True)
        return not self.controller.inbox and await self.view.ask(question) == 0

    async def _accepts_plan(self) -> bool:
        choices = [
            *_ACCEPT_PLAN.values(),
            Choice("No. Or just type what to change", word="no"),
        ]
        question = Question("Go ahead with this plan?", choices, unprompted=True, optional=True)
        index = None if self.controller.inbox else await self.view.ask(question)
        if not isinstance(index, int) or index == len(_ACCEPT_PLAN):
            return False
        self.controller.set_mode(list(_ACCEPT_PLAN)[index])
        return True

    async def load(self, conversation: str) -> None:
        """Switch to a stored conversation, and print its end."""
        recent: deque[Event] = deque(maxlen=REPLAYED_EVENTS)
        async for event in self.session.load(conversation):
            recent.append(event)
        if recent and recent[0].seq > 1:
            self.view.note(f"Its start is left out here. To read it all: tenuto show {conversation}")
        self.transcript = Transcript(self.view)
        for event in recent:
            self.transcript.apply(event)
        self.transcript.end_replay()
