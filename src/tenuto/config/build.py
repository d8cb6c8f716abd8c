"""From settings to an agent, for the headless commands, the terminal app and workers alike."""

import os
from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any

from tenuto import Agent, Compaction, SpendLimit, StallGuard, home, hosting
from tenuto.config.park import ParkWarning, wait_for_answer
from tenuto.config.plugins import configured_plugins, read_schema
from tenuto.config.settings import Settings, provider
from tenuto.config.stored import metadata
from tenuto.core.journal import Journal
from tenuto.core.model import Model, ModelSettings
from tenuto.core.tool import Approver, Tool
from tenuto.journal.sqlite.schema import FILE_NAME
from tenuto.models.registry import default_model, make_model
from tenuto.permissions.policy import Policy
from tenuto.tools.builtin.give_up import GIVE_UP
from tenuto.tools.builtin.toolset import tools_for
from tenuto.util.credentials import expanded, remember_named
from tenuto.util.errors import SettingsError
from tenuto.workspace.local import LocalWorkspace, open_workspace


def build_agent(
    settings: Settings,
    *,
    approver: Approver | None = None,
    tools: Sequence[Tool] | None = None,
    journal: Journal | None = None,
) -> Agent:
    """Raises SettingsError. `tools` and `journal` stand in for those that the settings describe."""
    settings = replace(settings, model=model_name(settings))

    def other(name: str | None) -> Model | None:
        return build_model(settings, name) if name else None

    plugins = configured_plugins(settings)
    if approver is None:  # Nobody is there, so the model needs a way to stop, or to wait for someone.
        plugins += [GIVE_UP, ParkWarning(settings)] if settings.park else [GIVE_UP]
    parks = settings.park and approver is None
    agent = Agent(
        build_model(settings),
        tools=tools_for(build_workspace(settings), wait_for_answer if parks else None)
        if tools is None
        else tools,
        budget=settings.budget,
        reasoning=settings.reasoning,
        stream=settings.stream,
        web_search=settings.web_search,
        fallback_model=other(settings.fallback_model),
        approver=wait_for_answer if parks else approver,
        max_wait=settings.max_wait,
        spend_limit=SpendLimit(settings.max_daily_cost) if settings.max_daily_cost else None,
        tool_timeout=settings.tool_timeout,
        stall=StallGuard(strict=settings.stall_strict, exempt=settings.stall_exempt),
        compaction=Compaction(
            mask=settings.mask,
            summarise_at=settings.summarise_at,
            trim_at=settings.trim_at,
            model=other(settings.summary_model),
        ),
        subagents=settings.max_subagents > 0,
        subagent_model=other(settings.subagent_model) if settings.max_subagents else None,
        max_subagents=settings.max_subagents or 1,
        journal=journal or settings.journal or home.data_dir() / FILE_NAME,
        output_type=read_schema(settings),
        check=settings.check,
        check_in=settings.check_in,
        check_timeout=settings.check_timeout,
        protect=settings.protect,
        review=settings.review,
        review_model=other(settings.review_model) if settings.review else None,
        attempts=settings.attempts,
        worktree=settings.worktree,
        setup=settings.setup,
        worktree_copy=settings.worktree_copy,
        metadata=metadata(settings),
    )
    return hosting.with_plugins(hosting.parked(agent) if parks else agent, plugins)


def model_name(settings: Settings) -> str:
    return settings.model or default_model(os.environ)


def build_model(settings: Settings, name: str | None = None) -> Model:
    """The main model, or another. One of the same provider shares its address, unless it has its own."""
    main = model_name(settings)
    name = name or main
    facts: dict[str, Any] = dict(settings.models.get(name, {}))
    if settings.base_url and name == main:
        facts["base_url"] = settings.base_url
    elif settings.base_url and provider(name) == provider(main):
        facts.setdefault("base_url", settings.base_url)
    if settings.context_window and name == main:
        facts["context_window"] = settings.context_window
    sampling = _model_settings(name, facts)
    return make_model(name, **facts, settings=sampling, for_command=True)


def _model_settings(name: str, table: dict[str, Any]) -> ModelSettings | None:
    """Take the keys of ModelSettings out of a model's table."""
    given = {each.name: table.pop(each.name) for each in fields(ModelSettings) if each.name in table}
    try:
        given |= {"extra_headers": expanded(given["extra_headers"])} if "extra_headers" in given else {}
        remember_named(given.get("extra_headers", {}).items())
        return ModelSettings(**given) if given else None
    except ValueError as error:
        raise SettingsError(f'[models."{name}"]: {error}') from None


def build_workspace(settings: Settings) -> LocalWorkspace:
    policy = Policy(settings.permissions, settings.allow, settings.deny)
    return open_workspace(
        settings.workspace,
        policy,
        sandbox=settings.sandbox,
        network=settings.network,
        writable=settings.sandbox_writable,
        allow_hosts=settings.allow_hosts,
        pass_env=settings.pass_env,
    )
