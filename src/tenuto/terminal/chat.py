"""The agent and the conversation that the app is working with."""

import importlib
from collections import deque
from contextlib import suppress
from dataclasses import replace
from functools import partial

from tenuto import Agent, Run
from tenuto.config.build import build_agent, build_tools
from tenuto.config.settings import Settings, meant_for_another_model, provider
from tenuto.core import events as ev
from tenuto.journal.opening import open_journal
from tenuto.models.providers import PROVIDERS
from tenuto.terminal.controller import Controller
from tenuto.terminal.input import approval
from tenuto.terminal.metering import measure
from tenuto.terminal.render.status import Meter
from tenuto.terminal.screen.transcript import Transcript
from tenuto.tools.builtin.toolset import WorkspacePlugin
from tenuto.util.tasks import in_thread

REPLAYED_EVENTS = 400
_SDKS = {"chat": "openai", "responses": "openai", "anthropic": "anthropic", "gemini": "google.genai"}


class Chat:
    def __init__(self, controller: Controller) -> None:
        self.controller, self.view = controller, controller.view
        self.transcript = Transcript(controller.view)
        self.store = open_journal(controller.settings.journal)
        self._tools = build_tools(controller.settings, ask=partial(approval.answer, controller.view))
        plugin = self._tools[0].plugin
        assert isinstance(plugin, WorkspacePlugin)
        self.policy = plugin.policy
        self.agent: Agent | None = None
        self.run: Run | None = None
        self.conversation: str | None = None

    @property
    def settings(self) -> Settings:
        return self.controller.settings

    async def use_model(self, name: str, base_url: str | None = None) -> None:
        """If the new model can't be had, the old one stays."""
        settings = self.settings
        stale = [
            key
            for key in ("base_url", "context_window")
            if meant_for_another_model(key, settings.model, name)
        ]
        settings = replace(
            settings,
            model=name,
            base_url=base_url or (None if "base_url" in stale else settings.base_url),
            context_window=None if "context_window" in stale else settings.context_window,
        )
        approver = partial(approval.approve, self.view, self.policy, settings.workspace)
        build = partial(build_agent, settings, approver=approver, tools=self._tools, journal=self.store)
        old, self.agent = self.agent, await in_thread(build)
        self.controller.settings, self.controller.meter.model = (
            replace(settings, permissions=self.settings.permissions),
            name,
        )
        in_thread(_preload, name)
        if old:
            await old.aclose()

    def apply(self, event: ev.Event) -> None:
        measure(self.controller.meter, event)
        self.transcript.apply(event)

    def forget(self) -> None:
        self.conversation, self.transcript = None, Transcript(self.view)
        self.controller.meter = Meter(self.settings.budget, self.settings.model or "")

    async def open(self, conversation: str) -> None:
        """Make it the present conversation, and print how it ended."""
        self.forget()
        self.conversation = conversation
        recent: deque[ev.Event] = deque(maxlen=REPLAYED_EVENTS)
        async for page in self.store.read(conversation):
            for event in page:
                measure(self.controller.meter, event)
                recent.append(event)
        if recent and recent[0].seq > 1:
            self.view.note(f"Its start is left out here. To read it all: tenuto show {conversation}")
        replay = Transcript(self.view)
        for event in recent:
            replay.apply(event)
        replay.end_reply()
        self.transcript.steering = replay.steering
        self.controller.meter.model, self.controller.meter.began = self.settings.model or "", None

    async def aclose(self) -> None:
        if self.agent:
            await self.agent.aclose()
        await self.store.aclose()


def _preload(model: str) -> None:
    """Import what the first request needs, while the user is still typing."""
    if known := PROVIDERS.get(provider(model)):
        with suppress(Exception):  # The request will say what is wrong.
            importlib.import_module(_SDKS.get(known.api, "httpx2"))
