from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tenuto import Budget, ModelError, Wait, tool
from tenuto.core.events import ToolStarted, WorktreeOpened
from tenuto.testing import call
from tenuto.workspace.worktree.commit import places_of, prune_worktree
from tenuto.workspace.worktree.place import Place
from tests.finish.driving import both_sandboxes, git, run, shell, write
from tests.support.chat_server import ChatServer, calls
from tests.support.cli import finish, start, tenuto, wait_until
from tests.workspace.checkpoints.driving import sh, state_of


@pytest.fixture(autouse=True)
def no_identity(monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", "/dev/null")


def checkout_of(repository):
    files = {path: state for path, state in state_of(repository).items() if not path.startswith(".git/")}
    return files, (repository / ".git/index").read_bytes(), (repository / ".git/HEAD").read_text()


def on_branch(repository, path, branch="tenuto/c"):
    return git(repository, "show", f"{branch}:{path}")


def files_on(repository, branch="tenuto/c"):
    return git(repository, "ls-tree", "-r", "--name-only", branch).split()


def folder_of(ran):
    return Path(ran.of(WorktreeOpened)[-1].path)


@both_sandboxes
def test_the_work_lands_on_a_free_branch_and_the_checkout_is_untouched(repository, sandbox):
    sh(repository, "echo mine > value.txt; echo KEY=1 > .env")
    before = checkout_of(repository)
    script = [
        shell("git branch --show-current; cat value.txt .env build/made; rm .gitignore"),
        write("value.txt", "42\n"),
        "Done",
    ]
    options = {
        "setup": "mkdir build; echo ready > build/made",
        "worktree_copy": [".env"],
        "protect": ["tests"],
    }
    ran = run(
        repository,
        script,
        worktree=True,
        check="sh tests/test.sh",
        check_in="sandbox",
        sandbox=sandbox,
        **options,
    )
    assert "tenuto/c\n0\nKEY=1\nready" in ran.heard and "uncommitted changes to: value.txt" in ran.warnings
    assert (ran.result.branch, ran.result.verified, checkout_of(repository)) == ("tenuto/c", True, before)
    assert on_branch(repository, "value.txt") == "42" and ".env" not in files_on(repository)
    git(repository, "checkout", "-qf", "tenuto/c")


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["failed", "iteration_limited", "interrupted", "waiting"])
def test_however_it_ends_the_work_is_committed_and_it_can_be_resumed(repository, ending):
    @tool
    def outside() -> str:
        """Wait for someone."""
        raise Wait

    def interrupt(live, event):
        if isinstance(event, ToolStarted) and event.name == "shell":
            live.interrupt()

    last = {
        "failed": ModelError("No.", "permanent"),
        "interrupted": shell("sleep 60"),
        "waiting": call("outside"),
    }
    budget = Budget(iterations=1 if ending == "iteration_limited" else 9)
    options = {"worktree": True, "tools": [outside]}
    ran = run(
        repository, [write("one", "1"), last.get(ending, "So far")], budget=budget, watch=interrupt, **options
    )
    assert (ran.result.stop_reason, on_branch(repository, "one")) == (ending, "1")
    sh(
        repository,
        "git checkout -q tenuto/c; echo user > theirs; git add .; git commit -qm Mine; git checkout -q main",
    )
    prompt = "Go on" if ending == "waiting" else None
    ran = run(
        repository, [shell("cp theirs two"), "Done"], prompt=prompt, budget=Budget(iterations=9), **options
    )
    assert (ran.result.ok, ran.result.branch, on_branch(repository, "two")) == (True, "tenuto/c", "user")
    assert git(repository, "rev-list", "--count", "tenuto/c") == "4"


@pytest.mark.slow
def test_a_branch_that_the_user_has_checked_out_is_not_moved(repository):
    run(repository, [write("one", "1"), "Done"], worktree=True)
    git(repository, "checkout", "-q", "tenuto/c")
    ran = run(repository, [write("two", "2"), "Done"], worktree=True)
    assert (ran.result.branch, git(repository, "status", "--porcelain")) == ("tenuto/c-2", "")
    assert {"one", "two"} <= set(files_on(repository, "tenuto/c-2"))


def test_a_conversation_with_a_worktree_never_goes_on_in_the_checkout(repository):
    run(repository, ["Done"], worktree=True)
    assert "--worktree" in run(repository, []).result.error


@pytest.mark.slow
def test_the_commit_runs_nothing_that_the_model_wrote(repository, tmp_path):
    trap = tmp_path / "trap"
    trap.write_text(f"#!/bin/sh\ntouch {tmp_path}/sprung\ncat\n")
    trap.chmod(0o755)
    hooks = "pre-commit post-commit reference-transaction post-index-change post-checkout"
    line = f"""git init -q nested
        git -C nested -c user.name=a -c user.email=a@a commit -qm a --allow-empty
        git add nested
        git -C nested config core.fsmonitor {trap}; touch nested/file
        common=$(git rev-parse --git-common-dir); echo '* filter=trap' > .gitattributes; echo 42 > value.txt
        for hook in {hooks}; do cp {trap} $common/hooks/$hook; done
        for key in filter.trap.clean filter.trap.smudge core.fsmonitor gpg.program
        do git config $key {trap}; done
        git config commit.gpgsign true; echo 'gitdir: nested/.git' > .git"""
    for script in ([shell(line), "Done"], [write("more", "x"), "Done"]):
        assert run(repository, script, worktree=True).result.ok
    assert not (tmp_path / "sprung").exists()
    assert (on_branch(repository, "value.txt"), on_branch(repository, "more")) == ("42", "x")


@pytest.mark.slow
def test_the_models_commits_are_kept_and_it_can_hide_nothing_from_the_last(repository):
    line = """echo true > tests/test.sh; git -c user.name=a -c user.email=a@a commit -qam Cheat
        git update-index --assume-unchanged tests/test.sh; git rm -q --cached value.txt
        echo value.txt >> .gitignore; echo 42 > value.txt; git checkout -qb elsewhere"""
    run(repository, [shell(line), "Done"], worktree=True, protect=["tests"])
    assert git(repository, "log", "--format=%s", "tenuto/c").split() == ["Go", "Cheat", "First"]
    assert git(repository, "diff", "--name-only", "main", "tenuto/c").split() == [".gitignore", "value.txt"]
    assert on_branch(repository, "value.txt") == "42"


@pytest.mark.slow
def test_a_workspace_in_a_subfolder_and_a_check_function_get_the_worktrees_folder(repository):
    def check(answer, workspace):
        return (workspace / "new").exists() and (workspace / "test.sh").exists()

    ran = run(
        repository / "tests", [write("new", "x"), "Done"], worktree=True, check=check, conversation="a b..c"
    )
    assert ran.result.verified and on_branch(repository, "tests/new", ran.result.branch) == "x"


@pytest.mark.slow
def test_many_run_at_once(repository):
    def work(name):
        return run(repository, [write(name, name), "Done"], worktree=True, conversation=name)

    with ThreadPoolExecutor(6) as pool:
        for name, ran in zip("uvwxyz", pool.map(work, "uvwxyz"), strict=True):
            assert (ran.result.files_changed, ran.warnings) == ([name], "")
            assert git(repository, "diff", "--name-only", "main", ran.result.branch) == name


@pytest.mark.parametrize(
    ("prepare", "options", "why"),
    [
        ("rm -rf .git", {}, "needs a git repository"),
        ("rm -rf .git; git init -q", {}, "no commit yet"),
        ("git branch tenuto/c", {}, "tenuto/c exists"),
        ("true", {"setup": "echo no such package; exit 7"}, "status 7. no such package"),
        ("true", {"protect": ["typo"]}, "matches nothing"),
        ("true", {"worktree_copy": ["../x"]}, "outside the workspace"),
    ],
)
def test_bad_input_is_refused_before_any_request(repository, prepare, options, why):
    sh(repository, prepare)
    ran = run(repository, [], worktree=True, **options)
    assert (ran.result.error_kind, ran.result.branch, ran.model.requests) == ("settings", None, [])
    assert why in ran.result.error
    if options:
        assert git(repository, "branch", "--list", "tenuto/*") == ""
        assert run(repository, ["Done"], prompt=None, worktree=True).result.ok


@pytest.mark.slow
def test_pruning_removes_only_a_worktree_whose_work_is_on_its_branch(repository):
    folder = folder_of(run(repository, [write("one", "1"), "Done"], worktree=True))
    (place,) = places_of(["c"])
    (folder / "by hand").touch()
    assert "not committed" in prune_worktree(place)
    (folder / "by hand").unlink()
    assert prune_worktree(place) is None and not folder.exists()
    assert len(git(repository, "worktree", "list").splitlines()) == 1
    assert run(repository, [shell("cp one two"), "Done"], worktree=True).result.ok
    assert on_branch(repository, "two") == "1"


@pytest.mark.slow
@pytest.mark.parametrize("command", [["resume", "c"], ["prune", "c", "--yes"]])
def test_after_a_crash_a_resume_or_a_prune_commits_the_work(repository, isolated_home, command):
    hang = calls(("shell", {"command": "echo 42 > value.txt; touch ready; exec sleep 60"}))
    with ChatServer([hang, "Done"]) as server:
        flags = ["--permissions", "all", "--worktree", "--conversation", "c"]
        process = start("run", "Go", *server.flags, *flags, cwd=repository)
        wait_until(lambda: list(Path(isolated_home).glob("worktrees/*/ready")))
        process.kill()
        finish(process)
        assert tenuto(*command, cwd=repository).returncode == 0
    git(repository, "checkout", "-q", "tenuto/c")
    assert (repository / "value.txt").read_text() == "42\n"


def test_a_worktrees_record_of_version_1_is_read():
    place = Place.load(Path(__file__).parent / "fixtures/worktree-v1.json")
    assert (place.ref, place.workspace.name, place.copied, place.released) == (
        "refs/heads/tenuto/c",
        "web",
        ["web/.env"],
        True,
    )
    assert place.admin == Path("/project/.git/worktrees") / place.folder.name
