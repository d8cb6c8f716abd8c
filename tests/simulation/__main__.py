"""`python -m tests.simulation SEED` replays one seed and shows its events. `FIRST COUNT` runs many."""

import gc
import re
import signal
import sys
import threading
import time
from collections import Counter
from pprint import pprint

from tests.simulation.promises import Broken
from tests.simulation.scenario import scenario_of
from tests.simulation.simulator import simulate
from tests.simulation.world import World


def replay(seed):
    world = World(seed, scenario_of(seed))
    pprint(world.scenario, width=160)
    try:
        simulate(seed, world)
    finally:
        for life, following in zip(world.lives, [*world.lives[1:], None], strict=True):
            print(f"\n{life.order} at {life.began:g} s")
            for event in world.disk.events[life.first_seq - 1 : following and following.first_seq - 1]:
                print(re.sub(r"([a-z ]{40})[a-z ]+", r"\1…", event.to_json())[:400])
            print(f"{life.death or getattr(life.result, 'stop_reason', life.result)} at {life.ended:g} s")


def tally(world):
    """What a seed reached, so that a kind of trouble that never happens shows."""
    counts = Counter(
        f"event {getattr(event, 'kind', '')} {event.type}".replace("  ", " ") for event in world.disk.events
    )
    counts.update(f"call {event.state}" for event in world.disk.events if event.type == "tool_finished")
    counts.update(f"request {attempt.trouble or 'plain'}" for attempt in world.attempts)
    counts.update(f"order {life.order}" for life in world.lives)
    counts.update(
        f"end {life.death or getattr(life.result, 'stop_reason', life.result)}" for life in world.lives
    )
    counts["sub-agents"] = len(world.disk.by_agent.keys() - {""})
    counts.update(requests=len(world.attempts), lives=len(world.lives), sqlite=int(world.scenario.sqlite))
    return counts


def sweep(first, count):
    """SIGTERM ends it early, with the counts so far."""
    reached, failures, stop = Counter(), Counter(), threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    gc.freeze()
    gc.set_threshold(20_000)
    for done, seed in enumerate(range(first, first + count), 1):
        try:
            reached.update(tally(simulate(seed)))
        except Exception as error:
            kind = re.sub(r"\d+", "", str(error))[:100]
            failures[kind] += 1
            if failures[kind] <= 5:
                print(f"seed {seed}: {error if isinstance(error, Broken) else repr(error)}"[:400], flush=True)
        if done % 2_000 == 0 or done == count or stop.is_set():
            print(
                f"{done:,} seeds, {failures.total()} failed, {time.process_time():.0f} s of CPU", flush=True
            )
        if stop.is_set():
            break
    print("; ".join(f"{what} {times:,}" for what, times in sorted(reached.items())))
    for kind, times in failures.most_common():
        print(f"{times:6} {kind}")
    return bool(failures)


if __name__ == "__main__":
    numbers = [int(argument) for argument in sys.argv[1:]]
    sys.exit(replay(*numbers) if len(numbers) == 1 else sweep(*numbers))
