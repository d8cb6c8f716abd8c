"""A run that waits, and the answers that wake it. Each `play` has a new Agent, as another process would."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tenuto import (
    Budget,
    ToolContext,
    ToolError,
    ToolFinished,
    ToolStarted,
    Wait,
    WarningRaised,
    tool,
    workspace_tools,
)
from tenuto.core.events import decode_event, encode_event
from tenuto.core.tool import Permission, runtime_of
from tenuto.journal.memory import MemoryJournal
from tenuto.testing import ScriptedModel, call, reply
from tests.support.runs import after, echo, nap, on, play


class Shop:
    def __init__(self):
        self.journal, self.done = MemoryJournal(), []

        @tool(needs_approval=True)
        async def pay(amount: int):
            self.done.append(amount)
            return f"paid {amount}"

        @tool(needs_approval=True, independent=True)
        async def mail(to: str):
            self.done.append(to)

        @tool(independent=True)
        async def browse():
            self.done.append("browse")
            raise Wait

        self.tools = [pay, mail, browse, echo, nap]

    def start(self, script, prompt="Go.", answers=None, **settings):
        settings = {"tools": self.tools, "approver": lambda _: Wait(), **settings}
        return play(script, prompt, **settings, **on(self.journal, answers=answers))

    def resume(self, script, answers=None, **settings):
        return self.start(script, None, answers, **settings)

    @property
    def events(self):
        return self.journal.events["c"]


@pytest.fixture
def shop():
    return Shop()


def waits(played):
    assert played.result.stop_reason == "waiting"
    return [(each.id, each.kind) for each in played.result.pending]


def test_an_approval_waits_and_then_runs_once(shop):
    first = shop.start([call("pay", amount=5)])
    assert json.loads(json.dumps(first.result.to_dict()))["pending"] == [
        {
            "id": "call00001",
            "kind": "approval",
            "name": "pay",
            "arguments": {"amount": 5},
            "preview": "",
            "until": None,
        }
    ]
    assert len(first.requests) == 1 and not shop.done and not first.of(ToolFinished)
    assert not first.result.stopped_tool_calls and not first.result.ok
    done = shop.resume(["Paid."], {"call00001": True}).result
    assert (done.ok, done.iterations, done.run_id, done.pending) == (True, 2, first.result.run_id, [])
    again = shop.resume([], {"call00001": True}).result
    assert "isn't waiting" in again.error and shop.done == [5]


@pytest.mark.parametrize(("answer", "told"), [(False, "said no"), ("Too much.", "Too much")])
def test_a_refusal_reaches_the_model_even_if_the_call_is_now_allowed(shop, answer, told):
    shop.start([call("pay", amount=5)])
    allowed = tool(shop.tools[0].function)
    played = shop.resume(["ok"], {"call00001": answer}, tools=[allowed])
    assert told in played.results[0].content and not shop.done
    assert played.result.to_dict()["declined_tool_calls"][0]["arguments"] == {"amount": 5}


def test_what_can_run_runs_first_and_what_conflicts_waits_behind(shop):
    batch = [call("mail", to="a"), call("mail", to="b"), call("browse"), call("pay", amount=1)]
    first = shop.start([batch])
    assert waits(first) == [("call00001", "approval"), ("call00002", "approval"), ("call00003", "result")]
    second = shop.resume([], {"call00002": True})
    assert waits(second) == [("call00001", "approval"), ("call00003", "result")]
    assert waits(shop.resume([], {"call00001": True, "call00003": {"n": 1}})) == [("call00004", "approval")]
    last = shop.resume(["ok"], {"call00004": True})
    assert shop.done == ["browse", "b", "a", 1] and last.results[2].content == '{"n":1}'


def test_a_resume_with_no_answers_sends_and_stores_nothing(shop):
    first, stored = shop.start([call("browse")]), len(shop.events)
    again = shop.resume([])
    assert again.result == first.result and not again.requests and len(shop.events) == stored


@pytest.mark.parametrize(
    ("answers", "cause"),
    [({"call00001": True, "nope": True}, "waits for: call00001 (pay)"), ({"call00001": 1}, "True, False")],
)
def test_a_bad_answer_changes_nothing(shop, answers, cause):
    shop.start([call("pay", amount=5)])
    stored, result = len(shop.events), shop.resume([], answers).result
    assert result.error_kind == "settings" and cause in result.error
    assert len(shop.events) == stored and not shop.done


def test_a_repeated_approval_does_not_become_the_result(shop):
    tools = [tool(shop.tools[2].function, needs_approval=True)]
    shop.start([call("browse")], tools=tools)
    assert waits(shop.resume([], {"call00001": True}, tools=tools)) == [("call00001", "result")]
    assert "already approved" in shop.resume([], {"call00001": True}, tools=tools).result.error
    assert shop.resume(["ok"], {"call00001": "page"}, tools=tools).results[0].content == "page"


@pytest.mark.parametrize(
    ("wrong", "cause"),
    [({"tools": [echo]}, "needs the tool pay"), ({"instructions": lambda ctx: ctx.context.name}, "name")],
)
@pytest.mark.parametrize("first", [[], [call("spawn_subagent", task="Pay.")]])
def test_an_agent_that_cannot_go_on_does_not_use_the_answer_up(shop, wrong, cause, first):
    answers = {shop.start([*first, call("pay", amount=5)], subagents=True).result.pending[0].id: True}
    failed = shop.resume([], answers, subagents=True, **wrong)
    assert cause in failed.result.error and not failed.requests and shop.events[-1].stop_reason == "waiting"
    assert shop.resume(["ok", "ok"], answers, subagents=True).result.ok and shop.done == [5]


@pytest.mark.parametrize("wait", [Wait, Wait()])
def test_a_wait_may_be_returned_also_as_the_class(shop, wait):
    settings = {"tools": [tool(lambda: wait, name="ask", needs_approval=True)], "approver": lambda _: wait}
    first = shop.start([call("ask")], **settings)
    assert waits(first) == [("call00001", "approval")] and "is waiting" in first.results[0].content
    assert waits(shop.resume([], {"call00001": True}, **settings)) == [("call00001", "result")]


def test_a_wait_with_no_journal_fails_and_says_why(shop):
    played = play([call("pay", amount=5)], tools=shop.tools, approver=lambda _: Wait())
    assert played.result.error_kind == "settings" and "conversation=" in played.result.error
    assert not shop.done and not played.result.pending


def test_a_supplied_error_is_an_error_result(shop):
    shop.start([call("browse")])
    [result] = shop.resume(["ok"], {"call00001": ToolError("No page.")}).results
    assert (result.content, result.is_error) == ("No page.", True)


def test_a_new_prompt_cancels_the_wait_and_says_so(shop):
    shop.start([call("pay", amount=5)])
    played = shop.start(["ok"], "Never mind.")
    assert "never started" in played.results[0].content and "waiting" in played.of(WarningRaised)[0].text
    assert played.result.ok and not shop.done


def test_a_crash_as_a_new_prompt_cancels_the_wait_can_be_resumed(shop):
    shop.start([call("pay", amount=5)])
    shop.start(["ok"], "Never mind.")
    del shop.events[next(event.seq for event in shop.events if isinstance(event, ToolFinished)) :]
    assert shop.resume(["Not paid."]).result.ok and not shop.done


def test_an_approval_is_for_the_diff_that_was_shown(shop, tmp_path):
    (file := tmp_path / "a").write_text("one\n")
    tools = workspace_tools(tmp_path)
    first = shop.start([call("write_file", file_path="a", content="new\n")], tools=tools)
    assert first.result.pending[0].arguments["path"] == "a"
    assert "-one" in first.result.pending[0].preview
    file.write_text("two\n")
    second = shop.resume([], {"call00001": True}, tools=tools, approver=None)
    assert "-two" in second.result.pending[0].preview and file.read_text() == "two\n"
    assert shop.resume(["ok"], {"call00001": True}, tools=tools).result.ok and file.read_text() == "new\n"


def test_a_live_approver_is_asked_again_if_the_diff_changed_meanwhile(tmp_path):
    (file := tmp_path / "a").write_text("one\n")
    shown = []

    def approver(request):
        shown.append(request.preview)
        file.write_text("two\n")
        return True

    play(
        [call("write_file", path="a", content="new\n"), "ok"],
        tools=workspace_tools(tmp_path),
        approver=approver,
    )
    assert ["-two" in preview for preview in shown] == [False, True] and file.read_text() == "new\n"


def test_a_running_call_can_wait_for_a_further_approval(shop):
    @tool(needs_approval=True)
    async def install(ctx: ToolContext):
        return await runtime_of(ctx).approve(ctx, "network", {}, Permission("ask", "example.org"))

    shop.start([call("install")], tools=[install])
    [pending] = shop.resume([], {"call00001": True}, tools=[install]).result.pending
    assert (pending.kind, pending.preview) == ("approval", "example.org")
    assert shop.resume(["ok"], {"call00001": True}, tools=[install]).results[0].content == "true"


def test_a_wait_that_was_stored_as_version_2_goes_on(shop):
    lines = (Path(__file__).parent / "fixtures/waiting-v2.jsonl").read_text().splitlines()
    shop.journal.events["c"] = list(map(decode_event, lines))
    assert {event.type for event in shop.events if event.version == 2} == {"wait_started", "run_finished"}
    answers = {"call00002": True, "call00003": "page"}
    assert shop.resume(["Paid.", "ok"], answers, subagents=True).result.answer == "ok" and shop.done == ["a"]


def test_a_question_waits(shop, tmp_path):
    tools = workspace_tools(tmp_path, ask_user=lambda _: Wait())
    [pending] = shop.start([call("ask_user", question="Which?")], tools=tools).result.pending
    assert (pending.kind, pending.preview) == ("question", "Which?")
    assert shop.resume(["ok"], {pending.id: "Blue."}, tools=tools).results[0].content == "Blue."


@pytest.mark.parametrize("background", [False, True])
def test_a_sub_agent_waits_while_its_sibling_finishes(shop, background):
    def child(request):
        first = call("pay", amount=5) if request.messages[0].content == "pay" else call("nap", seconds=9)
        return first if len(request.messages) == 1 else request.messages[-1].content

    spawns = [call("spawn_subagent", task=task, background=background) for task in ("pay", "nap")]
    first = shop.start([spawns, "Waiting.", "Waiting."], subagent_model=ScriptedModel(child))
    assert [each.name for each in first.result.pending] == ["pay"] and first.seconds == 9
    model = ScriptedModel(child)
    last = shop.resume(["ok"], {first.result.pending[0].id: True}, subagent_model=model)
    heard = " ".join(message.content for message in last.requests[-1].messages)
    assert last.result.ok and "paid 5" in heard and "slept 9" in heard
    assert shop.done == [5] and len(model.requests) == 1


def test_a_closing_answer_hears_of_a_background_sub_agent_that_was_waiting(shop):
    child = ScriptedModel([reply("I found the bill.", call("pay", amount=5))])
    script = [call("spawn_subagent", task="Pay.", background=True), call("nap", seconds=5), "best"]
    played = shop.start(script, subagent_model=child, budget=Budget(iterations=2))
    assert "I found the bill." in played.requests[-1].messages[-1].content and not played.result.pending


def test_an_interrupt_keeps_a_wait(shop):
    batch = [call("browse"), call("mail", to="a")]
    slow = {"approver": lambda _: nap(50), "during": after(5, lambda run: run.interrupt())}
    assert shop.start([batch], **slow).result.stop_reason == "interrupted"
    assert waits(shop.resume([])) == [("call00001", "result"), ("call00002", "approval")]
    assert shop.done == ["browse"]


def test_a_crash_after_any_event_loses_no_answer_and_repeats_nothing():
    def script(request):
        task, steps = request.messages[0].content, len(request.messages)
        if task == "Go.":
            return [call("spawn_subagent", task="pay"), call("browse")] if steps == 1 else "Done."
        return call("pay", amount=5) if steps == 1 else "Paid."

    def to_the_end(shop, played):
        for _ in range(4):
            if played.result.stop_reason == "waiting":
                each = played.result.pending[0]
                played = shop.resume(script, {each.id: each.kind == "approval" or "page"}, subagents=True)
        assert played.result.answer == "Done."

    whole = Shop()
    to_the_end(whole, whole.start(script, subagents=True))
    for count in range(1, len(whole.events)):
        shop, kept = Shop(), whole.events[:count]
        shop.journal.events["c"] = [decode_event(encode_event(event)) for event in kept]
        to_the_end(shop, shop.resume(script, subagents=True))
        started = {event.name for event in kept if isinstance(event, ToolStarted)}
        assert set(shop.done) == {
            mark for name, mark in (("pay", 5), ("browse", "browse")) if name not in started
        }
        assert len(shop.done) == len(set(shop.done))
        answers = [event for event in shop.events if event.type in ("approval_answered", "result_supplied")]
        assert len({event.call_id for event in answers}) == len(answers)


PROGRAM = """
import sys
from tenuto import Agent, Wait, tool
from tenuto.testing import ScriptedModel, call

@tool(needs_approval=True)
def pay():
    with open("paid", "a") as file:
        file.write("x")

model = ScriptedModel(lambda request: call("pay") if len(request.messages) == 1 else "Paid.")
agent = Agent(model, tools=[pay], approver=lambda _: Wait(), journal="j.db")
if sys.argv[1] == "start":
    print(agent.run_sync("Go.", conversation="c").stop_reason)
else:
    print("ready", flush=True)
    sys.stdin.read()
    print(agent.resume_sync("c", answers={"call00001": True}).stop_reason)
"""


@pytest.mark.slow
def test_of_four_processes_that_answer_at_once_one_runs_the_call(tmp_path):
    def launch(mode):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        return subprocess.Popen([sys.executable, "-c", PROGRAM, mode], cwd=tmp_path, **pipes)

    assert launch("start").communicate()[0] == "waiting\n"
    racers = [launch("answer") for _ in range(4)]
    assert [racer.stdout.readline() for racer in racers] == ["ready\n"] * 4
    for racer in racers:
        racer.stdin.close()
    endings = []
    for racer in racers:
        with racer:
            endings.append(racer.stdout.read().strip())
    assert sorted(endings) == ["completed", "failed", "failed", "failed"]
    assert (tmp_path / "paid").read_text() == "x"
