"""`Agent`: the public face, and the only place that wires the parts together."""

import asyncio
import os
from collections.abc import Callable, Coroutine, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

from tenuto.context.settings import Compaction
from tenuto.core import limits
from tenuto.core.arguments import json_copy
from tenuto.core.budget import Budget
from tenuto.core.events import ContextRewritten
from tenuto.core.guard import Guard
from tenuto.core.journal import Journal
from tenuto.core.limits import check_conversation, check_text
from tenuto.core.messages import Image
from tenuto.core.model import Model
from tenuto.core.result import Result
from tenuto.core.tool import Approver, Tool
from tenuto.core.usage import Prices
from tenuto.guards.stall import StallGuard
from tenuto.journal.memory import MemoryJournal
from tenuto.journal.opening import open_journal
from tenuto.loop.lifecycle.start import require_distinct
from tenuto.loop.options import AgentOptions, RunRequest
from tenuto.loop.step.timeouts import in_one_piece, streamed
from tenuto.models.registry import make_model
from tenuto.plugins.assembly import assemble
from tenuto.run import Run
from tenuto.tools.builtin.read.read_saved import read_saved
from tenuto.tools.builtin.subagent import SPAWN_SUBAGENT
from tenuto.tools.decorator import tool
from tenuto.util.errors import SettingsError
from tenuto.util.secrets import remember_from
from tenuto.util.tasks import run_to_end
from tenuto.util.validate import require_method, require_positive, require_type

if TYPE_CHECKING:
    from tenuto.plugins.hooks import Hooks
    from tenuto.plugins.mcp.server import McpServer
    from tenuto.plugins.tracing.plugin import Tracing

_STALL_GUARD, _COMPACTION = StallGuard(), Compaction()


class Agent:
    """A model with its tools and limits. It holds no run state, so any number of runs can share it.

    docs/api.md describes each argument. A wrong one raises SettingsError; what goes wrong later is a Result.
    """

    def __init__(
        self,
        model: str | Model,
        *,
        tools: Iterable["Tool | McpServer | Callable[..., Any] | list[Tool]"] = (),
        instructions: str = "",
        budget: Budget | None = None,
        base_url: str | None = None,
        api_key: str | None = None,
        client: Any = None,
        context_window: int | None = None,
        max_output_tokens: int | None = None,
        prices: Prices | None = None,
        reasoning: str | None = None,
        stream: bool = True,
        fallback_model: str | Model | None = None,
        approver: Approver | None = None,
        tool_timeout: float = limits.TOOL_TIMEOUT,
        guards: Iterable[Guard] = (),
        stall: StallGuard | None = _STALL_GUARD,
        compaction: Compaction = _COMPACTION,
        subagents: bool = False,
        subagent_model: str | Model | None = None,
        max_subagents: int = limits.SUBAGENTS_IN_A_RUN,
        journal: Journal | str | os.PathLike[str] | None = None,
        output_type: Any = None,
        check: str | Callable[..., Any] | None = None,
        hooks: "Hooks | None" = None,
        tracing: "Tracing | None" = None,
        metadata: Mapping[str, Any] | None = None,
    ) -> None:
        remember_from(os.environ)
        require_positive("tool_timeout", tool_timeout)
        require_positive("max_subagents", max_subagents)
        require_type("instructions", instructions, str)
        require_type("budget", budget, Budget)
        require_type("stall", stall, StallGuard)
        if not isinstance(compaction, Compaction):
            raise SettingsError(f"The compaction must be a Compaction, not {compaction!r:.80}.")
        require_method("approver", approver, "__call__")
        guards = tuple(_flat(guards or ()))
        for guard in guards:
            require_method("guard", guard, "check")
        offered = _flat(tools or ())
        given = [each if isinstance(each, Tool) else tool(each) for each in offered if callable(each)]
        given += [SPAWN_SUBAGENT] if subagents or subagent_model else []
        require_distinct(given)
        endpoint = {"base_url": base_url, "api_key": api_key, "client": client}
        sizes = {"context_window": context_window, "max_output_tokens": max_output_tokens}
        main = _model(model, {**endpoint, **sizes, **_price_settings(prices)})

        def other(name: str | Model | None) -> Model | None:
            # Another model of the same provider is reached in the same way.
            same = (
                isinstance(name, str) and isinstance(model, str) and name.split(":")[0] == model.split(":")[0]
            )
            return None if name is None else _model(name, endpoint if same else {})

        self._assembly = assemble(
            given,
            servers=[each for each in offered if not callable(each)],
            hooks=hooks,
            tracing=tracing,
            output_type=output_type,
            check=check,
        )
        named = journal is None or isinstance(journal, str | os.PathLike)
        require_method("journal", None if named else journal, "read_output")
        self._journal: Journal = open_journal(journal) if named else journal  # type: ignore[arg-type,assignment]
        self._owns_journal, self._always_journal = named, journal is not None
        self._options = AgentOptions(
            model=main,
            fallback_model=other(fallback_model),
            subagent_model=other(subagent_model),
            summary_model=other(compaction.model),
            instructions=instructions,
            tools=given,
            saved_output_tool=read_saved,
            budget=budget,
            reasoning=reasoning,
            delivery=streamed if stream else in_one_piece,
            approver=approver,
            tool_timeout=tool_timeout,
            guards=guards,
            stall=stall,
            compaction=compaction,
            parse_output=self._assembly.parse_output,
            max_subagents=max_subagents,
            metadata=json_copy("metadata", metadata),
            end_leftovers=_end_leftovers,
        )

    async def run(
        self,
        prompt: str,
        *,
        context: Any = None,
        conversation: str | None = None,
        budget: Budget | None = None,
        images: Sequence[Image] = (),
    ) -> Result:
        """Run to the end. Naming a conversation keeps it on disk, and continues it if it exists."""
        check_text(prompt, "prompt")  # `None` would resume.
        return await self._to_end(self._request(prompt, context, conversation, budget, images))

    async def resume(self, conversation: str, *, context: Any = None, budget: Budget | None = None) -> Result:
        """Go on with a conversation's last run, after a crash, a failure, an interrupt or a cap."""
        return await self._to_end(self._request(None, context, conversation, budget))

    def run_sync(
        self,
        prompt: str,
        *,
        context: Any = None,
        conversation: str | None = None,
        budget: Budget | None = None,
        images: Sequence[Image] = (),
    ) -> Result:
        """As `run`, for a program with no event loop."""
        work = self.run(prompt, context=context, conversation=conversation, budget=budget, images=images)
        return self._blocking(work)

    def resume_sync(self, conversation: str, *, context: Any = None, budget: Budget | None = None) -> Result:
        return self._blocking(self.resume(conversation, context=context, budget=budget))

    def start(
        self,
        prompt: str | None,
        *,
        context: Any = None,
        conversation: str | None = None,
        budget: Budget | None = None,
        images: Sequence[Image] = (),
    ) -> Run:
        """A run to watch and steer, for `async with`. With no prompt, it resumes the conversation."""
        return Run(self._options, self._request(prompt, context, conversation, budget, images))

    async def compact(self, conversation: str) -> ContextRewritten | None:
        """Summarise a conversation's older steps now. `None` if it is too short to gain by that."""
        from tenuto.loop.compaction.on_request import compact

        return await compact(self._options, self._request(None, None, conversation, None))

    async def aclose(self) -> None:
        """Close this event loop's connections. A later run opens new ones."""
        options = self._options
        for model in (options.model, options.fallback_model, options.subagent_model, options.summary_model):
            if model:
                await model.aclose()
        await self._assembly.aclose()
        if self._owns_journal:
            await self._journal.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.aclose()

    def _request(
        self,
        prompt: str | None,
        context: Any,
        conversation: str | None,
        budget: Budget | None,
        images: Sequence[Image] = (),
        journal: Journal | None = None,
    ) -> RunRequest:
        if prompt is not None:
            check_text(prompt, "prompt")
        require_type("budget", budget, Budget)
        for image in images:
            require_type("image", image, Image)
        if conversation is not None or prompt is None:
            check_conversation(conversation)
        journal = journal or (self._journal if conversation or self._always_journal else MemoryJournal())
        on_disk, files = not isinstance(journal, MemoryJournal), getattr(journal, "files", ())
        return RunRequest(
            prompt=prompt,
            conversation=conversation or os.urandom(6).hex(),
            journal=journal,
            plugins=self._assembly.with_checkpoints(files) if on_disk else self._assembly.plugins,
            images=images,
            budget=budget,
            context=context,
        )

    async def _to_end(self, request: RunRequest) -> Result:
        async with Run(self._options, request, keep_events=False) as run:
            return await run.result()

    def _blocking(self, work: Coroutine[Any, Any, Result]) -> Result:
        async def then_close() -> Result:
            async with self:
                return await work

        try:
            asyncio.get_running_loop()
        except RuntimeError:
            pass
        else:
            work.close()
            raise SettingsError("An event loop is running here. Use `await agent.run(...)`.")
        return run_to_end(then_close())


def _model(model: str | Model, settings: dict[str, Any]) -> Model:
    if isinstance(model, str):
        return make_model(model, **settings)
    if not hasattr(model, "describe"):
        raise SettingsError(f"The model must be a name such as 'openai:MODEL', or a Model, not {model!r}.")
    require_method("model", model, "aclose")
    if given := [name for name, value in settings.items() if value is not None]:
        raise SettingsError(f"{given[0]} only goes with a model's name. A Model object has its own.")
    return model


def _price_settings(prices: Prices | None) -> dict[str, float | None]:
    require_type("prices", prices, Prices)
    if prices and prices.tiers:
        raise SettingsError("prices= takes flat prices. For tiers, give the highest, so that a cap holds.")
    kinds = ("input", "output", "cache_read", "cache_write") if prices else ()
    return {f"{kind}_price": getattr(prices, kind) for kind in kinds}


def _flat(tools: Iterable[Any]) -> list[Any]:
    """`tools=[lookup, workspace_tools(path)]` means what it seems to."""
    if not isinstance(tools, Iterable):
        return [tools]
    return [each for item in tools for each in (item if isinstance(item, list | tuple) else [item])]


def _end_leftovers(processes: dict[int, str]) -> None:
    from tenuto.workspace.orphans import end_leftovers

    end_leftovers(processes)
