import signal

import pytest

from tests.support.chat_server import calls
from tests.support.cli import tenuto
from tests.support.terminal import ARMED, CTRL_D, DOWN, ENTER, ESC, IDLE, TAB, StreamingServer

pytestmark = pytest.mark.slow


def test_help_cost_and_context_work_during_a_run_and_clear_waits_for_its_end(start, hold):
    app, server = start(["One.", ["Two", hold], "Three."])
    app.say("/context")
    app.wait("The context is empty")
    app.say("first")
    app.wait_for_runs(1)
    app.say("second")
    app.wait("● Two")
    app.type("/he")
    app.wait("List the commands")
    app.press(ENTER)
    app.wait("Shift+Tab")
    app.say("/cost")
    app.wait(f"Input   {server.billed[0]['prompt_tokens']:,} tokens")
    app.say("/context")
    app.wait("of 100,000 tokens", "Your messages")
    app.say("/cots")
    app.wait("There is no command /cots", "/cost")
    app.say("/clear")
    app.wait("queued › /clear")
    hold.set()
    app.wait("This is a new conversation", "context 0%")
    app.say("/etc/hosts is what?")
    app.wait("Three.")
    assert server.said("user") == ["/etc/hosts is what?"]
    app.type("/exit")
    app.press(ENTER)
    assert app.ended() == 0


def test_model_changes_the_model_and_keeps_the_conversation(start):
    app, server = start(["Hello."])
    app.say("first")
    app.wait_for_runs(1)
    app.say("/model anthropic:x")
    app.wait("Set ANTHROPIC_API_KEY", "openai-chat:test · read")
    app.say("/model")
    app.wait("Choose a model")
    app.choose(ESC)
    app.wait(IDLE)
    app.say("/model openai-chat:other")
    app.wait("openai-chat:other · read")
    app.say("second")
    app.wait_for_runs(2)
    assert server.requests[-1]["model"] == "other"
    assert server.said("user") == ["first", "second"]


def test_compact_replaces_older_steps_with_a_summary(start, workspace):
    for name in "abc":
        (workspace / name).write_text("".join(f"{name} row {number}\n" for number in range(2000)))
    reads = [calls(("read_file", {"path": name})) for name in "abc"]
    app, server = start([*reads, "Read.", "THE SUMMARY", "After."])
    app.say("/compact")
    app.wait("too short")
    app.say("read")
    app.wait_for_runs(1)
    app.say("/compact")
    app.wait("Context summary:", IDLE)
    app.say("more")
    app.wait("After.")
    assert "THE SUMMARY" in str(server.requests[-1])
    assert "a row 5" not in str(server.requests[-1])
    assert "THE SUMMARY" not in app.text


def test_undo_shows_the_diff_and_asks_first(start, workspace):
    (file := workspace / "a.txt").write_text("old\n")
    app, _ = start(
        [calls(("write_file", {"path": "a.txt", "content": "new\n"})), "Done."], "--permissions", "edit"
    )
    app.say("/undo")
    app.wait("Nothing to put back")
    app.say("change it")
    app.wait_for_runs(1)
    app.say("/undo")
    app.wait("  a.txt\n  1 - new\n  1 + old\n")
    app.choose("n")
    app.wait("Nothing was changed")
    assert file.read_text() == "new\n"
    app.say("/undo")
    app.choose("y")
    app.wait("Put back 1 file")
    assert file.read_text() == "old\n"


def test_continue_opens_this_folders_last_conversation_and_resume_picks_another(
    start, workspace, tmp_path_factory
):
    with StreamingServer(["About apples.", "About pears.", "About plums."]) as earlier:
        for prompt, folder in (
            ("apples", workspace),
            ("pears", workspace),
            ("plums", tmp_path_factory.mktemp("b")),
        ):
            assert tenuto("run", *earlier.flags, prompt, cwd=folder).returncode == 0
    app, server = start(["Sure."], "--continue")
    app.wait("› pears", "● About pears.", IDLE)
    app.say("more")
    app.wait_for_runs(2)
    assert server.said("user") == ["pears", "more"]
    app.say("/resume")
    app.wait("1. pears", "2. apples")
    assert "plums" not in app.text
    app.choose(DOWN + ENTER)
    app.wait("● About apples.", IDLE)
    app.say("again")
    app.wait_for_runs(4)
    assert server.said("user") == ["apples", "again"]
    app.say("/resume nowhere")
    app.wait("There is no conversation 'nowhere'")


def test_continue_offers_to_resume_a_run_that_crashed(start, launch, hold):
    app, server = start([["Star", hold], "Recovered."], "--continue")
    app.wait("no earlier conversation")
    app.say("work")
    app.wait("● Star")
    app.process.kill(signal.SIGKILL)
    app.process.wait()
    app = launch(*server.flags, "--continue")
    app.wait("Its last run crashed", "Resume that run")
    app.choose(ENTER)
    app.wait("Recovered.")


def pick(app, label):
    app.wait(ARMED, label)
    app.press(next(row for row in app.rows if label in row)[2])


def test_a_first_start_helps_to_choose_a_model(launch, isolated_home):
    with StreamingServer(["Hello there."]) as server:
        app = launch()
        app.wait("No model is set yet", "needs ANTHROPIC_API_KEY")
        pick(app, "Another server")
        app.wait("The server's address")
        app.say(server.url)
        app.wait("The model's name")
        app.say("mine")
        app.wait("Using openai-chat:mine")
        app.say("hi")
        app.wait("Hello there.")
        app.press(CTRL_D)
        assert app.ended() == 0

        app = launch(env={"OPENAI_BASE_URL": server.url})
        pick(app, "anthropic:")
        app.wait("Set ANTHROPIC_API_KEY")
        pick(app, "Another model")
        app.wait("PROVIDER:NAME")
        app.say("openai-chat:kept")
        app.wait("It is saved in")
        assert 'model = "openai-chat:kept"' in (isolated_home / "config.toml").read_text()


def test_a_command_after_an_exclamation_mark_is_run_and_the_model_sees_it_once(start):
    key = "sk-proj-" + "a1B2" * 10
    app, server = start(["Seen."], env={"OPENAI_API_KEY": key})
    app.say("!echo $((6 * 7)) $OPENAI_API_KEY; exit 3")
    app.wait("  │ 42", "[exit status 3]", IDLE)
    app.say("!echo $((2 * 50))th; sleep 600")
    app.wait("  │ 100th")
    app.press(ESC + ESC)
    app.wait("Interrupted.", IDLE)
    assert not server.requests
    app.say("why?")
    app.wait_for_runs(1)
    app.say("thanks")
    app.wait_for_runs(2)
    first, second = server.said("user")
    assert all(words in first for words in ("\n42 ", "[exit status 3]", "100th\n[interrupted]"))
    assert key not in first and second == "thanks" and "user-command" not in app.text


def test_diff_shows_every_runs_changes_and_rewind_goes_back_without_losing_them(start, workspace):
    def write(name):
        return calls(("write_file", {"path": name, "content": f"in {name}\n"}))

    script = [write("a"), "One.", write("b"), "Two.", write("c"), "Three.", "Other."]
    app, server = start(script, "--permissions", "edit", "--conversation", "old")
    app.say("/diff")
    app.wait("has changed no file")
    for number, message in enumerate(("first", "second", "third"), 1):
        app.say(message)
        app.wait_for_runs(number)
    app.say("/diff")
    app.wait("Changes in this conversation +3", "  a\n  new file\n  1 + in a\n\n  b\n", "1 + in c")

    for answer, outcome in (("n", "Nothing was changed"), ("y", "/resume old")):
        assert (workspace / "b").exists()
        app.say("/rewind")
        app.wait("2. second")
        app.choose("2")
        app.wait("Go back?", "1 - in b", "1 - in c")
        app.choose(answer)
        app.wait(outcome)
    app.wait(lambda: app.prompt == "› second", "step 0/100")
    assert [path.name for path in workspace.iterdir()] == ["a"]
    app.say(" again")
    app.wait("Other.")
    assert server.said("user") == ["first", "second again"]
    assert "Three." in tenuto("show", "old").stdout


def test_a_skill_is_a_slash_command(start, workspace):
    (folder := workspace / ".claude/skills/release-notes").mkdir(parents=True)
    (folder / "SKILL.md").write_text("---\ndescription: Write the notes\n---\nUse the past tense.\n")
    app, server = start(["Written."])
    app.say("/help")
    app.wait("/release-notes  Write the notes")
    app.type("/rel")
    app.wait(lambda: app.text.count("Write the notes") == 2)
    app.press(TAB)
    app.say(" for 2.0")
    app.wait("Written.", "› /release-notes for 2.0\n")
    (said,) = server.said("user")
    assert said.startswith("/release-notes for 2.0") and "Use the past tense." in said


def test_a_job_outlives_its_message_and_is_listed_and_stopped(start):
    job = calls(("shell", {"command": "sleep 600", "background": True}))
    app, _ = start([job, "Started."], "--permissions", "all")
    app.say("serve")
    app.wait_for_runs(1)
    app.say("/jobs")
    app.wait("Started job 1. /jobs", " · 1 job", "Job 1 · ", "To end one")
    app.say("/jobs stop 1")
    app.wait("Stopped job 1")
    app.say("/jobs")
    app.wait("No job is running")


def test_a_waiting_run_is_offered_at_the_start_and_goes_on_with_its_own_settings(launch, workspace):
    batch = calls(
        ("write_file", {"path": "a", "content": "x\n"}), ("ask_user", {"question": "Which colour?"})
    )
    with StreamingServer([batch, "Painted."]) as server:
        parked = tenuto("run", *server.flags, "--park", "--max-iterations", 7, "paint it", cwd=workspace)
        assert parked.returncode == 4
        app = launch("--model", "openai-chat:test")
        app.wait("1 run in this folder waits for you", "1. paint it")
        app.choose(ENTER)
        app.wait("1 + x", "Esc leaves it waiting")
        app.press("y")
        app.wait("? Which colour?", "Type your answer")
        app.say("blue")
        app.wait("Painted.", IDLE)
    assert (workspace / "a").read_text() == "x\n" and server.said("tool")[-1] == "blue"


def test_esc_leaves_a_run_waiting_and_its_check_still_holds_when_it_goes_on(launch, workspace):
    with StreamingServer([calls(("write_file", {"path": "a", "content": "x"})), "Written."]) as server:
        flags = ["--park", "--check", "test -e a", "--conversation", "night"]
        assert tenuto("run", *server.flags, *flags, "write", cwd=workspace).returncode == 4
        app = launch(*server.flags, "--continue")
        app.choose(ESC)
        app.wait("It still waits", IDLE)
        assert "waiting" in tenuto("list").stdout
        app.say("/resume night")
        app.choose("y")
        app.wait("Check `test -e a` passed", "· verified")
