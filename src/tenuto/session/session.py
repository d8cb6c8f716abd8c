"""`Session`: one conversation, as an interactive front end drives it. It draws nothing."""

import asyncio
import importlib
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from tenuto import Agent, Budget, Image, Result, Run
from tenuto.config.build import build_agent, build_workspace
from tenuto.config.settings import Settings, meant_for_another_model, provider
from tenuto.config.user import save_rule
from tenuto.core.events import Event, RunStarted
from tenuto.core.tool import Approval
from tenuto.journal.opening import open_journal
from tenuto.journal.store import Conversation
from tenuto.models.providers import PROVIDERS
from tenuto.session.conversations import each_event
from tenuto.session.interaction import Interaction
from tenuto.session.meter import Meter
from tenuto.session.modes import Mode
from tenuto.session.prompts import PLAN_OFF, PLAN_ON
from tenuto.tools.builtin.toolset import tools_for
from tenuto.util.errors import TenutoError
from tenuto.util.tasks import in_thread
from tenuto.workspace.checkpoints.plan import Plan
from tenuto.workspace.checkpoints.undo import undo

_SDKS = {"chat": "openai", "responses": "openai", "anthropic": "anthropic", "gemini": "google.genai"}


class Session:
    """Call `switch_model` before the first message. A session has one live run at most."""

    def __init__(self, settings: Settings, interaction: Interaction, *, can_answer: bool = True) -> None:
        self.settings = self.first_settings = settings
        self._interaction = interaction
        self.store = open_journal(settings.journal)
        self.workspace = build_workspace(settings)
        self._tools = tools_for(self.workspace, interaction.answer if can_answer else None)
        self.conversation = settings.conversation
        self.meter = Meter(settings.budget, settings.model or "")
        self.agent: Agent | None = None
        self.run: Run | None = None
        self._all_shown = asyncio.Event()
        self._told_to_plan = False
        self.set_mode("plan" if settings.plan else settings.permissions)

    async def send(self, prompt: str, images: Sequence[Image] = ()) -> Result:
        mode_note = PLAN_ON if self.mode == "plan" else PLAN_OFF if self._told_to_plan else ""
        return await self._run(prompt + mode_note, images, None)

    async def resume(self, budget: Budget | None = None) -> Result:
        return await self._run(None, (), budget)

    def steer(self, text: str) -> bool:
        """False if no run is live to take it."""
        with suppress(TenutoError):
            if self.run:
                self.run.steer(text)
                return True
        return False

    def interrupt(self) -> bool:
        """False if no run is live."""
        if self.run:
            self.run.interrupt()
        return self.run is not None

    async def switch_model(self, name: str, base_url: str | None = None) -> None:
        """If the new model can't be built, the old one stays."""
        # Going back to the first model brings back the address and the window that were given for it.
        before = self.first_settings if name == self.first_settings.model else self.settings
        settings = replace(before, model=name, permissions=self.workspace.policy.level)
        if base_url or meant_for_another_model("base_url", before.model, name):
            settings = replace(settings, base_url=base_url)
        if meant_for_another_model("context_window", before.model, name):
            settings = replace(settings, context_window=None)
        build = partial(build_agent, settings, approver=self._approve, tools=self._tools, journal=self.store)
        old, self.agent = self.agent, await in_thread(build)
        self.settings, self.meter.model = settings, name
        in_thread(_preload, name)
        if old:
            await old.aclose()

    def set_mode(self, mode: Mode) -> None:
        """It holds from the next call, also in a live run. In plan mode, the starting level judges reads."""
        self.mode, policy = mode, self.workspace.policy
        policy.level = self.first_settings.permissions if mode == "plan" else mode
        policy.read_only = mode == "plan"

    def allow_always(self, rule: str) -> None:
        """Allow what the rule covers from now on, and save it for this folder."""
        self.workspace.policy.always(rule)
        save_rule(self.settings.workspace, rule)

    async def compact(self) -> bool:
        """False if the conversation is too short to gain by a summary."""
        if not (self.conversation and self.agent and (before := await self.store.find(self.conversation))):
            return False
        rewrite = await self.agent.compact(self.conversation)
        async for event in each_event(self.store, self.conversation):
            if event.seq > before.events:
                await self._publish(event)
        return rewrite is not None

    async def undo(self, confirm: Callable[[Plan], Awaitable[bool]]) -> list[str]:
        """Put back the last run's files. Returns what was done, as lines of text."""
        outcomes = await undo(self.store, self.conversation, confirm=confirm) if self.conversation else []
        lines = [line for outcome in outcomes for line in outcome.lines()]
        return lines or ["Nothing to put back: no run of this conversation changed a file."]

    def clear(self) -> None:
        self.conversation, self.meter = None, Meter(self.settings.budget, self.settings.model or "")
        self._told_to_plan = False

    async def load(self, conversation: str) -> AsyncIterator[Event]:
        """Switch to a stored conversation, and yield its events."""
        self.clear()
        self.conversation = conversation
        async for event in each_event(self.store, conversation):
            self._apply(event)
            yield event
        self.meter.model, self.meter.began = self.settings.model or "", None

    async def conversations(self) -> list[Conversation]:
        """Those of this folder, newest first."""
        here = str(self.settings.workspace)
        return [each for each in await self.store.conversations() if each.workspace == here]

    async def aclose(self) -> None:
        if self.agent:
            await self.agent.aclose()
        await self.store.aclose()

    async def _run(self, prompt: str | None, images: Sequence[Image], budget: Budget | None) -> Result:
        assert self.agent
        starting = self.agent.start(prompt, conversation=self.conversation, images=images, budget=budget)
        async with starting as run:
            self.run, self.conversation = run, run.conversation
            try:
                async for event in run:
                    await self._publish(event)
                return await run.result()
            finally:
                self.run = None

    async def _publish(self, event: Event) -> None:
        self._all_shown.clear()
        self._apply(event)
        await self._interaction.show(event)
        if event.seq:  # Lets the front end take input while a backlog of events is read.
            await asyncio.sleep(0)
        self._all_shown.set()

    def _apply(self, event: Event) -> None:
        self.meter.apply(event)
        if isinstance(event, RunStarted) and not event.agent:
            self._told_to_plan = event.prompt.content.endswith(PLAN_ON)

    async def _approve(self, request: Approval) -> bool | str:
        """The run doesn't wait for its reader, and the user must see what led up to the question."""
        await asyncio.sleep(0)
        while not self._all_shown.is_set():
            await self._all_shown.wait()
        return await self._interaction.approve(request)


def _preload(model: str) -> None:
    """Import what the first request needs, while the user is still typing."""
    if known := PROVIDERS.get(provider(model)):
        with suppress(Exception):  # The request will say what is wrong.
            importlib.import_module(_SDKS.get(known.api, "httpx2"))
