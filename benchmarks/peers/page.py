"""Write the results into the marked tables of docs/benchmarks.md, and draw its chart.

python -m benchmarks.peers.page
"""

import re
from collections.abc import Iterable

from benchmarks.peers.chart import chart
from benchmarks.peers.contenders import COMMAND, FRAMEWORKS, RESULTS, ROOT
from benchmarks.rounds import read_results

PAGE, CHART = ROOT / "docs" / "benchmarks.md", ROOT / "docs" / "images" / "benchmarks.svg"
LABELS = {
    "tenuto": "**Tenuto**",
    COMMAND: "`tenuto run`",
    "tenuto, effects": "Tenuto, a tool with effects",
    "tenuto, masking": "Tenuto, masking on",
    "floor": "Bare SDK loop",
    **{name: name for name in FRAMEWORKS},
}
COLUMNS = [
    ("Start, s", "start", "seconds", "{:.2f}"),
    ("1,000 steps: CPU, s", "steps", "cpu", "{:.1f}"),
    ("Wall, s", "steps", "wall", "{:.1f}"),
    ("Peak MB", "steps", "megabytes", "{:.0f}"),
    ("500 runs: steps a second", "crowd", "rate", "{:,.0f}"),
    ("Worst lag, s", "crowd", "lag", "{:.2f}"),
    ("5,000 deltas: CPU, s", "deltas", "quarter", "{:.2f}"),
    ("20,000 deltas", "deltas", "whole", "{:.2f}"),
]


def table(head: list[str], rows: Iterable[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [head, ["---"] * len(head), *rows])


def speed(results: dict) -> str:
    def cells(name: str) -> list[str]:
        found = [(results[part].get(name), key, form) for _, part, key, form in COLUMNS]
        return [form.format(figures[key]) if figures else "" for figures, key, form in found]

    return table(["", *(title for title, *_ in COLUMNS)], ([LABELS[name], *cells(name)] for name in LABELS))


def targets(results: dict) -> str:
    def ratio(part: str, key: str, over: Iterable[str] = FRAMEWORKS, ours: str = "tenuto", best=min) -> float:
        return results[part][ours][key] / best(results[part][name][key] for name in over)

    cpu, floor = 1 / ratio("steps", "cpu"), ratio("steps", "cpu", ["floor"])
    library, command = (ratio("start", "seconds", ours=name) for name in ("tenuto", COMMAND))
    memory, crowd = ratio("steps", "megabytes"), ratio("crowd", "rate", best=max)
    deltas, lag = ratio("deltas", "whole", ["floor"]), results["crowd"]["tenuto"]["lag"]
    growth = results["deltas"]["tenuto"]["whole"] / results["deltas"]["tenuto"]["quarter"]
    rows = [
        ("CPU for 1,000 steps: 1/25 of the best framework's", f"1/{cpu:.1f}", cpu >= 25),
        ("The same: within 1.5 times the bare loop", f"{floor:.2f} times", floor <= 1.5),
        ("Start of the library: ahead of every framework", f"{library:.0%} of the best", library < 1),
        ("Start of the command: ahead of every framework", f"{command:.0%} of the best", command < 1),
        ("Peak memory: below every framework", f"{memory:.0%} of the best", memory < 1),
        ("500 runs at once: 4 times the best framework's steps", f"{crowd:.1f} times", crowd >= 4),
        ("The same: the worst lag under 0.25 s", f"{lag:.2f} s", lag < 0.25),
        ("20,000 deltas: less CPU than the SDK's own iteration", f"{deltas:.0%} of it", deltas < 1),
        ("The same: linear", f"{growth:.1f} times the CPU for 4 times the deltas", growth < 5),
    ]
    return table(["Target", "Measured", ""], ([*row, "Met" if met else "**Missed**"] for *row, met in rows))


def faults(results: dict) -> str:
    told = results["faults"]

    def cell(name: str, fault: str) -> str:
        plain, remedied = told[name][fault], told[f"{name}, remedies"][fault]
        return plain if plain == remedied else f"{plain} → {remedied}"

    rows = (
        [fault, ours, *(cell(name, fault) for name in FRAMEWORKS)] for fault, ours in told["tenuto"].items()
    )
    return table(["Fault", "Tenuto", *FRAMEWORKS], rows)


def versions(results: dict) -> str:
    return (
        f"Versions: {', '.join(f'{name} {number}' for name, number in sorted(results['versions'].items()))}."
    )


def fill(texts: dict[str, str]) -> None:
    """Put each text between the page's two marks of its name."""
    page = PAGE.read_text()
    for name, text in texts.items():
        opening, closing = f"<!-- {name} -->", f"<!-- /{name} -->"
        before, after = re.split(f"{opening}.*{closing}", page, flags=re.DOTALL)
        page = f"{before}{opening}\n\n{text}\n\n{closing}{after}"
    PAGE.write_text(page)


def main() -> None:
    results = read_results(RESULTS)
    fill({make.__name__: make(results) for make in (targets, speed, faults, versions)})
    CHART.write_text(chart(results))


if __name__ == "__main__":
    main()
