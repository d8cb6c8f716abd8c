"""What the simulated model would like to say."""

from tenuto import AssistantMessage, ToolCall, ToolResult
from tenuto.core.calls.arguments import parse_call
from tenuto.core.tool import HISTORY, saved_path
from tests.simulation.tools import KINDS
from tests.simulation.world import draw, prose

RAMBLE = "and then I will try that once more, " * 90
MOST_ATTEMPTS = 40
"""After so many requests, the model stops making calls. It keeps a seed cheap."""


def next_message(life, request, agent):
    rng, scenario = life.rng, life.world.scenario
    move = draw(rng, scenario.moves)
    if move == "empty":
        return move, AssistantMessage(rng.choice(("", " \n")))
    if move == "think":
        return move, AssistantMessage(rng.choice(("<think>Hm.</think>", "<function=look></function>")))
    if move in ("ramble", "long", "refuse"):
        return move, AssistantMessage(RAMBLE if move == "ramble" else prose(rng, 2_500))
    if any(each.name == "verdict" for each in request.tools) and not request.text_only:
        return move, _review(life, move)
    last = next((m for m in reversed(request.messages) if isinstance(m, AssistantMessage)), None)
    in_a_rut = scenario.moves["rut"] > 0.1 and last and last.tool_calls
    is_done = len(life.world.attempts) > MOST_ATTEMPTS or (
        not move
        and not in_a_rut
        and not _has_just_begun(life, request, agent)
        and rng.random() < 1 / (2 if agent else scenario.steps + 1)
    )
    if is_done or (request.text_only and move != "misuse"):
        return move, AssistantMessage(f"answer {prose(rng, rng.choice((20, 300)))}.")
    if last and last.tool_calls and (in_a_rut or move == "rut"):
        calls = [(call.name, call.arguments) for call in last.tool_calls]
    else:
        calls = _calls(life, request, move)
    text = rng.choice(("", f"next {prose(rng, 30)}."))
    return move, AssistantMessage(text, tuple(_with_id(life, name, given) for name, given in calls))


def _review(life, move):
    if move == "misuse" or life.rng.random() < 0.15:
        return AssistantMessage("It looks fine.")
    passed = life.rng.random() < 0.5
    life.world.verdicts.append(("review", passed, life.world.moment))
    return AssistantMessage("", (_with_id(life, "verdict", {"passed": passed, "findings": "As found."}),))


def _has_just_begun(life, request, agent):
    scenario = life.world.scenario
    return not agent and len(request.messages) < (19 if scenario.long_results else 4 * scenario.workspace)


def _calls(life, request, move):
    rng, world = life.rng, life.world
    if world.files and move not in ("spawn", "background"):
        return [world.files.next_call(rng, request.messages) for _ in range(rng.choice((1, 2, 3)))]
    results = sum(isinstance(message, ToolResult) for message in request.messages)
    if world.scenario.long_results and results < 12 and not move:
        sizes = [rng.choice((20_000, 28_000)), 28_000] if results < 2 else [40] * 10
        return [("look", {"n": rng.randrange(1_000), "seconds": 0, "chars": chars}) for chars in sizes]
    if move == "wide":
        return [_call(life) for _ in range(rng.choice((3, 5, 12)))]
    if move == "repeat":
        return rng.choices([_call(life, "look"), _call(life)], k=4)
    if move == "misuse":
        wrong = [("no such tool", {}), ("look", {"n": "x"}), ("write", '{"n": '), ("spawn_subagent", {})]
        return [rng.choice(wrong), _call(life)]
    if move in ("spawn", "background"):
        tasks = [{"task": f"task {prose(rng, 30)}", "background": move == "background"} for _ in range(3)]
        return [("spawn_subagent", task) for task in tasks[: rng.choice((1, 1, 2, 3))]] + [_call(life)]
    if move == "page":
        saved = [saved_path(m.call_id) for m in request.messages if isinstance(m, ToolResult)]
        return [("read_saved", {"path": rng.choice([HISTORY, *saved])})]
    return [_call(life) for _ in range(rng.choice((1, 1, 2)))]


def _call(life, name=None):
    rng, scenario = life.rng, life.world.scenario
    how = draw(rng, scenario.fates)
    arguments = {
        "n": rng.randrange(1_000),
        "seconds": rng.choice((0, 0, 1, 2, 5)),
        "chars": rng.choice((12_000, 40_000)) if how == "huge" else scenario.result_chars,
    }
    waiting = ("deploy", "deploy", "browse") if scenario.parks else ()
    return name or rng.choice(("look", *KINDS, *waiting)), {**arguments, **({"how": how} if how else {})}


def _with_id(life, name, arguments) -> ToolCall:
    sound = f"c{life.rng.randrange(10**6)}"
    sloppy = life.rng.choice(("", "call_0", "a/b c", "call00002", "history", sound))
    return parse_call(sloppy if life.world.scenario.sloppy_ids else sound, name, arguments)
