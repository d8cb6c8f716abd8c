from tenuto.core import events as ev
from tenuto.core.result import Pending, Result
from tenuto.plugins.finish import check, review
from tenuto.session.describe import closing_lines, event_line

LONG_OUTPUT = "collecting\n" * 100 + "FAILED test_a.py::test_sum\n1 failed\n"


def test_a_failed_command_or_check_is_told_by_the_end_of_its_output():
    for event in (
        ev.ToolFinished("c1", "shell", "error", LONG_OUTPUT),
        ev.CheckFinished(False, "pytest", 1, LONG_OUTPUT),
    ):
        assert event_line(event).endswith("FAILED test_a.py::test_sum 1 failed")


def test_an_answer_sent_back_gets_a_line_only_if_no_verdict_has_had_one():
    assert event_line(ev.NoticeAdded("check", check.FAILED)) is None
    assert event_line(ev.NoticeAdded("check", review.FAILED)) is None
    assert event_line(ev.NoticeAdded("check", "Not valid JSON")) == "answer sent back: Not valid JSON"


def test_the_hints_of_a_waiting_run_name_each_call_and_are_quoted_for_a_shell():
    pending = [
        Pending("c1", "approval", "shell", {"command": "make"}, "make"),
        Pending("c2", "question", "ask_user", {}, "Which\ncolour?"),
        Pending("t", "time", "", {}, "Rate limit", until=1e9),
    ]
    lines = closing_lines(Result(stop_reason="waiting", conversation="my job", pending=pending))
    assert "Waiting for an answer: Which colour?" in lines
    assert [line.strip() for line in lines if line.startswith("  ")] == [
        "tenuto approve 'my job' c1",
        "tenuto deny 'my job' c1",
        "tenuto answer 'my job' c2 TEXT",
        "tenuto resume --due",
    ]


def test_a_hint_has_the_options_that_find_the_run_and_names_the_cap_that_fired():
    (line,) = closing_lines(Result(stop_reason="cost_capped", conversation="c"), " --journal o.db", True)
    assert line.endswith("tenuto resume c --journal o.db --max-daily-cost USD")
