"""A run with no one watching. Whatever happens to it, the process ends with one result and its status."""

import gc
import logging
import math
import os
import sys
import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from tenuto.cli import STARTED
from tenuto.cli.failure import exit_status, result_of
from tenuto.cli.headless.answer import rendered
from tenuto.cli.headless.progress import choose_progress, send_log
from tenuto.cli.headless.prompt import STDIN_WAIT, read_prompt
from tenuto.cli.headless.stderr import write_all
from tenuto.cli.headless.watchdog import Watchdog
from tenuto.config.load import load_settings
from tenuto.config.settings import Settings
from tenuto.core.result import Result, StopReason
from tenuto.util.streams import LineCatcher
from tenuto.workspace.orphans import kill_descendants

if TYPE_CHECKING:
    from tenuto import Agent, Run

_LOOP_GRACE = 1.0
"""Seconds after the time-out in which the loop may still end the run itself, and record that."""
_EXIT_GRACE = 2.0
"""Seconds after the result in which the process may tidy up. A tool's thread could hold it for ever."""
_TICK = 0.1


class Headless:
    def __init__(self, *, as_json: bool, events: bool) -> None:
        self._as_json = as_json
        self._progress = choose_progress(events)
        self._watchdog = Watchdog(self._give_up)
        self._run: Run | None = None
        self._result: Result | None = None
        self._delivering = threading.Lock()
        self._status: int | None = None

    def run(self, flags: Mapping[str, Any], argument: str | None, wait_for_stdin: bool) -> int:
        def work() -> None:
            settings = self._adopt(load_settings(flags))
            agent = _build(settings)
            patience = min(
                STDIN_WAIT, (settings.timeout or math.inf) / 10, (settings.max_duration or math.inf) / 10
            )
            give_up_at = None if wait_for_stdin else STARTED + patience
            prompt = read_prompt(argument, give_up_at=give_up_at, warn=self._progress.warning)
            self._drive(agent, prompt, settings)

        return self._guarded(work)

    def resume(self, flags: Mapping[str, Any], name: str) -> int:
        def work() -> None:
            from tenuto.session.conversations import settings_to_resume

            settings = self._adopt(settings_to_resume(name, flags))
            self._drive(_build(settings), None, settings)

        return self._guarded(work)

    def _guarded(self, work: Callable[[], None]) -> int:
        sys.stdout = sys.stderr = LineCatcher(lambda line: self._progress.log("warning", line))
        send_log(None, self._progress)
        self._watchdog.start()
        gc.set_threshold(50_000)  # An SDK's import makes many objects and no garbage.
        try:
            work()
        except BaseException as error:
            logging.getLogger("tenuto").debug("the command failed", exc_info=True)
            self._deliver(self._result or result_of(error))
        gc.freeze()  # Otherwise the exit would search them all for garbage.
        assert self._status is not None
        return self._status

    def _adopt(self, settings: Settings) -> Settings:
        send_log(settings.log_level, self._progress)
        if settings.timeout:
            self._watchdog.set_deadline(STARTED + settings.timeout)
        for warning in settings.warnings:
            self._progress.warning(warning)
        return settings

    def _drive(self, agent: "Agent", prompt: str | None, settings: Settings) -> None:
        import asyncio

        from tenuto import hosting

        async def tick() -> None:
            while True:
                self._progress.tick()
                await asyncio.sleep(_TICK)

        async def follow() -> None:
            # A run that was given its own budget would keep it over the Agent's, and so ignore the flags.
            budget = settings.budget if prompt is None else None
            ticker = asyncio.create_task(tick())
            if settings.timeout:
                self._watchdog.set_deadline(STARTED + settings.timeout + _LOOP_GRACE)
            async with (
                agent,
                hosting.start(
                    agent, prompt, conversation=settings.conversation, budget=budget, started_at=STARTED
                ) as run,
            ):
                self._run, self._watchdog.interrupt = run, run.interrupt
                async for event in run:
                    self._progress.event(event)
                self._result = await run.result()
            ticker.cancel()
            self._deliver(self._result)  # Here, since leaving the loop waits for its threads.

        asyncio.run(follow())

    def _deliver(self, result: Result) -> None:
        with self._delivering:
            if self._status is not None:
                return
            self._status = exit_status(result)
            self._watchdog.interrupt = None
            self._watchdog.set_deadline(math.inf)  # A pager may take its time.
            self._progress.clear()
            self._progress.outlet.drain(0.2)
            try:
                write_all(1, rendered(result, as_json=self._as_json).encode(errors="replace"))
            except BrokenPipeError:
                pass
            except OSError as error:
                self._status = 1
                result = replace(
                    result, error=f"Can't write the answer: {error.strerror}. It is in the journal."
                )
            self._progress.end(result)
            self._progress.outlet.drain(_EXIT_GRACE)
            self._watchdog.set_deadline(time.monotonic() + _EXIT_GRACE)

    def _give_up(self, reason: StopReason) -> None:
        def leave() -> None:
            os._exit(1 if self._status is None else self._status)

        threading.Timer(2 * _EXIT_GRACE, leave).start()  # The answer's reader may be stuck too.
        try:
            result = self._result or self._result_so_far(reason)
            kill_descendants()
            self._deliver(result)
            kill_descendants()  # The loop may have started more meanwhile.
        finally:
            leave()

    def _result_so_far(self, reason: StopReason) -> Result:
        error = "The run passed its --timeout." if reason == "timed_out" else None
        if self._run:
            from tenuto import hosting

            return hosting.snapshot(self._run, reason, error)
        return Result(stop_reason=reason, error=error, limits_hit=[reason] if error else [])


def _build(settings: Settings) -> "Agent":
    from tenuto.config.build import build_agent  # Slow to import, so the watchdog is started first.

    return build_agent(settings)
