"""Tenuto beside its peers, against one loopback server. It needs Linux and `uv`.

    python -m benchmarks.peers [PART...] [--only NAME]... [--scale 0.1] [--results FILE]

The parts are start, steps, crowd, deltas and faults; the default is all of them. Each figure replaces its
forerunner in the results file as soon as it is known. `python -m benchmarks.peers.page` updates the docs.
"""

import argparse
from functools import partial

from benchmarks.peers import faults, speed
from benchmarks.peers.contenders import COMMAND, FRAMEWORKS, REQUIREMENTS, RESULTS, install
from benchmarks.peers.server import Server
from benchmarks.rounds import Row, parse_options, record_rounds, record_versions

PARTS = ("start", "steps", "crowd", "deltas", "faults")
STEPS, RUNS, DELTAS = 1_000, 500, 20_000
START_ROUNDS, QUICK_ROUNDS = 7, 3


def rounds_of(name: str) -> int:
    """The targets compare with agno, the fastest framework. The others take minutes a round, and get one."""
    return 1 if name in FRAMEWORKS and name != "agno" else QUICK_ROUNDS


def rows_of(part: str, server: Server, scale: float) -> list[Row]:
    def row(measure, name, rounds, *sizes, label="", **job) -> Row:
        scaled = (max(int(size * scale), 2) for size in sizes)
        return label or name, name.split()[0], partial(measure, server, name, *scaled, **job), rounds

    if part == "start":
        return [row(speed.start, name, START_ROUNDS) for name in (COMMAND, *REQUIREMENTS)]
    if part == "steps":
        return [
            *(row(speed.steps, name, rounds_of(name), STEPS) for name in (COMMAND, *REQUIREMENTS)),
            row(speed.steps, "tenuto", 1, STEPS, label="tenuto, effects", effects=True),
            row(speed.steps, "tenuto", 1, STEPS, label="tenuto, masking", mask=True),
        ]
    if part == "crowd":
        return [row(speed.crowd, name, rounds_of(name), RUNS) for name in REQUIREMENTS]
    if part == "deltas":
        return [row(speed.deltas, name, 1, DELTAS) for name in REQUIREMENTS]
    return [
        *(row(faults.survive, name, 1, remedies=False) for name in ("tenuto", *FRAMEWORKS)),
        *(row(faults.survive, name, 1, label=f"{name}, remedies", remedies=True) for name in FRAMEWORKS),
    ]


def main(options: argparse.Namespace) -> None:
    server, names = Server(), options.only or list(REQUIREMENTS)
    for name in names:
        record_versions(options.results, install(name))
        # This compiles its bytecode, and shows that it tries no other address.
        speed.read_files(server, name, 2, fence=True)
    for part in options.parts or PARTS:
        rows = [row for row in rows_of(part, server, options.scale) if row[1] in names]
        record_rounds(options.results, part, rows, with_load=part != "faults")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    main(parse_options(parser, PARTS, list(REQUIREMENTS), RESULTS))
