from itertools import islice

import pytest
from msgspec.structs import replace

from tenuto.core.state import State
from tenuto.loop import recorder
from tenuto.loop.budget.reservations import Reservations
from tenuto.loop.calls import approval, call
from tenuto.loop.lifecycle import recovery, supervisor
from tenuto.loop.runtime import AgentRuntime, SharedRuntime
from tenuto.loop.step import request
from tenuto.plugins.finish import attempts, protect
from tenuto.workspace.checkpoints import undo
from tests.simulation import files
from tests.simulation.promises import Broken
from tests.simulation.scenario import scenario_of
from tests.simulation.simulator import simulate


def seeds(count, **wanted):
    """The first seeds whose scenario is as wanted. One with a workspace is slow, and must be asked for."""
    wanted = {"workspace": False, **wanted}.items()
    found = (seed for seed in range(10**6) if all(getattr(scenario_of(seed), k) == v for k, v in wanted))
    return islice(found, count)


def test_a_few_dozen_seeds_keep_every_promise():
    for seed in seeds(60):
        simulate(seed)


@pytest.mark.slow
@pytest.mark.parametrize("first", range(100, 700, 100))
def test_hundreds_of_seeds_keep_every_promise(first):
    for seed in range(first, first + 100):
        simulate(seed)


@pytest.mark.parametrize("seed", [14_500, 16_498])
def test_a_shortened_closing_request_leaves_room_for_dense_text(seed):
    world = simulate(seed)
    assert any(attempt.announced.left_out and attempt.service.density < 3 for attempt in world.attempts)


def test_a_subagent_whose_share_is_too_small_still_gets_its_closing_answer():
    events = simulate(55_808).disk.events
    assert any(event.type == "guard_stopped" and "/" in event.agent for event in events)
    assert not any(event.type == "warning" and "no closing answer" in event.text for event in events)


def test_a_seed_gives_the_same_events_twice():
    def events(seed):
        stored = simulate(seed).disk.events
        return [replace(event, run_id="") if hasattr(event, "run_id") else event for event in stored]

    first = [events(seed) for seed in seeds(15)]
    assert first == [events(seed) for seed in seeds(15)]
    assert any(event.type == "retry_scheduled" and event.seconds for run in first for event in run)


def raise_on_a_cap(patch):
    natural = supervisor.natural_ending
    patch.setattr(supervisor, "natural_ending", lambda state: 1 / 0 if state.run.stop else natural(state))


def forget_what_is_spent(patch):
    patch.setattr(Reservations, "_limit", lambda self, cap: cap.limit + cap.spent)


def leave_calls_open(patch):
    patch.setattr(SharedRuntime, "close_open_work", lambda *_: None)
    patch.setattr(State, "transcript", lambda self: self.messages)


def never_wait_for_the_disk(patch):
    record = recorder.Recorder.record
    patch.setattr(
        recorder.Recorder,
        "record",
        lambda self, event, agent="", sync=False: record(self, event, agent, event.type == "run_finished"),
    )


def run_unknown_outcomes_again(patch):
    patch.setattr(recovery, "close_crashed_calls", lambda *_: None)


def put_the_iteration_in_the_system_prompt(patch):
    build = request._build

    def with_iteration(run, plan):
        built = build(run, plan)
        object.__setattr__(built, "system", f"{built.system} {run.state.iterations}")
        return built

    patch.setattr(request, "_build", with_iteration)


def retry_in_silence(patch):
    record = AgentRuntime.record
    patch.setattr(
        AgentRuntime,
        "record",
        lambda self, event, **how: event.type == "retry_scheduled" or record(self, event, **how),
    )


def leave_tools_running(patch):
    async def abandon(tasks, grace):
        pass

    patch.setattr(call, "cancel", abandon)


def approve_what_was_denied(patch):
    patch.setattr(approval, "_persons_refusal", lambda open_call: None)


def undo_without_a_word(patch):
    patch.setattr(files, "caveats", lambda plan: [])
    patch.setattr(undo.Outcome, "lines", lambda self: [])


def never_put_protected_files_back(patch):
    async def do_nothing(self):
        return [], None

    patch.setattr(protect.Protection, "_put_back", do_nothing)


def keep_a_failed_attempts_files(patch):
    async def do_nothing(*_):
        return [], []

    patch.setattr(attempts, "_roll_back", do_nothing)


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


WANTED = {
    approve_what_was_denied: {"parks": True},
    undo_without_a_word: {"workspace": True, "attempts": 1},
    never_put_protected_files_back: {"workspace": True, "protects": True},
    keep_a_failed_attempts_files: {"workspace": True, "attempts": 3},
}


@pytest.mark.parametrize(
    ("sabotage", "promise"),
    [
        (raise_on_a_cap, "every_run_ends_with_a_result"),
        (forget_what_is_spent, "caps_hold"),
        (leave_calls_open, "every_request_is_valid"),
        (never_wait_for_the_disk, "a_crash_loses_and_repeats_nothing"),
        slow(run_unknown_outcomes_again, "a_crash_loses_and_repeats_nothing"),
        slow(undo_without_a_word, "the_only_copy_is_never_destroyed"),
        slow(never_put_protected_files_back, "verified_means_judged"),
        slow(keep_a_failed_attempts_files, "each_attempt_starts_afresh"),
        (approve_what_was_denied, "a_wait_loses_and_repeats_nothing"),
        (put_the_iteration_in_the_system_prompt, "the_cached_prefix_survives"),
        (retry_in_silence, "nothing_is_silently_dropped"),
        (leave_tools_running, "nothing_is_left"),
    ],
)
def test_a_promise_that_is_broken_on_purpose_is_caught(sabotage, promise, monkeypatch):
    def broken_by(seed):
        try:
            simulate(seed)
        except Broken as error:
            return error.promise
        return None

    sabotage(monkeypatch)
    wanted = WANTED.get(sabotage, {})
    seed = next(seed for seed in seeds(300, long_results=False, **wanted) if broken_by(seed) == promise)
    monkeypatch.undo()
    assert broken_by(seed) is None
