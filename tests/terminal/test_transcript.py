"""What needs a held clock or an exact order of events, and so can't go through a terminal."""

import asyncio
from types import SimpleNamespace

from tenuto.core import events as ev
from tenuto.core.budget import Budget
from tenuto.core.messages import AssistantMessage, UserMessage
from tenuto.core.usage import Usage
from tenuto.session.describe import event_line
from tenuto.terminal.input import editor
from tenuto.terminal.input.question import Choice, Question
from tenuto.terminal.screen.transcript import Transcript
from tenuto.terminal.screen.view import View


def plain(lines):
    return "\n".join("".join(text for _, text in line) for line in lines).strip()


def after(*events):
    """The printed lines and the live ones, with a frame drawn after each event."""
    view = View()
    transcript = Transcript(view)
    for event in events:
        transcript.apply(event)
        live = transcript.live()
    return plain(view.finished), plain(live)


def test_text_inside_a_calls_list_is_shown_as_it_was_written():
    started = ev.ToolStarted("c1", "notes_add", {"tags": ["日本語"]}, True)
    assert '["日本語"]' in after(started)[1] and '["日本語"]' in event_line(started)


def test_a_background_sub_agent_stays_live_until_it_reports():
    events = [
        ev.ToolStarted("c1", "spawn_subagent", {"task": "Search"}, True),
        ev.RunStarted("c", "c1", UserMessage("Search"), "m", Budget(), background=True, agent="c1"),
        ev.ToolFinished("c1", "spawn_subagent", "ok", "It has started."),
        ev.ToolStarted("c2", "grep", {"pattern": "x", "path": "src"}, True, agent="c1"),
    ]
    printed, live = after(*events)
    assert printed == ""
    assert "spawn_subagent Search" in live and "\n  │ " in live and "grep x in src" in live
    events += [
        ev.ToolFinished("c2", "grep", "ok", "a\nb", agent="c1"),
        ev.RunFinished("completed", "Found it.", 2, Usage(), None, 0.1, agent="c1"),
    ]
    assert after(*events) == ("✓ spawn_subagent Search\n  │ ✓ grep x in src · 2 lines\n  │ Found it.", "")


def test_text_that_an_interrupt_kept_comes_once_and_before_what_followed_it():
    cut = ev.RequestFailed("interrupted", kept_text="So far")
    assert after(ev.TextDelta("So far"), cut, ev.WarningRaised("Later."))[0] == "● So far\n\n! Later."


def test_text_that_the_time_limit_cut_is_not_printed_again():
    stop = ev.GuardStopped("duration", "duration_capped", "Out of time.")
    printed, live = after(ev.TextDelta("So far"), stop, ev.RequestFailed("cut", kept_text="So far"))
    assert (printed + live).count("So far") == 1


def test_withdrawn_text_is_dropped_if_it_was_live_and_marked_if_it_was_printed():
    again = [ev.TextDiscarded(), ev.TextDelta("New")]
    assert after(ev.TextDelta("Old"), *again) == ("", "● New")
    printed, _ = after(ev.TextDelta("Old\n\nMore\n"), *again)
    assert printed == "● Old\n\n· The reply above was withdrawn."


def test_a_reply_that_the_output_cap_cut_reads_on_as_one():
    first = ev.ReplyReceived(AssistantMessage("**Two hal"), Usage(), finish="length")
    assert after(first, ev.ReplyReceived(AssistantMessage("ves**"), Usage()))[0] == "● Two halves"


def test_an_approval_takes_no_key_until_the_keyboard_has_been_still(workspace, monkeypatch):
    clock = SimpleNamespace(now=100.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(editor, "time", clock)

    async def open_at(*moments):
        view = View(last_key=0.0, question=Question("Allow?", [Choice("Yes")], unprompted=True))
        prompt, seen = editor.Editor(workspace, view), []
        for clock.now, view.last_key in moments:
            prompt.arm()
            seen.append(prompt.open_question() is not None)
        return seen

    assert asyncio.run(open_at((100, 0), (100.4, 0), (100.6, 0))) == [False, False, True]
    held_enter = [(100, 100), (101, 100.9), (102, 101.9), (103, 101.9)]
    assert asyncio.run(open_at(*held_enter)) == [False, False, False, True]


def test_a_long_choice_is_clipped_so_that_the_details_stay_in_one_column():
    async def rows():
        choices = [Choice("word " * 30, detail="5m ago"), Choice("short", detail="2h ago")]
        return plain(Question("Which?", choices).lines(60, 10, True)).split("\n")[1:]

    long, short = asyncio.run(rows())
    assert long.index("5m ago") == short.index("2h ago")
