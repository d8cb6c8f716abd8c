"""`python -m tests.simulation SEED` replays one seed and shows its events. `FIRST COUNT [FILE]` runs many.

With a FILE, the same command goes on where it stopped, and `FILE` alone shows the counts so far.
"""

import gc
import json
import os
import re
import signal
import sys
import threading
from collections import Counter
from pathlib import Path
from pprint import pprint

from tests.simulation.promises import Broken
from tests.simulation.scenario import scenario_of
from tests.simulation.simulator import simulate
from tests.simulation.world import World

SAVE_EVERY = 200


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
        f"end {life.death or getattr(life.result, 'stop_reason', life.order)}" for life in world.lives
    )
    counts["sub-agents"] = len(world.disk.by_agent.keys() - {""})
    counts.update(requests=len(world.attempts), lives=len(world.lives))
    features = {
        "masking": counts["event mask context_rewritten"],
        "a workspace": world.files,
        "a wait": counts["event approval wait_started"]
        + counts["event result wait_started"]
        + counts["event time wait_started"],
        "a crash while answering": any(life.answers and life.death for life in world.lives),
        "a review": counts["event review_finished"],
        "a second attempt": counts["event attempt_started"],
        "SQLite": world.scenario.sqlite,
        "odd bills": any(attempt.service.bills_oddly for attempt in world.attempts),
    }
    counts.update(f"seeds with {name}" for name, present in features.items() if present)
    return counts


def sweep(first, count, file=None):
    """SIGTERM ends it early, with the counts so far."""
    totals = {"first": first, "done": 0, "cpu": 0.0, "reached": {}, "failures": {}}
    if file and file.exists():
        totals = json.loads(file.read_text())
        if totals["first"] != first:
            sys.exit(f"{file} holds a sweep from seed {totals['first']}. Name another file.")
    totals["reached"], stop, earlier = Counter(totals["reached"]), threading.Event(), totals["cpu"] - _cpu()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    gc.freeze()
    gc.set_threshold(20_000)
    while totals["done"] < count and not stop.is_set():
        seed = first + totals["done"]
        try:
            totals["reached"].update(tally(simulate(seed)))
        except Exception as error:
            kind = re.sub(r"\d[\d.]*", "N", str(error) if isinstance(error, Broken) else repr(error))[:120]
            totals["failures"].setdefault(kind, []).append(seed)
        totals.update(done=totals["done"] + 1, cpu=earlier + _cpu())
        if file and (totals["done"] % SAVE_EVERY == 0 or totals["done"] == count or stop.is_set()):
            (draft := file.with_suffix(".part")).write_text(json.dumps(totals))
            draft.replace(file)
    return report(totals)


def report(totals):
    failed = sum(map(len, totals["failures"].values()))
    print("; ".join(f"{what} {times:,}" for what, times in sorted(totals["reached"].items())))
    print(f"{totals['done']:,} seeds from {totals['first']}, {failed} failed, {totals['cpu']:.0f} s of CPU")
    for kind, seeds in sorted(totals["failures"].items()):
        print(f"{len(seeds):6} {kind} (seeds {', '.join(map(str, seeds[:5]))})")
    return bool(failed)


def _cpu():
    """With that of child processes, which is git's."""
    return sum(os.times()[:4])


if __name__ == "__main__":
    given = [int(argument) if argument.isdigit() else Path(argument) for argument in sys.argv[1:]]
    if len(given) == 1:
        sys.exit(replay(*given) if isinstance(given[0], int) else report(json.loads(given[0].read_text())))
    sys.exit(sweep(*given) if given else __doc__)
