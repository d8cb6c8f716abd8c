import re
import shlex
import shutil
import subprocess
import sys

import pytest

from tests.support.chat_server import calls
from tests.support.cli import COMMAND, wait_until
from tests.support.terminal import ARMED, IDLE, StreamingServer

pytestmark = pytest.mark.slow
PARAGRAPHS = [f"Paragraph {number:02} " + "of some length " * 4 + "\n\n" for number in range(30)]
OPEN = "".join(f"Open line {number:02} " + "goes on and on " * 4 + "\n" for number in range(25))


def test_resizing_prints_nothing_twice_and_the_live_area_stays_shorter_than_the_screen(start, hold):
    app, _ = start([[*PARAGRAPHS, OPEN, hold]], size=(100, 20))
    app.say("talk")
    app.wait("Open line 24")
    assert "Open line 00" not in app.text
    assert "Paragraph 29" in "".join(app.rows)
    app.raw = b""
    for columns in (90, 60, 45, 110, 80):
        app.resize(columns, 20)
        app.wait(
            lambda columns=columns: (
                ("─" * (columns - 1)).encode() in re.findall(b"(?:\xe2\x94\x80)+", app.raw)
            )
        )
    hold.set()
    app.wait_for_runs(1)
    assert b"Paragraph" not in app.raw
    assert re.findall(r"Paragraph (\d+)", app.text) == [f"{number:02}" for number in range(30)]
    assert re.findall(r"Open line (\d+)", app.text) == [f"{number:02}" for number in range(25)]
    assert app.text.count("read access") == 1


@pytest.mark.skipif(not shutil.which("tmux"), reason="needs tmux")
def test_a_terminal_that_rewraps_its_lines_is_left_with_no_old_frames(workspace, hold, cleanup):
    def tmux(*arguments):
        command = ["tmux", "-u", "-f", "/dev/null", "-S", "socket", *map(str, arguments)]
        return subprocess.run(command, cwd=workspace, capture_output=True, text=True, check=True).stdout

    def text():
        return tmux("capture-pane", "-p", "-J", "-S", "-")

    server = cleanup.enter_context(StreamingServer([[*PARAGRAPHS, OPEN[: len(OPEN) // 5], hold]]))
    tmux("new-session", "-d", "-x", 100, "-y", 50, shlex.join([*COMMAND, *server.flags]))
    cleanup.callback(tmux, "kill-server")
    wait_until(lambda: IDLE in text())
    tmux("send-keys", "talk", "Enter")
    wait_until(lambda: "Open line 04" in text())
    for columns in (70, 50, 100, 60):
        tmux("resize-window", "-x", columns + 2, ";", "resize-window", "-x", columns)
        wait_until(lambda columns=columns: "─" * (columns - 1) in text().split())
    hold.set()
    wait_until(lambda: "Done" in text())
    assert [text().count(words) for words in ("Paragraph 29", "Open line 00", "Writing")] == [1, 1, 0]
    assert text().count("read access") == 1


def test_a_narrow_terminal_shows_wide_characters_and_an_approval(start):
    words = "日本語のテキストは幅が二倍あるので折り返しに注意が必要です"
    edit = calls(("write_file", {"path": "名前.txt", "content": words}))
    app, server = start([{"text": words, **edit}, "終わり"], size=(24, 18))
    app.say("こんにちは")
    app.wait(ARMED, "1. Yes", "step 1/100")
    app.press("y")
    app.wait("終わり", "Done")
    assert "● 日本語のテキストは幅\n  が二倍あるので折り返\n  しに注意が必要です\n" in app.text
    assert server.said("user") == ["こんにちは"]
    app.resize(5, 3)
    app.press("x")
    app.wait(lambda: "x" in "".join(app.rows))
    app.resize(60, 20)
    app.wait("read access")


@pytest.mark.parametrize("no_color", ["", "1"])
def test_only_the_terminals_own_colours_are_used_and_none_under_no_color(start, no_color):
    reply = "# Title\n`code`\n```python\ndef f(): return 'x'\n```\n|a|b|\n|-|-|\n|1|2|"
    script = [calls(("write_file", {"path": "a", "content": "b"})), reply]
    app, _ = start(script, "--permissions", "edit", env={"NO_COLOR": no_color})
    app.say("go")
    app.wait_for_runs(1)
    codes = {
        int(code or 0) for found in re.findall(rb"\x1b\[([\d;]*)m", app.raw) for code in found.split(b";")
    }
    colours = {code for code in codes if code >= 30}
    assert colours == set() if no_color else {32, 35, 36} <= colours <= {31, 32, 33, 35, 36}


def test_escape_codes_from_the_model_and_from_tools_never_reach_the_terminal(start):
    printing = shlex.join([sys.executable, "-c", r"print('\x1b]0;title\x07tool text\x1b[2J')"])
    pieces = [
        "A\x1b",
        "[2",
        "JB \x1b]52;c;",
        "ZXZpbA==\x07 \x9b2J [link](http://x/\x1b[2J) <http://x/%1b[2J> ",
    ]
    pieces += ["&#27;[2J &#x9b;2J &#x202e; \n```\x1b[2J\n\x1bc\x1b[2J\n```\nEnd"]
    batch = calls(("shell", {"command": printing}), ("\x1b[2J", {"\x1b[2J": "\x1b[2J"}))
    app, _ = start(
        [batch, [{"reasoning_content": "\x1b[2J"}, *pieces]], "--permissions", "all", "--sandbox", "off"
    )
    app.say("go")
    app.wait("  │ tool text", "● AB", "End", "Done")
    for code in ("\x1b[2J", "\x1b]", "\x1bc", "\x9b", "\u202e"):
        assert code.encode() not in app.raw


def test_the_first_prompt_needs_none_of_the_slow_imports():
    code = "import sys, tenuto.terminal.app; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not {"tenuto.agent", "tenuto.core.events", "rich"} & set(loaded.split())
