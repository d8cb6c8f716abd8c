"""The input bill of long recorded runs, replayed through the real loop with a prefix cache's prices.

    .venv/bin/python benchmarks/context.py RUNS.jsonl.gz

RUNS holds one ATIF document a line. A token is four characters. A replay makes the recorded calls whatever
it is shown, so it says nothing about what masking does to a model's answers.
"""

import gzip
import json
import sys

from tenuto import Agent, AssistantMessage, Budget, Compaction, ToolResult, tool
from tenuto.testing import ScriptedModel, call, reply

LEAST_STEPS = 50
WHOLE = 10
CACHE_READ, CACHE_WRITE = 0.1, 1.25


def tool_steps(run):
    """Each step's calls, as (the call's text, its result padded to the recorded length)."""
    steps = []
    for step in run["steps"]:
        results = {r.get("source_call_id"): r for r in (step.get("observation") or {}).get("results", ())}
        pairs = []
        for made in step.get("tool_calls") or ():
            result = results.get(made["tool_call_id"], {})
            text = result.get("content") or "(none)"
            chars = (result.get("extra") or {}).get("chars", len(text))
            padded = (text * (chars // len(text) + 1))[: max(chars, 1)]
            pairs.append((made["function_name"] + json.dumps(made["arguments"]), padded))
        if pairs:
            steps.append(pairs)
    return steps


def requests_of(steps, mask):
    results = iter([result for step in steps for _, result in step])

    @tool
    async def recorded(text: str) -> str:
        return next(results)

    script = [reply("", *(call("recorded", text=text) for text, _ in step)) for step in steps]
    model = ScriptedModel([*script, "Done."], context_window=2_000_000)
    agent = Agent(model, tools=[recorded], stall=None, compaction=Compaction(mask=mask))
    assert agent.run_sync("Replay.", budget=Budget(iterations=None)).ok
    return [request.messages for request in model.requests]


def tokens(message):
    calls = message.tool_calls if isinstance(message, AssistantMessage) else ()
    return (len(message.content) + sum(len(made.arguments["text"]) for made in calls)) / 4


def bill(requests):
    total, previous = 0.0, []
    for messages in requests:
        pairs = enumerate(zip(previous, messages, strict=False))
        shared = next((index for index, (old, new) in pairs if old != new), len(previous))
        total += CACHE_READ * sum(map(tokens, messages[:shared]))
        total += CACHE_WRITE * sum(map(tokens, messages[shared:]))
        previous = messages
    return total


def results_in(messages):
    return [message for message in messages if isinstance(message, ToolResult)]


def masked_at_once(messages):
    old = {result.call_id for result in results_in(messages)[:-WHOLE]}
    pointer = "[Old result, moved to /tenuto-saved/call00000.txt]"
    return [
        ToolResult(pointer, m.call_id, m.name) if isinstance(m, ToolResult) and m.call_id in old else m
        for m in messages
    ]


def main(path):
    with gzip.open(path, "rt", encoding="utf-8") as lines:
        runs = [steps for line in lines if len(steps := tool_steps(json.loads(line))) >= LEAST_STEPS]
    bills = dict.fromkeys(["append-only, cached", "no caching", "masking on every step", "Tenuto"], 0.0)
    for steps in runs:
        plain, ours = requests_of(steps, mask=False), requests_of(steps, mask=True)
        for whole, masked in zip(plain, ours, strict=True):
            assert results_in(whole)[-WHOLE:] == results_in(masked)[-WHOLE:]
        bills["append-only, cached"] += bill(plain)
        bills["no caching"] += sum(tokens(message) for messages in plain for message in messages)
        bills["masking on every step"] += bill(list(map(masked_at_once, plain)))
        bills["Tenuto"] += bill(ours)
    print(f"{len(runs)} runs of {LEAST_STEPS} or more steps; the {WHOLE} newest results were always whole")
    for policy, total in bills.items():
        print(f"{policy:24}{total / bills['append-only, cached']:6.3f}")


if __name__ == "__main__":
    main(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__)
