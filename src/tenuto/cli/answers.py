"""From `approve`, `deny` and `answer` to the answers that a waiting run is resumed with."""

import asyncio
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from tenuto.cli.options import journal_option
from tenuto.config.load import journal_settings
from tenuto.config.settings import Settings
from tenuto.config.user import save_rule
from tenuto.core.result import Pending
from tenuto.core.state import State
from tenuto.journal.store import Conversation
from tenuto.permissions.rules import READERS, WRITERS
from tenuto.session.conversations import opened, read_state, resolve
from tenuto.session.describe import answering_commands
from tenuto.session.interaction import rule_for
from tenuto.session.stored_settings import LastRun, last_run, with_flags
from tenuto.util.errors import SettingsError
from tenuto.util.text import one_line
from tenuto.workspace.environment import started_by


@dataclass(frozen=True, slots=True)
class Answer:
    value: bool | str
    """For an approval, True, False or the reason for a refusal. Otherwise the text."""
    is_approval: bool
    call: str | None = None
    """`None` covers all that is pending and of this kind."""
    always: bool = False


@dataclass(frozen=True, slots=True)
class Resume:
    settings: Settings
    answers: dict[str, bool | str]
    by_fleet: bool = False
    """A fleet's workers go on with the run. Its workspace and its keys need not be on this machine."""


def prepare_resume(
    name: str, flags: Mapping[str, Any], answer: Answer | None, warn: Callable[[str], None]
) -> Resume:
    """Raises SettingsError, having changed nothing, if the run doesn't wait for this answer."""
    here = journal_settings(flags)
    found, run, state, by_fleet = asyncio.run(_look_up(here, name, answer is not None))
    # A plain resume is refused too, since its flags could allow what the run waits for.
    if started_by(found.id):
        raise SettingsError("A run's own commands can't answer for it. Run this from another terminal.")
    settings = here if by_fleet else with_flags(run, flags)
    settings = replace(settings, journal=here.journal, conversation=found.id)
    if answer is None:
        return Resume(settings, {}, by_fleet)
    calls = _calls_answered(found, state, answer, journal_option(here))
    if not by_fleet:
        _require_the_commands_tools(found, state, calls)
    for call in calls if answer.always else ():
        if (rule := rule_for(state, call.id)) and not by_fleet:
            save_rule(settings.workspace, rule)
            settings = replace(settings, allow=(*settings.allow, rule))
        else:
            cure = f"Start the workers with --allow {shlex.quote(rule)}" if rule else "No rule fits it"
            warn(f"The call {call.id} is allowed only this once. {cure}.")
    return Resume(settings, {call.id: answer.value for call in calls}, by_fleet)


async def _look_up(
    settings: Settings, name: str, with_state: bool
) -> tuple[Conversation, LastRun, State, bool]:
    """Also whether it is a fleet's waiting job."""
    async with opened(settings) as store:
        found, by_fleet = await resolve(store, name), False
        if found.status == "waiting" and settings.journal_is_url:
            from tenuto.fleet.waiting import is_job

            by_fleet = await is_job(store, found.id)
        state = await read_state(store, found.id) if with_state else State()
        return found, await last_run(store, found.id), state, by_fleet


def _calls_answered(found: Conversation, state: State, answer: Answer, options: str) -> list[Pending]:
    shown = f"'{one_line(found.id, 80)}'"
    if found.status == "live" or not (pending := state.pending()):
        how = {"live": "is live", "crashed": "crashed"}.get(found.status, f"ended as {found.stop_reason}")
        raise SettingsError(f"{shown} isn't waiting: its last run {how}. Nothing was changed.")
    if not (answer.is_approval or answer.call) and any(each.id == answer.value for each in pending):
        raise SettingsError(f"{answer.value} is a call's id. Give the answer after it. Nothing was changed.")
    kinds = ("approval",) if answer.is_approval else ("question", "result")
    calls = [each for each in pending if each.kind in kinds and answer.call in (None, each.id)]
    if not calls:
        wanted = "an approval" if answer.is_approval else "an answer"
        wanted += f" to the call '{one_line(answer.call, 80)}'" if answer.call else ""
        hints = "; ".join(answering_commands(found.id, each, options)[0] for each in pending)
        raise SettingsError(f"{shown} isn't waiting for {wanted}. Nothing was changed. It takes: {hints}")
    return calls


def _require_the_commands_tools(found: Conversation, state: State, calls: list[Pending]) -> None:
    """The command would go on without a program's own tools, and the approved call would be lost."""
    built_in = (*READERS, *WRITERS, "shell", "web_fetch", "ask_user")
    if "settings" not in state.run.metadata and any(call.name not in built_in for call in calls):
        raise SettingsError(
            f"A program with its own tools started '{one_line(found.id, 80)}'. "
            "Answer it there, with agent.resume(answers=...)."
        )
