"""From `approve`, `deny` and `answer` to the answers that a waiting run is resumed with."""

import asyncio
import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from tenuto.config.settings import Settings
from tenuto.config.user import save_rule
from tenuto.core.result import Pending
from tenuto.core.state import State
from tenuto.permissions.rules import READERS, WRITERS
from tenuto.session.conversations import opened, read_state, resolve, settings_to_resume
from tenuto.util.errors import SettingsError
from tenuto.util.text import one_line
from tenuto.workspace.environment import started_by

_COMMANDS = {"approval": "approve", "question": "answer", "result": "answer", "time": "resume"}


@dataclass(frozen=True, slots=True)
class Answer:
    value: bool | str
    """For an approval, True, False or the reason for a refusal. Otherwise the text."""
    is_approval: bool
    call: str | None = None
    """`None` covers all that is pending and of this kind."""
    always: bool = False


def prepare_resume(
    name: str, flags: Mapping[str, Any], answer: Answer | None, warn: Callable[[str], None]
) -> tuple[Settings, dict[str, bool | str]]:
    settings = settings_to_resume(name, flags)
    # A plain resume is refused too, since its flags could allow what the run waits for.
    if started_by(settings.conversation or ""):
        raise SettingsError("A run's own commands can't answer for it. Run this from another terminal.")
    if answer is None:
        return settings, {}
    calls = asyncio.run(_calls_answered(settings, answer))
    for call in calls if answer.always else ():
        if call.rule:
            save_rule(settings.workspace, call.rule)
            settings = replace(settings, allow=(*settings.allow, call.rule))
        else:
            warn(f"No rule fits the call {call.id}, so it is allowed only this once.")
    return settings, {call.id: answer.value for call in calls}


async def _calls_answered(settings: Settings, answer: Answer) -> list[Pending]:
    """Raises SettingsError, having changed nothing, unless the run waits for such an answer."""
    async with opened(settings) as store:
        found = await resolve(store, settings.conversation or "")
        state = await read_state(store, found.id)
    shown = f"'{one_line(found.id, 80)}'"
    if found.status == "live" or not (pending := state.pending()):
        how = {"live": "is live", "crashed": "crashed"}.get(found.status, f"ended as {found.stop_reason}")
        raise SettingsError(f"{shown} isn't waiting: its last run {how}. Nothing was changed.")
    command = "approve" if answer.is_approval else "answer"
    calls = [each for each in pending if _COMMANDS[each.kind] == command and answer.call in (None, each.id)]
    if not calls:
        wanted = "an approval" if answer.is_approval else "an answer"
        wanted += f" to the call '{one_line(answer.call, 80)}'" if answer.call else ""
        hints = "; ".join(hint(found.id, each) for each in pending)
        raise SettingsError(f"{shown} isn't waiting for {wanted}. Nothing was changed. It takes: {hints}")
    _require_the_commands_tools(state, calls, shown)
    return calls


def hint(conversation: str, pending: Pending) -> str:
    words = [_COMMANDS[pending.kind], shlex.quote(conversation)]
    words += [] if pending.kind == "time" else [pending.id]
    return " ".join(["tenuto", *words, *(["TEXT"] if words[0] == "answer" else [])])


def _require_the_commands_tools(state: State, calls: list[Pending], shown: str) -> None:
    """The command would go on without a program's own tools, and the approved call would be lost."""
    built_in = (*READERS, *WRITERS, "shell", "web_fetch", "ask_user")
    if "settings" not in state.run.metadata and any(call.name not in built_in for call in calls):
        raise SettingsError(
            f"A program with its own tools started {shown}. Answer it there, with agent.resume(answers=...)."
        )
