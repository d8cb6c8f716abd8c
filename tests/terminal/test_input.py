import base64
import shutil
from pathlib import Path

import pytest

from tenuto.terminal.input.history import WorkspaceHistory
from tests.support.terminal import CTRL_C, CTRL_D, CTRL_J, CTRL_R, ENTER, ESC, TAB, UP

PNG = "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="


def test_a_paste_is_one_message_with_or_without_brackets(start):
    app, server = start(["Got it."])
    app.paste("first\r\nsecond\x1b[31m")
    app.wait("› first\n  second\n")
    assert b"\x1b[?2004h" in app.raw
    app.press(ENTER)
    app.wait_for_runs(1)

    app.press("third\r\tfourth\r")
    app.wait("› third\n", "fourth\n")
    app.say("fifth")
    app.wait_for_runs(2)

    long = "".join(f"line {number} @nothing\n" for number in range(3000))
    app.paste(long)
    app.wait("[Pasted #1: 3,000 lines]")
    app.press(ENTER)
    app.wait_for_runs(3)
    assert server.said("user") == ["first\nsecond", "third\n\tfourth\nfifth", long]


@pytest.mark.slow
def test_a_message_can_have_several_lines_and_is_recalled_after_a_restart(start):
    app, server = start(["Got it."])
    for row, (word, new_line) in enumerate([("one", CTRL_J), ("two", ESC + ENTER), ("three\\", ENTER)]):
        app.type(word)
        app.press(new_line)
        app.wait(lambda: not app.prompt, "› one" if row else "one")
    app.say("four")
    app.wait_for_runs(1)
    assert server.said("user") == ["one\ntwo\nthree\nfour"]
    app.say("later message")
    app.wait_for_runs(2)
    app.press(CTRL_D)
    assert app.ended() == 0

    app, _ = start(["Got it."])
    app.type("x")
    app.press(UP)
    app.wait("› later message")
    app.press(CTRL_C + CTRL_R + "thr")
    app.wait("› one\n  two\n  three")


@pytest.mark.slow
def test_a_message_typed_before_the_prompt_appears_is_sent(start, launch):
    _, server = start(["Early bird."])
    app = launch(*server.flags)
    app.press("hello\r")
    app.wait("Early bird.")
    assert server.said("user") == ["hello"]


@pytest.mark.slow
def test_files_and_images_are_completed_and_attached(start, workspace):
    (workspace / "src").mkdir()
    (workspace / "src/my notes.txt").write_text("Grüße\r\n", encoding="utf-16")
    (workspace / "shot.png").write_bytes(base64.b64decode(PNG))
    (workspace / "notes.log").write_text("ignored")
    (workspace / ".gitignore").write_text("*.log\n")
    (workspace / ".env").write_text("hush")
    (workspace / "torn.png").write_bytes(base64.b64decode(PNG)[:30])
    app, server = start(["Seen."], "--deny", "read_file(.env)")
    app.type("see @note")
    app.wait("  src/my notes.txt")
    assert "notes.log" not in app.text
    app.press(TAB)
    app.wait('see @"src/my notes.txt"')
    app.type("@sho")
    app.wait("  shot.png")
    app.press(ENTER)
    app.wait("@shot.png")
    app.say("@.env, and @someone.")
    app.wait("Seen.", "1 file attached · 1 image attached", ".env is not attached")
    text, picture = sorted(server.said("user")[0], key=lambda part: part["type"], reverse=True)
    assert '<attached-file path="src/my notes.txt">\nGrüße\n' in text["text"]
    assert "hush" not in text["text"]
    assert picture["image_url"]["url"] == f"data:image/png;base64,{PNG}"

    app.wait_for_runs(1)
    app.type("and @torn.png too")
    app.press(ENTER)
    app.wait("torn.png is a damaged", lambda: app.prompt == "› and @torn.png too")
    assert len(server.requests) == 1


def test_history_of_version_1_is_read_past_a_damaged_line(workspace):
    history = WorkspaceHistory(workspace, str)
    history.store_string("makes the file")
    assert history.path.stat().st_mode & 0o077 == 0
    shutil.copy(Path(__file__).with_name("history-v1.jsonl"), history.path)
    history.store_string("third")
    assert list(history.load_history_strings()) == ["third", "second\nline", "first"]
