"""Write the results into the marked tables of docs/benchmarks.md, or print those of a trial.

python -m benchmarks.commands.page [TRIAL.json]
"""

import argparse
from contextlib import suppress
from pathlib import Path

from benchmarks.commands.contenders import MODELS
from benchmarks.peers.contenders import ROOT
from benchmarks.peers.page import fill, table, versions
from benchmarks.rounds import read_results

RESULTS = ROOT / "benchmarks" / "results" / "commands.json"
WORKS = {"cat": "`cat`", "effects": "with effects"}
NAMES = {"tenuto": "**Tenuto**", "floor": "Bare SDK script", "codex": "Codex"}
COLUMNS = [
    ("200 steps, {}: CPU, s", "cpu", "{:.1f}"),
    ("First step, ms", "first_step_ms", "{:,.0f}"),
    ("A later step, ms", "step_wall_ms", "{:.1f}"),
    ("Peak MB", "megabytes", "{:.0f}"),
]
NO_GROWTH = 1.1
"""A tenth is allowed for noise."""


def label(name: str) -> str:
    program, comma, rest = name.partition(",")
    return NAMES.get(program, program) + comma + (f" `{rest[1:]}`" if rest[1:] in MODELS else rest)


def start(results: dict) -> str:
    rows = (
        [label(name), f"{it['seconds']:.2f}", f"{it['bytes']:,.0f}"] for name, it in results["start"].items()
    )
    return table(["", "Start to first request, s", "First request, bytes"], rows)


def steps(results: dict) -> str:
    def cells(it: dict) -> list[str]:
        return [form.format(it[key]) for _, key, form in COLUMNS]

    found = results["steps"]
    names = [key.removeprefix("cat: ") for key in found if key.startswith("cat: ")]
    head = [title.format(work) for work in WORKS.values() for title, *_ in COLUMNS]
    rows = ([label(name), *cells(found[f"cat: {name}"]), *cells(found[f"effects: {name}"])] for name in names)
    return table(["", *head], rows)


def targets(results: dict) -> str:
    """A target is left out if one of its figures wasn't measured, or was too small to measure."""
    rows = []

    def add(target: str, limit: float, part: str, ours: str, other: str, **units: str) -> None:
        with suppress(KeyError, ZeroDivisionError):
            ratios = {
                unit: results[part][ours][key] / results[part][other][key] for key, unit in units.items()
            }
            measured = ", ".join(f"{ratio:.2f} {unit}" for unit, ratio in ratios.items())
            rows.append([target, measured, "Met" if max(ratios.values()) <= limit else "**Missed**"])

    starts = {name: results.get("start", {}).get(f"tenuto, {name}") for name in MODELS}
    for target, limit, other in (
        ("Start on every provider: at most 0.35 times the bare SDK script", 0.35, "floor"),
        ("The same: ahead of pi", 1, "pi"),
        ("The same: ahead of Codex", 1, "codex"),
    ):
        if all(starts.values()):
            slowest = max(starts, key=lambda name: starts[name]["seconds"])
            add(target, limit, "start", f"tenuto, {slowest}", other, seconds=f"on the slowest, `{slowest}`")
    cost = {"step_wall_ms": "in time", "step_cpu_ms": "in CPU"}
    for work, title in WORKS.items():
        plain, sandboxed, codex = (
            f"{work}: {name}" for name in ("tenuto", "tenuto, sandboxed", "codex, sandboxed")
        )
        target = f"A sandboxed step, {title}: at most 1.3 times a plain one"
        add(target, 1.3, "steps", sandboxed, plain, **cost)
        target = f"200 sandboxed steps, {title}: at most 0.2 times Codex"
        add(target, 0.2, "steps", sandboxed, codex, cpu="in CPU")
        for kind, name in (("plain", plain), ("sandboxed", sandboxed)):
            target = f"A {kind} step, {title}, among 2,000 processes: at most {NO_GROWTH} times one alone"
            add(target, NO_GROWTH, "processes", f"{name}, among others", f"{name}, alone", **cost)
    return table(["Target", "Measured ratio", ""], rows)


def main(trial: Path | None) -> None:
    results = read_results(trial or RESULTS)
    makers = [targets, *(make for make in (start, steps) if make.__name__ in results), versions]
    texts = {f"commands-{make.__name__}": make(results) for make in makers}
    print(*texts.values(), sep="\n\n")
    if not trial:
        fill(texts)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("trial", nargs="?", type=Path, help="a results file to print; the page stays")
    main(parser.parse_args().trial)
