"""git in the sandbox, and git's readers at level `read`."""

import re

import pytest

from tenuto import tool
from tenuto.testing import call
from tests.support.tool_calls import play
from tests.workspace.sandboxed import GIT, repository, run, sandboxed, sh, shell, tools_in

pytestmark = sandboxed


@pytest.mark.parametrize("where", ["sub", "../linked", "../linked/sub"])
def test_a_subfolder_or_a_linked_worktree_commits_but_changes_no_hook_or_config(work, where):
    sh(repository(work), "git worktree add -q ../linked && git worktree add -q ../third")
    before = sh(work, "cat .git/config .git/worktrees/*/*dir; ls .git/hooks")
    common = "$(git rev-parse --git-common-dir)"
    attempts = [f"touch {common}/hooks/pre-commit", "git config a.b c", f"rm -r {common}/worktrees/third"]
    attempts += [f"echo . > {common}/commondir"]
    commit, *blocked = run(work / where, f"echo 2 > b && git add b && {GIT} commit -qm second", *attempts)
    assert commit.state == "ok" and "second" in sh(work, "git log --all --oneline")
    assert [c.state for c in blocked] == ["error"] * 4 and not (work / ".git/commondir").exists()
    assert sh(work, "cat .git/config .git/worktrees/*/*dir; ls .git/hooks") == before


def test_a_git_file_that_names_another_repository_does_not_open_it(work):
    other = repository(work.parent / "other")
    (work / ".git").write_text(f"gitdir: {other}/.git\n")
    assert run(work, f"touch {other}/.git/x")[0].state == "error"


def test_commands_that_would_half_work_fail_whole_and_say_why(work):
    sh(repository(work), "git init -q --bare remote.git && git remote add origin remote.git")
    state = "git for-each-ref; git worktree list; git status -s; git -C remote.git for-each-ref; ls .git"
    before = sh(work, state)
    commands = [
        "branch -m new",
        "-C sub push -u origin main",
        "submodule add ./remote.git m",
        "worktree add /tmp/w",
    ]
    for result in run(work, *(f"git {command}" for command in commands)):
        assert result.state == "error" and result.content.startswith("Nothing was changed")
    assert sh(work, state) == before
    elsewhere, pushed = run(
        work, "git clone -q . /tmp/c && git -C /tmp/c branch -m new", "git push -q origin main"
    )
    assert elsewhere.state == pushed.state == "ok"


def test_checking_out_a_remote_branch_works_whole(work):
    sh(repository(work), "git branch topic && git clone -q . ../clone")
    [result] = run(work.parent / "clone", "git checkout -q topic && git branch --show-current")
    assert (result.state, result.content) == ("ok", "topic\n")


@pytest.mark.parametrize("server", ["true", "sleep 60 &"])
def test_a_config_that_the_user_replaces_during_the_run_stays_protected(work, server):
    @tool
    def user_edits() -> str:
        """Git replaces the file, which takes its mount away."""
        return sh(work, "git config user.name me")

    steps = [
        shell(server),
        call("user_edits"),
        shell("git config core.pager evil"),
        shell("git config user.name"),
    ]
    outcome = play([*tools_in(repository(work)), user_edits], *steps)
    assert (outcome.calls[2].state, outcome.calls[3].content) == ("error", "me\n")
    assert "evil" not in (work / ".git/config").read_text()


def test_gits_readers_run_unasked_and_see_only_the_repository(work):
    (work.parent / "other/secret").write_text("private")
    sh(repository(work), f"echo 2 > sub/a; git config core.fsmonitor 'touch {work}/ran {work}/../ran; false'")
    readers = [
        "git status -s",
        "git log --oneline | head -1",
        "git --no-pager diff",
        "git -C .. show",
        "cd .. && git blame sub/a",
    ]
    *read, outside = run(
        work / "sub", *readers, "git diff --no-index a ../../other/secret", permissions="read"
    )
    assert (
        [c.state for c in read] == ["ok"] * 5
        and read[0].content.endswith(" M a\n")
        and "+2" in read[2].content
    )
    assert "private" not in outside.content and not list(work.parent.rglob("ran"))


@pytest.mark.parametrize(
    ("command", "settings"),
    [
        ("git status", {"sandbox": "off"}),
        ("git show HEAD:sub/a", {"deny": ["read_file(sub/a)"]}),
        ("git show", {"deny": ["read_file"]}),
        ("git log", {"deny": ["shell(git log *)"]}),
        ("git diff --output=x", {}),
        ("git status; cat sub/a", {}),
        ("git -c core.pager=x log", {}),
        ("git log > x", {}),
        ("git -C log push", {}),
        ("cd sub", {}),
    ],
)
def test_they_are_still_asked_without_a_sandbox_or_where_a_rule_could_be_dodged(work, command, settings):
    assert run(work, command, permissions="read", **settings)[0].state == "declined"


def test_a_refused_setting_is_explained_and_gits_harmless_complaint_is_not(work):
    setting, deleted = run(repository(work), "git config a.b c; touch /x", "git branch x && git branch -d x")
    assert "`git -c NAME=VALUE" in setting.content and "`sandbox_writable`" in setting.content
    assert deleted.state == "ok" and re.fullmatch(r"Deleted branch x \(was \w+\).\n", deleted.content)
    [missing] = run(work, "git branch -D x")
    assert missing.state == "error" and "not found" in missing.content


def test_hooks_that_appear_while_a_server_runs_cannot_be_swapped_for_a_link(work):
    swap = "mkdir mine; touch mine/pre-commit; rm -r .git/hooks; ln -s ../mine .git/hooks"
    assert run(work, "sleep 60 & git init -q", swap)[1].state == "error"
    assert not (work / ".git/hooks/pre-commit").exists() and (work / "mine/pre-commit").exists()
