"""`tenuto attach`: following a run in another process, through its journal."""

import asyncio
import json
import os
import shlex
import sys
import termios
from collections.abc import Callable
from contextlib import suppress
from subprocess import DEVNULL, PIPE

from tenuto import conversations
from tenuto.cli.failure import exit_status
from tenuto.cli.headless.answer import rendered
from tenuto.cli.headless.progress import JsonLines, Plain
from tenuto.cli.headless.stderr import Outlet, write_all
from tenuto.cli.options import journal_option
from tenuto.config.settings import Settings
from tenuto.core.result import Pending, Result
from tenuto.core.state import State
from tenuto.journal.store import Store
from tenuto.loop.lifecycle.result import Ending, finished_event, result_of
from tenuto.session.conversations import opened, read_state, resolve
from tenuto.terminal.render.lines import spelled_out
from tenuto.util.errors import SettingsError
from tenuto.util.text import decode, one_line

_APPROVE = "Allow it? y, n, or why not. Enter alone leaves it waiting: "
_ANSWER = "Your answer. Enter alone leaves it waiting: "


def attach(settings: Settings, name: str, *, as_json: bool, events: bool) -> int:
    progress = (JsonLines if events else Plain)(Outlet(2))
    progress.hint_options = journal_option(settings)
    interactive = os.isatty(0) and os.isatty(2) and not (as_json or events)
    try:
        result = asyncio.run(_follow(settings, name, progress, interactive))
    except KeyboardInterrupt:
        progress.warning("Detached. The run is left as it was.")
        progress.outlet.drain(1)
        return 130
    progress.outlet.drain(1)
    with suppress(BrokenPipeError):
        write_all(1, rendered(result, as_json=as_json).encode(errors="replace"))
    progress.end(result)
    progress.outlet.drain(1)
    return exit_status(result)


async def _follow(settings: Settings, name: str, progress: Plain, interactive: bool) -> Result:
    typed: asyncio.Queue[str | None] = asyncio.Queue()
    if interactive:
        _read_lines(typed)
    async with opened(settings) as store:
        conversation = (await resolve(store, name)).id
        state = await read_state(store, conversation)
        while True:
            if not state.run.finished and await store.is_live(conversation):
                progress.note(f"Following {conversation}." + " Type a line to steer it." * interactive)
            steering = asyncio.create_task(_steer(store, conversation, typed, progress))
            async for event in conversations.follow(store, conversation, state.seq):
                state.apply(event)
                progress.event(event)
            steering.cancel()
            result = _result(state, conversation)
            pending = next((each for each in result.pending if each.kind != "time"), None)
            if not (interactive and pending and (words := await _ask(pending, typed, progress))):
                return result
            await _go_on(settings, conversation, words)


def _result(state: State, conversation: str) -> Result:
    crashed = f"The run crashed. To go on: tenuto resume {shlex.quote(conversation)}"
    end = state.run.finished or finished_event(state, Ending("failed", crashed, "internal"), 0.0)
    return result_of(state, end, conversation, _parser(state))


def _parser(state: State) -> Callable[[str], object] | None:
    """What reads the answer of a run under --schema. The run has checked it against the schema."""
    stored = state.run.metadata.get("settings")
    if not (isinstance(stored, dict) and stored.get("schema")):
        return None
    from tenuto.plugins.output.typed import TypedOutput

    return TypedOutput({}).parse


def _read_lines(typed: asyncio.Queue[str | None]) -> None:
    """`None` marks the end of the input."""
    loop = asyncio.get_running_loop()

    def on_line() -> None:
        line = os.read(0, 65_536)
        typed.put_nowait(decode(line).strip() if line else None)
        if not line:
            loop.remove_reader(0)

    loop.add_reader(0, on_line)


async def _steer(store: Store, conversation: str, typed: asyncio.Queue[str | None], progress: Plain) -> None:
    while (line := await typed.get()) is not None:
        if line and not await store.send(conversation, "steer", line):
            progress.warning("The run had just ended, so that line was not sent.")
    typed.put_nowait(None)


async def _ask(pending: Pending, typed: asyncio.Queue[str | None], progress: Plain) -> list[str]:
    """The command that gives the user's answer. Empty if they leave the run waiting."""
    shown = pending.preview or json.dumps(pending.arguments, ensure_ascii=False)
    is_approval = pending.kind == "approval"
    progress.outlet.write(f"\n{one_line(pending.name)} ({pending.id}):\n{spelled_out(shown)}\n")
    progress.outlet.write(_APPROVE if is_approval else _ANSWER)
    termios.tcflush(0, termios.TCIFLUSH)  # What was typed before the question is no answer to it.
    if not (line := await typed.get()):
        return []
    if not is_approval:
        return ["answer", pending.id, line]
    if line.lower() in ("y", "yes"):
        return ["approve", pending.id]
    return ["deny", pending.id, "" if line.lower() in ("n", "no") else line]


async def _go_on(settings: Settings, conversation: str, words: list[str]) -> None:
    """In a detached process, so that the run outlives this terminal."""
    command, call, *text = words
    options = [f"--reason={text.pop()}"] if command == "deny" else []
    journal = {"TENUTO_JOURNAL": str(settings.journal)} if settings.journal else {}
    process = await asyncio.create_subprocess_exec(
        *(
            sys.executable,
            "-P",
            "-m",
            "tenuto",
            command,
            "--detach",
            *options,
            "--",
            conversation,
            call,
            *text,
        ),
        stdin=DEVNULL,
        stdout=DEVNULL,
        stderr=PIPE,
        env=os.environ | journal,
    )
    _, said = await process.communicate()
    if process.returncode not in (0, 4):  # With 4 the run waits for something else, which is asked next.
        raise SettingsError(one_line(decode(said).rpartition("tenuto: ")[2], 2000))
