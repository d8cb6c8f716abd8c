"""What starting read-only calls while the reply still streams could gain. It is a calculation, not a run.

    python benchmarks/early_start.py [RUNS.jsonl.gz]

Every call is taken for read-only, and its time is log-normal around the column's median, so the slowest of a
batch is often an early one. RUNS (one ATIF document a line) adds a row with the recorded calls a reply.
"""

import gzip
import json
import random
import sys

FIRST_TOKEN, LAST_FRAME = 0.7, 0.02
"""Seconds before a reply's first token, and after its last."""
TOKENS_A_SECOND, TEXT_TOKENS, CALL_TOKENS = 60, 60, 30
MEDIANS = {"5 ms (a file)": 0.005, "100 ms (a search)": 0.1, "1 s (a remote service)": 1.0}
STEPS = 20_000


def saved_share(widths, median):
    draw, waiting, early = random.Random(0), 0.0, 0.0
    for width in draw.choices(widths, k=STEPS):
        ready = [FIRST_TOKEN + (TEXT_TOKENS + CALL_TOKENS * n) / TOKENS_A_SECOND for n in range(1, width + 1)]
        seconds = [median * draw.lognormvariate(0, 1) for _ in ready]
        end = ready[-1] + LAST_FRAME
        waiting += end + max(seconds)
        early += max(end, *map(sum, zip(ready, seconds, strict=True)))
    return 1 - early / waiting


def main(path=None):
    rows = {str(width): [width] for width in (1, 3, 8)}
    if path:
        with gzip.open(path, "rt", encoding="utf-8") as lines:
            steps = [step for line in lines for step in json.loads(line)["steps"]]
        widths = [len(step["tool_calls"]) for step in steps if step.get("tool_calls")]
        several = sum(width > 1 for width in widths) / len(widths)
        rows[f"As recorded ({several:.1%} of {len(widths):,} replies have several)"] = widths
    print(f"| Calls a reply | {' | '.join(MEDIANS)} |\n|---|---|---|---|")
    for name, widths in rows.items():
        print(f"| {name} | {' | '.join(f'{saved_share(widths, m):.1%}' for m in MEDIANS.values())} |")


if __name__ == "__main__":
    main(*sys.argv[1:2])
