import os
import shlex
import shutil
import sys

import pytest

from tenuto.config.user import read_grants
from tenuto.workspace.sandbox.sandbox import why_unavailable
from tests.support.chat_server import calls
from tests.support.terminal import ARMED, CTRL_C, DOWN, ENTER, ESC, IDLE, SHIFT_TAB


def shell(*commands):
    return calls(*(("shell", {"command": command}) for command in commands))


def write(name):
    return calls(("write_file", {"path": name, "content": "hello\n"}))


def test_always_saves_the_rule_that_was_shown_and_no_wider_one(start, workspace):
    (workspace / "keep").mkdir()
    chain = "echo hi && rm -rf ./tmp"
    app, server = start([shell(chain), shell(chain), shell("rm -rf ./keep"), "Understood."])
    app.say("tidy")
    app.wait(f"  │ {chain}\n", f"rule: shell({chain})\n")
    app.choose("a")
    app.wait("rule: shell(rm -rf ./keep)\n")
    assert app.text.count(f"✓ shell {chain}") == 2
    assert read_grants(workspace).allow == [f"shell({chain})"]

    app.choose("n")
    app.wait("Why not?")
    app.say("I need that folder")
    app.wait("Understood.", "✗ shell rm -rf ./keep · declined")
    assert "I need that folder" in server.said("tool")[-1]
    assert (workspace / "keep").is_dir()


@pytest.mark.slow
def test_approvals_come_one_at_a_time_with_their_diffs(start, workspace):
    both = calls(*(("write_file", {"path": name, "content": f"in {name}\n"}) for name in "abc"))
    app, _ = start([both, "Over."])
    app.say("write")
    app.wait("1 + in a", ARMED)
    assert "in b" not in app.text
    app.press(ENTER)
    app.wait("rule: write_file(b)")
    app.choose(ESC)
    app.wait("rule: write_file(c)")
    app.choose(DOWN + DOWN + ENTER)
    app.wait("Why not?")
    app.press(ENTER)
    app.wait("Over.")
    assert [path.name for path in workspace.iterdir()] == ["a"]
    assert read_grants(workspace).allow == []


@pytest.mark.slow
def test_keys_meant_for_a_message_never_answer_an_approval(start, workspace, hold):
    app, server = start(lambda _: hold.wait(60) and (write("a") if len(server.requests) == 1 else "Over."))
    app.say("write")
    app.type("wait, may")
    hold.set()
    app.wait("Allow this write_file call?", "first send this message")
    app.say(" y a 1 2 yes")
    app.wait("queued › wait, may y a 1 2 yes", ARMED)
    assert not (workspace / "a").exists()
    app.paste("y\n")
    app.wait("first send this message")
    app.press(CTRL_C)
    app.choose(ESC + ESC)
    app.wait("■ Interrupted", IDLE)
    assert not (workspace / "a").exists()
    assert read_grants(workspace).allow == []


@pytest.mark.slow
def test_a_long_or_disguised_command_is_shown_whole(start):
    lines = [f"echo line{number}" for number in range(30)]
    app, _ = start([shell("\n".join([*lines, "echo \x1b]0;hidden; touch x\x07 \u202e"]))], size=(80, 15))
    app.say("go")
    app.wait(ARMED)
    assert all(app.text.count(f"  │ {line}\n") == 1 for line in lines)
    assert r"  │ echo \x1b]0;hidden; touch x\x07 \u202e" in app.text
    assert b"\x1b]0" not in app.raw


@pytest.mark.slow
def test_shift_tab_changes_permissions_during_a_run(start, workspace, hold):
    replies = iter([write("a"), "Written.", write("b")])
    app, _ = start(lambda _: hold.wait(60) and next(replies))
    app.say("write")
    app.wait("Thinking")
    app.press(SHIFT_TAB)
    app.wait("edit access")
    hold.set()
    app.wait("Written.", IDLE)
    assert (workspace / "a").exists()
    app.press(SHIFT_TAB + SHIFT_TAB)
    app.wait("plan mode")
    app.press(SHIFT_TAB)
    app.wait("read access")
    app.say("again")
    app.wait("Allow this write_file call?")


@pytest.mark.slow
def test_the_model_can_ask_the_user(start):
    app, server = start([calls(("ask_user", {"question": "Which **colour**?"})), "Blue it is."])
    app.say("paint")
    app.wait("? Which colour?", "Type your answer")
    app.say("navy blue")
    app.wait("Blue it is.", "  │ navy blue")
    assert server.said("tool") == ["navy blue"]


@pytest.mark.slow
@pytest.mark.parametrize(("cue", "keys"), [("Allow this", "y"), ("Allow this", "y\n"), (ARMED, "yes\r")])
def test_an_answer_that_comes_at_once_or_as_a_word_is_no_message(start, workspace, cue, keys):
    app, server = start([write("a"), "Over."])
    app.say("write")
    app.wait(cue)
    app.press(keys)
    app.wait("Over.", IDLE)
    assert (workspace / "a").exists()
    assert server.said("user") == ["write"]


@pytest.mark.slow
def test_a_y_that_was_typed_before_the_question_is_a_message(start, workspace, hold):
    app, _ = start(lambda _: hold.wait(60) and write("a"))
    app.say("write")
    app.type("y")
    hold.set()
    app.wait("first send this message")
    app.press(ENTER)
    app.wait("queued › y", ARMED)
    assert not (workspace / "a").exists()


@pytest.mark.slow
def test_a_prompt_answer_to_the_models_question_is_not_steering(start):
    app, server = start([calls(("ask_user", {"question": "Which colour?"})), "Blue it is."])
    app.say("paint")
    app.wait("waiting for your answer")
    app.press("blue\r")
    app.wait("Blue it is.")
    assert server.said("tool") == ["blue"]


@pytest.mark.slow
def test_no_declines_the_offer_to_go_on_and_starts_no_run(start):
    app, server = start([calls(("list_files", {})), "So far."], "--max-iterations", 1)
    app.say("look")
    app.wait("Go on?")
    app.press("no\r")
    app.wait(lambda: "Go on?" not in app.text, IDLE)
    assert "› no" not in app.text
    assert len(server.requests) == 2


@pytest.mark.slow
def test_always_can_save_a_prefix_but_never_an_interpreters(start, workspace):
    script = [shell("npm test -- one"), shell("npm test -- two"), shell("python -c pass"), "Over."]
    (workspace / "npm").symlink_to(shutil.which("echo"))
    app, _ = start(script, env={"PATH": f"{workspace}:{os.environ['PATH']}"})
    app.say("go")
    app.wait("rule: shell(npm test -- one)\n  prefix: shell(npm test *)\n")
    app.wait("2. Always: save the rule above (a)\n  p. Always: save the prefix above\n  3. No")
    app.choose("p")
    app.wait("rule: shell(python -c pass)\n", ARMED)
    assert "prefix" not in app.text.partition("rule: shell(python")[2]
    assert read_grants(workspace).allow == ["shell(npm test *)"]


@pytest.mark.slow
@pytest.mark.skipif(bool(why_unavailable()), reason="needs the sandbox")
def test_a_blocked_host_is_asked_about_while_its_command_waits(start):
    fetch = "import os, sys, urllib.request as r; os.environ['no_proxy'] = ''; r.urlopen(sys.argv[1])"
    app, server = start([], "--permissions", "all")
    server.script = [shell(shlex.join([sys.executable, "-c", fetch, server.url])), "Over."]
    app.say("go")
    app.wait("Allow this connection?", "Connect to 127.0.0.1:", "rule: network(127.0.0.1:")
    app.choose(ESC)
    app.wait("Over.")
    assert "403" in server.said("tool")[0]
