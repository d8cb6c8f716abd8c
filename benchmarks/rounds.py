"""Repeats measures, and keeps their medians in a results file."""

import argparse
import json
import os
import statistics
from collections.abc import Callable, Sequence
from pathlib import Path

Row = tuple[str, str, Callable[[], dict], int]
"""A label, the environment that it needs, its measure, and how many rounds that gets."""


def parse_options(
    parser: argparse.ArgumentParser, parts: Sequence[str], names: Sequence[str], results: Path
) -> argparse.Namespace:
    """Add the options that choose the parts, the contenders, the size and the results file, and read them."""
    parser.add_argument("parts", nargs="*", metavar="PART")
    parser.add_argument("--only", action="append", choices=names, help="floor is the bare SDK")
    parser.add_argument("--scale", type=float, default=1.0, help="shrinks the work, for a trial")
    parser.add_argument("--results", type=Path, default=results, help="default: the published figures' file")
    options = parser.parse_args()
    if unknown := set(options.parts) - set(parts):
        parser.error(f"There is no part named {min(unknown)}. The parts are {', '.join(parts)}.")
    if not 0 < options.scale <= 1:
        parser.error("--scale must be above 0 and at most 1.")
    if options.scale != 1 and options.results.resolve() == results:
        parser.error("A trial needs its own --results file.")
    if options.results.exists():
        read_results(options.results)
    elif not options.results.parent.is_dir():
        parser.error(f"There is no folder {options.results.parent} for the results. Make it first.")
    return options


def read_results(path: Path) -> dict:
    try:
        return json.loads(path.read_text())
    except (OSError, ValueError) as error:
        raise SystemExit(f"Can't read results from {path}: {error}. Name another file.") from None


def record_rounds(path: Path, part: str, rows: list[Row], *, with_load: bool = True) -> None:
    """The rounds are interleaved, so that a change in the machine's load falls on all alike."""
    samples = {label: [] for label, *_ in rows}
    for turn in range(max((rounds for *_, rounds in rows), default=0)):
        for label, _, measure, rounds in rows:
            if turn >= rounds:
                continue
            samples[label].append(measure() | ({"load": os.getloadavg()[0]} if with_load else {}))
            figures = medians(samples[label])
            _update(path, part, {label: figures})
            if turn == rounds - 1:
                print(f"{part}, {label}: {json.dumps(figures)}", flush=True)


def record_versions(path: Path, versions: dict[str, str]) -> None:
    _update(path, "versions", versions)


def medians(samples: list[dict]) -> dict:
    return {
        key: value if isinstance(value, str) else round(statistics.median(each[key] for each in samples), 4)
        for key, value in samples[0].items()
    }


def _update(path: Path, part: str, entries: dict) -> None:
    results = read_results(path) if path.exists() else {}
    results.setdefault(part, {}).update(entries)
    path.write_text(json.dumps(results, indent=1) + "\n")
