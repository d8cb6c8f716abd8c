import asyncio

import pytest

from tenuto import Agent, Budget, Prices, SettingsError, Usage, workspace_tools
from tenuto.core.events import AttemptStarted, FilesRestored
from tenuto.journal.opening import open_journal
from tenuto.testing import ScriptedModel, call, reply
from tenuto.workspace.checkpoints.diff import diff_of
from tests.finish.driving import run, shell, write
from tests.workspace.checkpoints.driving import events, state_of, undone

CHECK = "sh tests/test.sh"


def wrong(number):
    """Three refusals, with a change before each."""
    return [
        step
        for part in "abc"
        for step in (shell(f"echo {number}{part} > value.txt; touch try{number}"), "Done")
    ]


def patch(**which):
    return "".join(file.text for file in diff_of("c", events(object), **which).files)


def test_a_failed_attempt_is_rolled_back_and_the_next_starts_afresh(project):
    def second(request):
        assert state_of(project) == before
        prompt, note = request.messages
        assert prompt.content == "Go" and "attempt 2 of 3" in note.content and "not 42" in note.content
        return write("value.txt", "42\n")

    before = state_of(project)
    result = run(project, [*wrong(1), second, "Done"], check=CHECK, attempts=3).result
    assert (result.verified, result.attempts, result.files_changed) == (True, 2, ["value.txt"])
    assert "-0\n+1c" in patch(attempt=1) and "try1" in patch(attempt=1)
    assert patch(attempt=2) == patch() and "-0\n+42" in patch() and "try1" not in patch()
    with pytest.raises(SettingsError, match="no attempt 3"):
        patch(attempt=3)
    assert undone().complete and state_of(project) == before


@pytest.mark.slow
def test_if_none_passes_the_last_ones_files_stay(project):
    result = run(project, [*wrong(1), *wrong(2)], check=CHECK, attempts=2).result
    assert (result.stop_reason, result.attempts, result.files_changed) == (
        "check_failed",
        2,
        ["try2", "value.txt"],
    )


@pytest.mark.slow
@pytest.mark.parametrize("options", [{"budget": Budget(iterations=3)}, {}])
def test_an_attempt_that_stalls_or_uses_its_iterations_is_followed_by_another(project, options):
    def model(request):
        if not any("attempt 2" in message.content for message in request.messages):
            return shell("touch stuck; false")
        return "Done" if (project / "value.txt").read_text() == "42\n" else write("value.txt", "42\n")

    result = run(project, model, check=CHECK, attempts=2, **options).result
    assert (result.verified, result.attempts, (project / "stuck").exists()) == (True, 2, False)


def test_ignored_files_that_stay_changed_are_named_to_both(project):
    (project / ".env").write_text("KEY=1")
    script = [shell("rm .env; mkdir build"), write(".env", "new"), *"123", call("give_up", reason="No.")]
    ran = run(project, script, check=CHECK, attempts=2)
    assert ".env, build (ignored)" in ran.warnings and ".env, build (ignored)" in ran.heard


@pytest.mark.slow
def test_giving_up_ends_them_all(project):
    result = run(project, [*wrong(1), call("give_up", reason="No way.")], check=CHECK, attempts=3).result
    assert (result.stop_reason, result.answer, result.attempts) == ("blocked", "No way.", 2)


@pytest.mark.slow
def test_money_is_shared(project):
    prices, turn = (
        Prices(input=3, output=15),
        reply("Done", usage=Usage(input_tokens=2_000, output_tokens=500)),
    )
    result = run(
        project, lambda _: turn, check=CHECK, attempts=50, prices=prices, budget=Budget(cost_usd=0.2)
    ).result
    assert 1 < result.attempts < 10 and result.cost_usd <= 0.2 and not result.ok


@pytest.mark.slow
def test_a_job_of_the_failed_attempt_is_ended_first(project):
    job = shell("while :; do echo x >> log; sleep 0.01; done", background=True)
    script = [job, *"1234", write("value.txt", "42\n"), "Done"]
    result = run(project, script, check=CHECK, attempts=2).result
    assert (result.verified, (project / "log").exists()) == (True, False)


@pytest.mark.slow
@pytest.mark.parametrize("half_done", [False, True])
def test_a_crash_during_the_rollback_resumes_into_the_next_attempt(project, tmp_path, half_done):
    """The journal is cut where the rollback began, and the files are put as a crash could leave them."""
    before = state_of(project)
    run(project, [*wrong(1), call("give_up", reason="Stop.")], check=CHECK, attempts=2)
    stored = events(object)
    cut = next(at for at, event in enumerate(stored) if isinstance(event, FilesRestored)) + half_done
    (project / "value.txt").write_text("1c\n")
    if not half_done:
        (project / "try1").touch()

    async def copy():
        journal = open_journal(tmp_path / "cut.db")
        writer = await journal.open("c")
        await writer.append(stored[:cut], sync=True)
        await writer.close()
        await journal.aclose()

    def second(_):
        assert state_of(project) == before
        return write("value.txt", "42\n")

    asyncio.run(copy())
    ran = run(project, [second, "Done"], prompt=None, check=CHECK, attempts=2, journal=tmp_path / "cut.db")
    assert (ran.result.verified, len(ran.of(AttemptStarted)), ran.result.files_changed) == (
        True,
        1,
        ["value.txt"],
    )


def test_attempts_with_nothing_to_judge_by_or_no_checkpoints_are_refused(project, monkeypatch):
    model, tools = ScriptedModel([]), workspace_tools(project)
    with pytest.raises(SettingsError, match="--check or --review"):
        Agent(model, tools=tools, attempts=2)
    with pytest.raises(SettingsError, match="needs a workspace"):
        Agent(model, check=CHECK, attempts=2)
    with pytest.raises(SettingsError, match="needs checkpoints"):
        Agent(model, tools=tools, check=CHECK, attempts=2).run_sync("Go")
    monkeypatch.setenv("PATH", str(project))
    ran = run(project, [], check=CHECK, attempts=2)
    assert (ran.result.error_kind, ran.model.requests) == (
        "settings",
        [],
    ) and "git is not" in ran.result.error


@pytest.mark.slow
def test_a_file_that_the_user_edited_during_an_attempt_is_named(project):
    def edit_then_remove(_):
        (project / "value.txt").write_text("mine")
        return shell("rm value.txt")

    script = [write("value.txt", "1"), edit_then_remove, *"123", call("give_up", reason="No.")]
    ran = run(project, script, check=CHECK, attempts=2)
    assert all("value.txt (the user edited it" in text for text in (ran.warnings, ran.heard))
    assert "back as at the start" not in ran.heard
