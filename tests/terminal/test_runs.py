import re
import sys

import pytest

from tests.support.chat_server import calls
from tests.support.terminal import ARMED, CTRL_O, ENTER, ESC, IDLE, SHIFT_TAB

LOOK = calls(("list_files", {}))
# A second Esc counts while the hint is shown, so on a busy machine the hint must not expire.
LASTING_HINTS = """
from tenuto.cli.main import main
from tenuto.terminal.screen import view
view.HINT_SECONDS = 3600
main()
"""
PATIENT = [sys.executable, "-c", LASTING_HINTS]


def test_steering_shows_as_queued_until_it_is_delivered_and_double_esc_keeps_the_text(start, hold):
    gate = type(hold)()
    app, server = start([["First words", gate], ["Half an ans", hold, "wer"], "Fine."], command=PATIENT)
    app.say("begin")
    app.wait("First words")
    app.say("use tabs")
    app.wait("queued › use tabs")
    assert len(server.requests) == 1
    gate.set()
    app.wait("Half an ans", "\n› use tabs")
    assert "queued ›" not in app.text
    assert server.said("user") == ["begin", "use tabs"]

    app.press(ESC)
    app.wait("Press Esc again")
    assert "Interrupted" not in app.text
    app.press(ESC + ESC)
    app.wait("■ Interrupted", IDLE)
    assert app.text.count("● Half an ans\n") == 1
    app.say("go on")
    app.wait("Fine.")
    assert server.said("assistant")[-1] == "Half an ans"


@pytest.mark.slow
def test_two_separate_presses_of_esc_skip_a_closing_answer(start, hold):
    app, server = start([LOOK, ["So far", hold]], "--max-iterations", 1, command=PATIENT)
    app.say("look")
    app.wait("Writing a closing answer", "So far")
    app.press(ESC)
    app.wait("Press Esc again")
    app.press(ESC)
    app.wait("■ Interrupted", IDLE)
    assert len(server.requests) == 2
    assert "Go on?" not in app.text


@pytest.mark.slow
def test_a_capped_run_offers_to_go_on_and_a_new_message_declines_the_offer(start):
    app, server = start([LOOK, "Partial.", LOOK, "Partial again.", "New answer."], "--max-iterations", 1)
    app.say("look")
    app.wait("Stopped at the iteration limit", "Go on, with 1 iteration more\n", "step 1/1")
    app.choose(ENTER)
    app.wait("Partial again.", "step 2/2", ARMED)
    app.say("now something else")
    app.wait("New answer.", IDLE, "step 1/1")
    assert "Go on?" not in app.text
    assert server.said("user")[0] == "look"


@pytest.mark.slow
def test_the_status_line_shows_each_budget_and_the_indicator_shows_time_and_thought(start, hold):
    script = [[{"reasoning_content": "weighing it up"}, hold, "Yes."]]
    app, server = start(
        script, "--max-cost", 2, "--max-duration", "10m", "--max-total-tokens", 50000, size=(120, 30)
    )
    app.wait("openai-chat:test · read access · context 0% · step 0/100 · $0.00/$2.00 · 0/50k tokens · 0s/10m")
    app.say("think")
    app.wait("weighing it up", lambda: re.search(r"Thinking… [1-9]\d*s", app.text))
    hold.set()
    app.wait_for_runs(1)
    usage = server.billed[0]
    cost = (usage["prompt_tokens"] * 3 + usage["completion_tokens"] * 15) / 1e6
    assert f"context 1% · step 1/100 · ${cost:.4f}/$2.00" in app.text


@pytest.mark.slow
def test_calls_todos_sub_agents_retries_and_nudges_are_shown(start, workspace):
    (workspace / "a.txt").write_text("one\ntwo\n")
    todos = {"items": [{"text": "Read", "status": "done"}, {"text": "Fix", "status": "in_progress"}]}
    main = iter(
        [
            calls(("todo", todos), ("spawn_subagent", {"task": "Count the lines"})),
            {"status": 503},
            calls(("edit_file", {"path": "a.txt", "old": "two", "new": "2"}), ("read_file", {"path": "b"})),
            *[LOOK] * 5,
            *["Finished."] * 2,
        ]
    )
    child = iter([calls(("read_file", {"path": "a.txt"})), "Two lines."])
    app, _ = start(
        lambda body: next(child if "Count" in body["messages"][1]["content"] else main),
        "--permissions",
        "edit",
    )
    app.say("work")
    app.wait_for_runs(1)
    text = re.sub(r"(?m)( ·)? \d+s$", "", app.text)
    assert "≡ To do 1/2\n  ✓ Read\n  ▸ Fix" in text
    assert "✓ spawn_subagent Count the lines\n  │ ✓ read_file a.txt · 2 lines\n  │ Two lines." in text
    assert "✓ edit_file a.txt · +1 -1\n  │ 1   one\n  │ 2 - two\n  │ 2 + 2" in text
    assert "✗ read_file b · error" in text
    assert "· Retry 1 in" in text
    assert "· The stall guard nudged the model" in text
    assert "· Reminded the model of its open to-do items" in text


@pytest.mark.slow
def test_a_failed_run_says_why_and_the_app_goes_on(start):
    app, _ = start([{"status": 400, "body": {"error": {"message": "no such \x1b[2Jthing"}}}, "Better."])
    app.say("one")
    app.wait("no such", IDLE)
    app.say("two")
    app.wait("Better.")
    assert b"\x1b[2J" not in app.raw


@pytest.mark.slow
def test_a_user_who_is_away_is_rung_for_an_approval_and_at_the_end(start, hold):
    script = ["Quick.", calls(("shell", {"command": "true"})), ["Slow.", hold]]
    app, _ = start(script, env={"TERM_PROGRAM": "WezTerm"})
    app.say("one")
    app.wait_for_runs(1)
    app.say("two")
    app.wait(lambda: b"\x1b]9;Tenuto is waiting for you\x1b\\\x07" in app.raw)
    app.choose("y")
    app.wait("Slow.", lambda: re.search(r"Writing… ([6-9]|\d\d)s", app.text))
    app.raw = b""
    hold.set()
    app.wait(lambda: b"Tenuto has finished\x1b\\\x07" in app.raw)


@pytest.mark.slow
def test_a_running_command_shows_its_last_lines_and_ctrl_o_unfolds_the_result(start, workspace):
    (workspace / "notes.txt").write_text("alpha\nbeta\n")
    command = "seq -f row%g 30; until [ -e go ]; do sleep 0.05; done"
    script = [calls(("shell", {"command": command})), calls(("read_file", {"path": "notes.txt"})), "Over."]
    app, _ = start(script, "--permissions", "all")
    app.say("count")
    app.wait("  │ row27\n  │ row28\n  │ row29\n  │ row30\n")
    assert "✓ shell" not in app.text and "row26" not in app.text
    (workspace / "go").touch()
    app.wait_for_runs(1)
    assert "more lines (Ctrl+O shows all)" in app.text and "row1\n" not in app.text
    app.press(CTRL_O)
    app.wait("".join(f"  │ row{number}\n" for number in range(1, 31)))
    assert "beta" not in app.text
    app.press(CTRL_O)
    app.wait("▾ read_file notes.txt", "beta")


@pytest.mark.slow
@pytest.mark.parametrize("first", ["--plan", SHIFT_TAB * 3])
def test_in_plan_mode_the_model_only_reads_until_its_plan_is_accepted(start, workspace, first):
    write = calls(("write_file", {"path": "a", "content": "x"}))
    flags = ["--plan", "--permissions", "all"] if first == "--plan" else []
    app, server = start([write, "Plan A.", "Plan B.", write, "Carried out."], *flags)
    app.press("" if flags else first)
    app.wait("plan mode")
    app.say("add a")
    app.wait("Plan A.", "Go ahead with this plan?")
    assert "Plan mode is on" in server.said("user")[0] and "session-mode" not in app.text
    app.say("make it shorter")
    app.wait("Plan B.", ARMED)
    assert not (workspace / "a").exists()
    app.press(ENTER)
    app.wait("Carried out.", "edit access", IDLE)
    assert (workspace / "a").exists() and "Permissions now: edit" in server.said("user")[-1]


@pytest.mark.slow
def test_the_daily_cap_is_named_and_no_offer_is_made_to_raise_it(start):
    app, _ = start([LOOK], "--max-daily-cost", 0.0001)
    app.say("look")
    app.wait("The spend limit of", "Stopped at the cost cap", IDLE)
    app.say("/cost")
    app.wait("Last run")
    assert "Go on?" not in app.text
