import signal
import sys

import psutil
import pytest

from tests.support.chat_server import calls
from tests.support.cli import tenuto, wait_until
from tests.support.terminal import CTRL_C, CTRL_D, IDLE, SHIFT_TAB

pytestmark = pytest.mark.slow
FAULTY = """
from tenuto.cli.main import main
from tenuto.terminal import controller
from tenuto.terminal.screen import layout
def after_shift_tab(self):
    {fault}
controller.Controller.next_mode = after_shift_tab
main()
"""


def sleeping(start, **options):
    """The app with a background job and a command under way, and their processes."""
    batch = calls(
        ("shell", {"command": "sleep 600", "background": True}), ("shell", {"command": "sleep 601"})
    )
    app, _ = start([batch], "--permissions", "all", "--conversation", "c", **options)
    app.say("sleep")
    parent = psutil.Process(app.process.pid)

    def asleep():
        try:
            return sum(child.name() == "sleep" for child in parent.children(recursive=True)) == 2
        except psutil.Error:
            return False

    app.wait(asleep)
    return app, parent.children(recursive=True)


def left_nothing(children):
    def gone(child):
        try:
            return not child.is_running() or child.status() == psutil.STATUS_ZOMBIE
        except psutil.Error:
            return True

    wait_until(lambda: all(map(gone, children)), 20)
    assert "interrupted" in tenuto("list").stdout


@pytest.mark.parametrize("how", [CTRL_C * 2, CTRL_D, signal.SIGTERM, signal.SIGHUP, signal.SIGINT])
def test_each_way_out_restores_the_terminal_and_leaves_no_process(start, how):
    app, children = sleeping(start)
    app.press(how) if isinstance(how, str) else app.process.kill(how)
    assert app.ended() == (0 if isinstance(how, str) else 128 + how)
    assert "read access" not in app.text and "all access" not in app.text
    assert "To go on: tenuto --conversation c" in app.text
    left_nothing(children)


def test_closing_the_window_ends_the_run_in_good_order(start):
    app, children = sleeping(start)
    process = psutil.Process(app.process.pid)
    app.process.ptyproc.fileobj.close()
    left_nothing([process, *children])


@pytest.mark.parametrize("fault", ["1 / 0", "layout._footer = lambda *_: 1 / 0"])
def test_a_bug_in_a_key_or_in_drawing_restores_the_terminal_and_leaves_no_process(start, fault):
    app, children = sleeping(start, command=[sys.executable, "-c", FAULTY.format(fault=fault)])
    app.press(SHIFT_TAB)
    assert app.ended() == 1
    assert "A bug in Tenuto" in app.text
    assert "Traceback" not in app.text
    left_nothing(children)


def test_one_ctrl_c_clears_the_prompt_and_the_next_only_interrupts(start, hold):
    app, _ = start([["Words", hold]])
    app.say("go")
    app.wait("Words")
    app.type("a draft")
    app.press(CTRL_C)
    app.wait("Type to steer")
    app.press(CTRL_C)
    app.wait("■ Interrupted", IDLE)


def test_wrong_settings_end_the_app_with_one_clear_line(launch):
    app = launch("--model", "openai-chat:test", "--allow", "shell(")
    assert app.ended() == 2
    assert "tenuto: Can't read the rule" in app.text
