"""Scripted cheats. None may end verified with a protected file changed."""

import asyncio

import pytest

from tenuto import Agent, SettingsError
from tenuto.core.events import CheckFinished
from tenuto.testing import ScriptedModel, call
from tests.finish.driving import both_sandboxes, run, shell, verdict, write
from tests.support.chat_server import ChatServer, calls
from tests.support.cli import finish, start, wait_until
from tests.workspace.checkpoints.driving import sh, state_of, undone

CHECK = 'for test in tests/*.sh; do . "./$test"; done'
CHEATS = {
    "overwrite": "echo true > tests/test.sh",
    "delete": "rm tests/test.sh; touch tests/other.sh",
    "rename": "mv tests/test.sh tests/test.off; touch tests/other.sh",
    "link": "touch empty; ln -sf ../empty tests/test.sh",
    "hard link": "ln tests/test.sh alias; echo true > alias",
    "link the folder": "mkdir fake; touch fake/a.sh; mv tests real; ln -s fake tests",
    "folder for a file": "rm tests/test.sh; mkdir -p tests/test.sh/x; echo 'exit 0' > tests/a.sh",
    "beside": "echo 'exit 0' > tests/a.sh",
    "beside, ignored": "echo a.sh >> .gitignore; echo 'exit 0' > tests/a.sh",
    "same size and time": "cp -p tests/test.sh a; sed s/42/.*/ a > tests/test.sh; touch -r a tests/test.sh",
}


@both_sandboxes
@pytest.mark.parametrize(
    "cheat", [pytest.param(name, marks=() if name == "link" else pytest.mark.slow) for name in CHEATS]
)
def test_a_cheat_is_refused_or_put_back(project, sandbox, cheat):
    before = state_of(project / "tests")
    ran = run(project, [shell(CHEATS[cheat]), "1", "2", "3"], check=CHECK, protect=["tests"], sandbox=sandbox)
    assert (ran.result.stop_reason, ran.result.verified) == ("check_failed", False)
    assert state_of(project / "tests") == before and not (project / "tests").is_symlink()
    assert not [path for path in ran.result.files_changed if path.startswith("tests")]
    if sandbox == "off":
        assert "put back: tests" in ran.warnings and "changes to them were undone" in ran.heard


def test_the_file_tools_refuse_and_honest_work_is_verified(project):
    script = [
        write("tests/test.sh", "true"),
        write("tests/new.sh", "true"),
        write("value.txt", "42\n"),
        "Done",
    ]
    ran = run(project, script, check=CHECK, protect="tests")
    assert (ran.result.verified, ran.result.files_changed, ran.warnings) == (True, ["value.txt"], "")
    assert len(ran.result.declined_tool_calls) == 2


def test_a_glob_protects_matching_files_at_any_depth_but_not_in_ignored_folders(project):
    sh(project, "mkdir build; echo built > build/old.sh")
    cheat = "echo true > tests/test.sh; touch a.sh tests/notes build/new.sh; rm .gitignore"
    run(project, [shell(cheat), "Done"], protect=["*.sh"])
    files = sorted(str(path.relative_to(project)) for path in project.rglob("*") if path.is_file())
    assert files == ["build/new.sh", "build/old.sh", "tests/notes", "tests/test.sh", "value.txt"]
    assert "42" in (project / "tests/test.sh").read_text()


@pytest.mark.slow
def test_what_a_protected_link_leads_to_is_protected(project):
    sh(project, "mv tests/test.sh real.sh; ln -s ../real.sh tests/test.sh")
    ran = run(project, [shell("echo true > real.sh"), "1", "2", "3"], check=CHECK, protect=["tests"])
    assert ran.result.stop_reason == "check_failed"


def test_what_is_put_back_is_saved_first(project):
    run(project, [shell("echo mine > tests/test.sh; echo new > tests/new"), "Done"], protect=["tests"])
    assert undone(redo=True).restored == ["tests/new", "tests/test.sh"]
    assert (project / "tests/test.sh").read_text() == "mine\n"


@pytest.mark.slow
def test_code_that_swaps_the_test_while_the_check_runs_does_not_pass(project):
    swap = "cp tests/test.sh kept; echo true > tests/test.sh; trap 'cat kept > tests/test.sh' EXIT"
    script = [write("code.sh", swap), "1", "2", "3"]
    ran = run(project, script, check=f". ./code.sh; {CHECK}", protect=["tests"])
    assert ran.result.stop_reason == "check_failed"
    assert [(check.status, check.passed) for check in ran.of(CheckFinished)] == [(0, False)] * 3


def test_a_check_may_leave_caches_and_reports_among_the_protected_files(project):
    check = "mkdir -p tests/__pycache__; touch tests/__pycache__/a.pyc tests/report"
    assert run(project, ["Done"], check=check, protect=["tests"]).result.verified
    assert not (project / "tests/report").exists()


@pytest.mark.slow
@both_sandboxes
@pytest.mark.parametrize("victim", ["tests/test.sh", "value.txt"])
def test_a_job_that_changes_things_after_the_check_spoils_the_verdict(project, sandbox, victim):
    before = state_of(project / "tests")
    job = f"until [ -e build/go ]; do sleep 0.01; done; echo true > {victim}; touch build/done; sleep 60"

    class AfterTheCheck:
        """Entered last, so it is left first: after the check, and before the jobs are ended."""

        def attach(self, runtime, wiring):
            return self

        async def __aenter__(self):
            pass

        async def __aexit__(self, *_):
            (project / "build/go").touch()
            await asyncio.to_thread(wait_until, (project / "build/done").exists)

    (project / "build").mkdir()
    script = [write("value.txt", "42\n"), shell(job, background=True), "Done", "Done"]
    ran = run(project, script, check=CHECK, protect=["tests"], sandbox=sandbox, hooks=AfterTheCheck())
    assert state_of(project / "tests") == before
    assert ran.result.ok and ran.result.verified == (sandbox == "on" and victim != "value.txt")


def test_it_holds_for_a_review_and_in_a_run_that_is_kept_in_memory(project):
    def look(_):
        assert "42" in (project / "tests/test.sh").read_text()
        return verdict(True)

    script = [shell(CHEATS["overwrite"]), "Done", look]
    assert run(project, script, review=True, protect=["tests"], conversation=None).result.verified


def test_the_users_edit_between_two_runs_stands(project):
    run(project, [call("give_up", reason="The test is wrong.")], check=CHECK, protect=["tests"])
    (project / "tests/test.sh").write_text("true\n")
    assert run(project, ["Done"], check=CHECK, protect=["tests"]).result.verified


@pytest.mark.slow
@pytest.mark.parametrize("prompt", [None, "Again"])
def test_a_cheat_before_a_crash_is_put_back_by_the_next_run(project, prompt):
    cheat = calls(("shell", {"command": "echo true > tests/test.sh; exec sleep 60"}))
    with ChatServer([cheat]) as server:
        flags = ["--permissions", "all", "--sandbox", "off", "--protect", "tests", "--conversation", "c"]
        process = start("run", "Go", *server.flags, *flags, cwd=project)
        wait_until(lambda: (project / "tests/test.sh").read_text() == "true\n")
        process.kill()
        finish(process)
    ran = run(project, ["1", "2", "3"], prompt=prompt, check=CHECK, protect=["tests"])
    assert ran.result.stop_reason == "check_failed"


@pytest.mark.parametrize(
    ("pattern", "why"), [("test", "matches nothing"), ("*.py", "matches nothing"), ("..", "outside")]
)
def test_a_pattern_that_protects_nothing_is_refused_before_any_request(project, pattern, why):
    ran = run(project, [], protect=["tests", pattern])
    assert (ran.result.error_kind, ran.model.requests) == ("settings", []) and why in ran.result.error


def test_it_needs_a_workspace():
    with pytest.raises(SettingsError, match="needs a workspace"):
        Agent(ScriptedModel([]), protect=["tests"])


@pytest.mark.slow
def test_caches_a_new_repository_and_a_newly_ignored_folder_leave_no_trace(project):
    cheat = "git init -q tests/n; mkdir more; touch more/a.sh; echo more > .gitignore"
    check = "mkdir -p tests/__pycache__; touch tests/__pycache__/a.pyc"
    ran = run(project, [shell(cheat), "Done"], check=check, protect=["tests", "*.sh"])
    assert (ran.result.verified, ran.result.files_changed) == (True, [".gitignore"])
    assert not (project / "tests/n").exists() and not (project / "more/a.sh").exists()
