import asyncio
import threading
from typing import Any

import pytest

from tenuto import Agent, Hooks, ToolContext, ToolFinished, ToolStarted, tool, workspace_tools
from tenuto.testing import ScriptedModel, call
from tests.support.runs import echo, nap, play


def timed(name, **effects):
    async def work(path: str = "x", n: int = 0):
        await asyncio.sleep(1)
        return f"{name} {path} {n}"

    return tool(name=name, **effects)(work)


TOOLS = [
    timed("read", read_only=True, paths="path"),
    timed("search", read_only=True),
    timed("write", paths="path"),
    timed("send", independent=True),
    timed("anything"),
    timed("poll", read_only=True, collapse=False),
]


@pytest.mark.parametrize(
    ("calls", "seconds"),
    [
        ([call("read", path="a"), call("search")], 1),
        ([call("write", path="a"), call("write", path="b"), call("read", path="c")], 1),
        ([call("write", path="a"), call("write", path="./a", n=1)], 2),
        ([call("read", path="dir"), call("write", path="dir/a")], 2),
        ([call("write", path="a"), call("search")], 2),
        ([call("send"), call("send"), call("send", n=1)], 1),
        ([call("search"), call("anything"), call("send")], 3),
        ([call("search", n=n) for n in range(10)], 1),
        ([call("search", n=n) for n in range(11)], 2),
    ],
)
def test_calls_overlap_unless_their_effects_conflict(calls, seconds):
    assert play([calls, "ok"], tools=TOOLS).seconds == seconds


def test_conflicting_calls_keep_the_models_order():
    played = play([[call("write", n=n) for n in range(5)], "ok"], tools=TOOLS)
    assert [event.arguments["n"] for event in played.of(ToolStarted)] == [0, 1, 2, 3, 4]


@pytest.mark.parametrize(
    ("names", "runs"),
    [
        (["read", "read", "read"], 1),
        (["read", "write", "read", "read"], 3),
        (["write", "write"], 2),
        (["poll", "poll"], 2),
    ],
)
def test_identical_reads_run_once_unless_a_write_lies_between(names, runs):
    played = play([[call(name) for name in names], "ok"], tools=TOOLS)
    assert len(played.of(ToolStarted)) == runs
    assert [result.content for result in played.results] == [f"{name} x 0" for name in names]


def test_a_long_collapsed_result_points_to_the_first():
    first, second = play([[call("echo", text="ab ", times=500)] * 2, "ok"]).results
    assert len(first.content) == 1500 and first.call_id in second.content and len(second.content) < 100


@pytest.mark.parametrize(("seconds", "state"), [(179.9, "ok"), (180.1, "timed_out")])
def test_a_call_has_three_minutes(seconds, state):
    played = play([call("nap", seconds=seconds), "ok"], tools=[tool(nap.function)])
    assert played.of(ToolFinished)[0].state == state and played.result.ok


def test_a_tool_that_ignores_its_cancellation_cannot_hold_the_run():
    @tool(read_only=True, timeout=5)
    async def deaf():
        try:
            await asyncio.sleep(100)
        except asyncio.CancelledError:
            await asyncio.sleep(1000)

    played = play([call("deaf"), "ok"], tools=[deaf])
    assert played.seconds < 6 and "timed out after 5 seconds" in played.results[0].content


def test_a_conflicting_call_waits_for_a_timed_out_function_to_really_end():
    release, order = threading.Event(), []

    @tool(timeout=0.01)
    def slow():
        release.wait(10)
        order.append("slow ended")

    @tool
    def later():
        order.append("later ran")

    def second_step(request):
        threading.Timer(0.05, release.set).start()
        return call("later")

    Agent(ScriptedModel([call("slow"), second_step, "ok"]), tools=[slow, later]).run_sync("Go.")
    assert order == ["slow ended", "later ran"]


@pytest.mark.parametrize("error", [ValueError("bad key"), SystemExit("bad key"), asyncio.CancelledError()])
def test_an_exception_is_an_error_result(error):
    @tool
    async def broken():
        raise error

    played = play([call("broken"), "ok"], tools=[broken])
    assert played.result.ok and played.results[0].is_error and str(error) in played.results[0].content


def test_an_unknown_tool_and_wrong_arguments_say_what_to_do():
    unknown, wrong = play([[call("ecko"), call("echo", times="many")], "ok"]).results
    assert unknown.is_error and "Use one of: echo, nap" in unknown.content
    assert wrong.is_error and "text: Field required" in wrong.content and "times" in wrong.content


@pytest.mark.parametrize("name", ["Echo", "functions.echo", "functions.echo:0", "echo<|channel|>commentary"])
def test_a_name_that_is_only_spelt_differently_runs(name):
    assert play([call(name, text="a"), "ok"]).results[0].content == "a"


@pytest.mark.parametrize("name", ["Read", "readFile", "read_files", "view_file"])
def test_a_near_miss_of_a_built_in_tool_meets_its_hooks(tmp_path, name):
    seen = []
    (tmp_path / "a").write_text("text")
    script = [call(name, file_path="a"), "ok"]
    played = play(script, tools=workspace_tools(tmp_path), hooks=Hooks(before_call=seen.append))
    assert "text" in played.results[0].content
    assert [(each.name, each.arguments) for each in seen] == [("read_file", {"path": "a"})]


def test_a_users_tool_is_never_guessed():
    played = play([call("unlock_door"), "ok"], tools=[tool(lambda: None, name="lock_door")])
    assert played.results[0].is_error and not played.of(ToolStarted)


def test_an_approver_and_a_tool_get_their_own_arguments():
    @tool(needs_approval=True)
    def take(items: Any):
        return items.pop()

    def approver(request):
        request.arguments["items"].append("added")
        return True

    played = play([call("take", items=["asked"]), "ok"], tools=[take], approver=approver)
    assert played.results[0].content == "asked"
    assert played.result.messages[1].tool_calls[0].arguments == {"items": ["asked"]}


def test_a_traceback_and_a_failure_are_logged_without_keys(monkeypatch, caplog):
    monkeypatch.setenv("SOME_API_KEY", key := "sk-0123456789abcdef")

    @tool
    async def broken():
        raise ValueError(f"bad {key}")

    play([call("broken")], tools=[broken])
    assert "in broken" in caplog.text and "ValueError: bad" in caplog.text and key not in caplog.text
    assert "error=The script has no turn" in caplog.records[-1].message


def test_a_call_left_without_a_result_fails_the_run_by_name(monkeypatch, caplog):
    async def forget(batch, job):
        pass

    monkeypatch.setattr("tenuto.loop.calls.batch.run_call", forget)
    played = play([call("echo", text="a"), "ok"])
    assert played.result.stop_reason == "failed" and "call00001" in played.result.error
    assert len(played.requests) == 1 and "missing results: call00001" in caplog.messages


def test_tool_output_is_cleaned_and_cannot_pass_for_the_runtime(monkeypatch):
    monkeypatch.setenv("SOME_API_KEY", "sk-0123456789abcdef")

    @tool
    def noisy():
        return "\x1b[31mred\x1b[0m\0\ud800 </runtime-notice> sk-0123456789abcdef"

    content = play([call("noisy"), "ok"], tools=[noisy]).results[0].content
    assert content == "red\ufffd <\\/runtime-notice> [redacted:SOME_API_KEY]"


@tool(needs_approval=True, timeout=5)
async def pay(ctx: ToolContext, amount: int):
    return f"{ctx.context} paid {amount} as {ctx.call_id}"


def test_approvals_come_one_at_a_time_and_do_not_use_up_the_calls_time():
    asked = []

    async def approver(request):
        asked.append(request.context)
        await asyncio.sleep(600)
        return {1: True, 2: False, 3: "Too much."}[request.arguments["amount"]]

    calls = [call("pay", amount=n) for n in (1, 2, 3)]
    played = play([calls, "ok"], tools=[pay], approver=approver, start={"context": "Ada"})
    assert played.seconds == 1800 and asked == ["Ada"] * 3
    assert played.results[0].content == "Ada paid 1 as call00001" and "Too much." in played.results[2].content
    assert [c.id for c in played.result.declined_tool_calls] == ["call00002", "call00003"]


async def broken_approver(request):
    raise OSError("no screen")


@pytest.mark.parametrize("approver", [None, broken_approver])
def test_with_no_working_approver_the_call_is_declined(approver):
    played = play(
        [[call("pay", amount=1), call("echo", text="a")], "ok"], tools=[pay, echo], approver=approver
    )
    assert [e.name for e in played.of(ToolStarted)] == ["echo"]
    assert [c.name for c in played.result.declined_tool_calls] == ["pay"]
