"""One seed: a few lives of a process that works on one conversation, with the promises checked after each."""

import asyncio
import logging
import os
import random
import threading
from contextlib import ExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

from tenuto import Agent, TenutoError
from tenuto.hosting import parked
from tenuto.testing.clock import _VirtualLoop
from tenuto.util.tasks import run_to_end
from tests.simulation import promises
from tests.simulation.disk import CONVERSATION, Disk, SimulatedJournal
from tests.simulation.files import KEY, KEY_NAME, PROTECTED, Files
from tests.simulation.provider import SimulatedModel
from tests.simulation.scenario import raised, scenario_of
from tests.simulation.tools import TOOLS, approver, browse
from tests.simulation.world import Life, World, prose

FOR_EVER = 1e7
"""Seconds after which a run is taken to hang."""


class Loop(_VirtualLoop):
    """Does a thread's work in place, so that the order of things never depends on the machine."""

    def __init__(self, clock):
        super().__init__(clock)
        # With no thread or socket to hear from, a wait is only a jump of the clock.
        self._selector.select = lambda timeout: clock.advance(timeout) or ()

    def run_in_executor(self, executor, func, *args):
        future = self.create_future()
        try:
            future.set_result(func(*args))
        except Exception as error:
            future.set_exception(error)
        return future


def simulate(seed, world=None):
    """Raises `promises.Broken`. The world holds all that happened."""
    world = world or World(seed, scenario_of(seed))
    with ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(logging.disable, logging.root.manager.disable)
        logging.disable(logging.CRITICAL)
        scenario = world.scenario
        folder = (scenario.sqlite or scenario.workspace) and stack.enter_context(TemporaryDirectory())
        world.disk = Disk(scenario.sqlite and Path(folder, "journal.db"))
        if scenario.workspace:
            stack.enter_context(patch.dict(os.environ, {"TENUTO_HOME": f"{folder}/home", KEY_NAME: KEY}))
            world.files = Files(Path(folder, "workspace").resolve())
        for number in range(world.scenario.lives):
            _live_once(world, number)
    return world


def _live_once(world, number):
    rng = random.Random(f"life {world.seed} {number}")
    random.seed(rng.random())  # For the jitter of retries.
    life = Life(world, rng, _next_order(world, rng), world.clock.now, len(world.disk.events) + 1)
    world.lives.append(life)
    power_rng, before = random.Random(rng.random()), _threads_and_children()
    if world.files and number and rng.random() < 0.5:
        world.files.second_writer(rng, between_steps=bool(world.disk.state.run.finished))
    if world.files and life.order == "prompt":
        held = world.disk.state.protection
        world.files.begin_run(still_protected=bool(held and held.checkpoint))
    threads, loop = set(threading.enumerate()), Loop(world.clock)
    loop.set_exception_handler(lambda _, context: life.death or life.leftovers.append(context))
    run_to_end(_process(life, is_last=number + 1 == world.scenario.lives), loop)
    for thread in set(threading.enumerate()) - threads:
        thread.join(5)  # One that was told to stop may not have had its turn yet.
    if _threads_and_children() > before:
        life.leftovers.append("a thread or a process")
    world.clock.now = life.ended + 10
    if life.death == "power cut":
        world.disk.lose_power(power_rng)
        if world.files:
            world.files.lose_power()
    promises.check(life)


def _next_order(world, rng):
    state = world.disk.state
    if not state.run.started:
        return "prompt"
    if (
        world.files
        and world.files.changed
        and (len(world.lives) + 1 == world.scenario.lives or rng.random() < 0.3)
    ):
        return "undo"
    if state.run.finished and state.run.finished.stop_reason == "completed":
        return rng.choice(("prompt",) * 6 + ("resume", "compact"))
    return rng.choice(("resume",) * 6 + ("prompt", "prompt", "compact"))


async def _process(life, is_last):
    journal = SimulatedJournal(life)
    agent = _agent(life, journal)
    main = asyncio.create_task(
        {"compact": _compact, "undo": _undo}.get(life.order, _run)(life, agent, journal)
    )
    main.add_done_callback(lambda _: life.over.set())
    if not is_last and life.order != "undo" and life.rng.random() < 0.6:
        deaths = (
            ("kill", "full disk")
            if life.world.scenario.sqlite
            else ("kill", "power cut") * 2 + ("full disk",)
        )
        _schedule(life, partial(_strike, life, life.rng.choice(deaths)))
    with suppress(TimeoutError):
        async with asyncio.timeout(FOR_EVER):
            await life.over.wait()
    if not life.death:
        life.ended = life.world.clock.now
        life.triggers.clear()
        _note_leftovers(life, main, journal)
    # What a dead process does from here on reaches nothing. It only frees the memory of this one.
    main.cancel()
    await asyncio.wait([main], timeout=60)
    await journal.aclose()


def _note_leftovers(life, main, journal):
    if main.done() and main.exception():
        life.result = main.exception()
    unstoppable = sum(execution.lingers and execution.life is life for execution in life.world.executions)
    lingers = any(
        attempt.running and attempt.lingered and attempt.life is life for attempt in life.world.attempts
    )
    if len(tasks := asyncio.all_tasks() - {asyncio.current_task()}) > unstoppable and not lingers:
        life.leftovers += tasks
    if journal.is_open:
        life.leftovers.append("the journal's writer")


def _agent(life, journal):
    scenario = life.world.scenario
    models = {role: SimulatedModel(life, service) for role, service in scenario.services.items()}

    async def check(answer):
        await life.pause(1)
        await life.reach()
        problem = life.rng.choice((None, "It fails.", "It fails."))
        life.world.verdicts.append(("check", not problem, life.world.moment))
        if life.world.files:
            life.world.files.judged = life.world.files.protected()
        return problem

    agent = Agent(
        models["main"],
        fallback_model=models.get("fallback"),
        subagent_model=models.get("child"),
        compaction=replace(scenario.compaction, model=models.get("summary")),
        tools=[*TOOLS, *[browse] * scenario.parks, *(life.world.files.tools() if life.world.files else ())],
        instructions="Do as you are asked.",
        subagents=True,
        max_subagents=6,
        approver=approver,
        check=check if scenario.checked else None,
        review=scenario.reviewed,
        protect=[PROTECTED.partition("/")[0]] if scenario.protects else [],
        attempts=scenario.attempts,
        stream=scenario.stream,
        tool_timeout=scenario.tool_timeout,
        journal=journal,
        max_wait=60 if scenario.parks else None,
    )
    return parked(agent) if scenario.parks else agent


async def _undo(life, agent, journal):
    life.result = await life.world.files.undo(journal, life.rng)


async def _compact(life, agent, journal):
    with suppress(TenutoError):
        await agent.compact(CONVERSATION)
    life.result = "compacted"


async def _run(life, agent, journal):
    rng, world = life.rng, life.world
    prompt, budget = f"prompt {prose(rng, rng.choice((30, 30, 900)))}", world.scenario.budget
    if life.order == "resume":
        prompt, budget = None, rng.choice((None, raised(world.disk.state.budget, 2)))
        _answer(life)
    async with agent.start(
        prompt, conversation=CONVERSATION, budget=budget, context=life, answers=life.answers
    ) as run:
        for _ in range(rng.choice((0, 0, 0, 1, 3))):
            _schedule(life, partial(_steer, life, run, journal))
        if rng.random() < 0.25:
            _schedule(life, partial(_interrupt, life, run, journal))
        async for event in run:
            life.heard.append(event)
        if not life.death:
            life.result = await run.result()


def _answer(life):
    """Some of what waits, or all, or none."""
    rng, state = life.rng, life.world.disk.state
    life.found_waiting = state.pending()
    life.was_waiting = bool(state.run.finished and state.run.finished.stop_reason == "waiting")
    for pending in life.found_waiting:
        if pending.kind != "time" and rng.random() < 0.8:
            is_approval = pending.kind == "approval"
            answer = rng.choice((True, True, False, "Not now")) if is_approval else f"page {rng.random()}"
            life.answers[pending.id] = answer
            life.world.answers.setdefault(pending.id, []).append(answer)


def _schedule(life, action):
    """At a contact with the world, a few turns of the event loop after one, or at a round time."""
    rng, loop = life.rng, asyncio.get_running_loop()

    def after(turns):
        if turns:
            loop.call_soon(after, turns - 1)
        elif not life.over.is_set():
            action()

    turns = rng.choice((0, 0, 1, 2, 3, 5, 8))
    if rng.random() < 0.75:
        life.triggers[
            rng.randint(1, rng.choice((6, 15) if life.world.disk.state.pending() else (10, 40, 120)))
        ] = partial(after, turns)
    else:
        work_ends = 0.85 * (life.world.scenario.budget.duration or 10)
        loop.call_later(rng.choice((0, 1, 2, 3, 30, 200, work_ends, work_ends + 0.05)), after, turns)


def _strike(life, death):
    if death == "full disk":
        life.disk_full = True
    else:
        life.die(death)


def _steer(life, run, journal):
    text = f"steering {life.world.moment} {prose(life.rng, 20)}"
    if journal.is_open and life.rng.random() < 0.3:
        return journal.post("steer", text)
    with suppress(TenutoError):
        run.steer(text)
        life.steering.append(text)
    return None


def _interrupt(life, run, journal):
    life.interrupted_at = life.world.clock.now
    journal.post("stop") if journal.is_open and life.rng.random() < 0.3 else run.interrupt()


def _threads_and_children():
    has_children = hasattr(os, "waitid")
    try:
        has_children and os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        has_children = False
    return threading.active_count(), has_children
