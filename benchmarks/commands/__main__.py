"""`tenuto run` beside Codex, pi and opencode. It needs Linux, bubblewrap, git and micromamba.

    python -m benchmarks.commands [PART...] [--only NAME]... [--scale 0.1] [--results FILE]

The parts are start, steps and processes; the default is all of them. The rivals are installed first.
Then everything runs in a network namespace that has nothing but loopback. Each figure replaces its
forerunner in the results file as soon as it is known. `python -m benchmarks.commands.page FILE` prints it.
"""

import argparse
import sys
import tempfile
from functools import partial
from importlib.metadata import version
from pathlib import Path

from benchmarks.commands import namespace
from benchmarks.commands.contenders import STARTING, STEPPING, TENUTO
from benchmarks.commands.install import FOLDER, PACKAGES, install
from benchmarks.commands.measures import Bench
from benchmarks.commands.page import RESULTS
from benchmarks.rounds import Row, parse_options, record_rounds, record_versions

PARTS, PROGRAMS = ("start", "steps", "processes"), ("tenuto", "floor", *PACKAGES)
STEPS, FILES, PROCESSES = 200, 5_000, 2_000
START_ROUNDS, OUR_ROUNDS, RIVALS_ROUNDS = 21, 9, 3
"""A short measure needs many rounds, since a shared machine's speed changes from one second to the next."""


def rows_of(part: str, bench: Bench, scale: float) -> list[Row]:
    def scaled(size: int, least: int = 1) -> int:
        return max(round(size * scale), least)

    def rounds_of(program: str) -> int:
        return scaled({"tenuto": OUR_ROUNDS, "opencode": 1}.get(program, RIVALS_ROUNDS))

    def starts_of(program: str) -> int:
        return scaled(RIVALS_ROUNDS if program == "opencode" else START_ROUNDS)

    steps = scaled(STEPS, 4)
    if part == "start":
        return [
            (each.name, each.program, partial(bench.start, each), starts_of(each.program))
            for each in STARTING
        ]
    if part == "steps":
        return [
            (
                f"{work}: {each.name}",
                each.program,
                partial(bench.steps, each, steps, effects=work == "effects", repository=work == "effects"),
                rounds_of(each.program),
            )
            for work in ("cat", "effects")
            for each in STEPPING
        ]
    return [
        (
            f"{work}: {each.name}, {company}",
            each.program,
            partial(bench.steps_among, each, steps, processes, effects=work == "effects"),
            rounds_of(each.program),
        )
        for work in ("cat", "effects")
        for each in TENUTO
        for company, processes in (("alone", 0), ("among others", scaled(PROCESSES)))
    ]


def main(options: argparse.Namespace) -> None:
    programs = options.only or PROGRAMS
    if not options.inside:
        versions = {name: version(name) for name in ("tenuto", "openai")}
        for rival in PACKAGES.keys() & programs:
            versions |= install(rival)
        record_versions(options.results, versions)
        namespace.enter(["-m", "benchmarks.commands", "--inside", *sys.argv[1:]])
    namespace.require_loopback_only()
    FOLDER.mkdir(parents=True, exist_ok=True)
    # Not in /tmp, which both sandboxes treat unlike the folders that people work in.
    with tempfile.TemporaryDirectory(dir=FOLDER) as folder:
        bench = Bench(Path(folder), max(round(FILES * options.scale), 1))
        for part in options.parts or PARTS:
            rows = [row for row in rows_of(part, bench, options.scale) if row[1] in programs]
            record_rounds(options.results, part, rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    main(parse_options(parser, PARTS, PROGRAMS, RESULTS))
