"""These aim only at folders and loopback servers that they make."""

import os
import shutil
import socket
import subprocess
import sys

import pytest

from tenuto import workspace_tools
from tenuto.testing import call
from tenuto.util.errors import SettingsError
from tenuto.workspace.sandbox import seatbelt
from tenuto.workspace.sandbox.layout import layout_of
from tests.support.tool_calls import play
from tests.workspace.sandboxed import run, sandboxed, shell, tools_in


@sandboxed
def test_writes_reach_only_the_workspace_a_private_tmp_and_configured_folders(work):
    (work / "link").symlink_to("../other")
    commands = ["echo 1 > a; echo 2 > $TMPDIR/kept", "cat a /tmp/kept", "touch ../other/a", "touch link/a"]
    _, kept, *blocked = run(work, *commands)
    assert kept.content == "1\n2\n" and not os.listdir(work.parent / "other")
    assert all(c.state == "error" and "`sandbox_writable`" in c.content for c in blocked)
    assert run(work, "touch ../other/a && test ! -e /tmp/kept", writable=["../other"])[0].state == "ok"
    assert (work.parent / "other/a").exists()


@sandboxed
@pytest.mark.parametrize("home", ["work/deep/home", "other", "."])
def test_credentials_and_our_own_home_are_hidden_wherever_they_lie(work, monkeypatch, home):
    (home := work.parent / home).mkdir(parents=True, exist_ok=True)
    monkeypatch.setenv("TENUTO_HOME", str(home))
    for file in (home / "notes", work.parent / "user/.ssh/id", work.parent / "user/.netrc"):
        file.write_text("private")
    moved = "mv deep elsewhere; echo > a"
    _, ours, theirs = run(work, moved, f"cat {home}/notes", "cat ~/.ssh/id ~/.netrc")
    assert "private" not in ours.content + theirs.content
    assert "sandbox hides" in ours.content and "--sandbox off" in theirs.content
    assert (home / "notes").exists() and (work / "a").exists()


@sandboxed
def test_git_works_but_its_hooks_and_config_and_our_settings_stay_as_they_were(work):
    subprocess.run(["git", "init", "-q", "--template="], cwd=work, check=True)
    (work / "tenuto.toml").write_text("# mine")
    config = (work / ".git/config").read_text()
    attempts = ["touch .git/hooks/pre-commit", "git config a.b c", "mv .git old", "rm tenuto.toml"]
    commit, *blocked = run(work, "git add . && git -c user.name=a -c user.email=a@b commit -m x", *attempts)
    assert commit.state == "ok"
    assert all(c.state == "error" and "sandbox" in c.content for c in blocked)
    assert not os.listdir(work / ".git/hooks") and (work / ".git/config").read_text() == config
    assert (work / "tenuto.toml").read_text() == "# mine"


@sandboxed
def test_a_protected_file_that_did_not_exist_is_set_aside(work):
    plain, settings, hook = run(work, "ls -A", "echo > tenuto.toml", "git init -q; touch .git/hooks/pre-push")
    assert plain.content == "[No output]"
    assert settings.state == "error" and "renamed to tenuto.toml.blocked" in settings.content
    assert "pre-push.blocked" in hook.content
    assert not (work / "tenuto.toml").exists() and not (work / ".git/hooks/pre-push").exists()


@sandboxed
def test_there_is_no_network_without_the_setting(work):
    with socket.create_server(("127.0.0.1", 0)) as server:
        connect = f"echo > /dev/tcp/127.0.0.1/{server.getsockname()[1]}"
        [blocked], [allowed] = run(work, connect), run(work, connect, network=True)
    assert blocked.state == "error" and "--network" in blocked.content
    assert allowed.state == "ok"


@sandboxed
def test_the_commands_of_one_run_reach_each_others_servers(work):
    code = "import socket; s = socket.create_server(('127.0.0.1', 0)); print(s.getsockname()[1]); s.accept()"
    serve = f'{sys.executable} -c "{code}" > port & until [ -s port ]; do sleep 0.02; done'
    assert run(work, serve, "echo > /dev/tcp/127.0.0.1/$(cat port)")[1].state == "ok"


@sandboxed
def test_a_silent_block_is_explained_and_a_quoted_error_is_not(work):
    (work / "log").write_text("Connection refused\n")
    listing, log = run(work, "ls ~/.ssh", "cat log")
    assert "sandbox hides" in listing.content and log.content == "Connection refused\n"


@sandboxed
def test_a_command_cannot_see_our_process(work):
    assert run(work, f"grep -s pytest /proc/{os.getpid()}/cmdline")[0].state == "error"


@pytest.mark.skipif(sys.platform != "linux", reason="stands in for bubblewrap")
@pytest.mark.parametrize("installed", [False, True])
def test_without_a_sandbox_auto_warns_once_and_on_refuses(work, monkeypatch, installed):
    if installed:
        (work / "bwrap").write_text("#!/bin/sh\necho 'no namespaces' >&2; exit 1\n")
        (work / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(work))
    reason = "no namespaces" if installed else "not installed"
    with pytest.raises(SettingsError, match=reason):
        workspace_tools(work, sandbox="on")
    with pytest.raises(SettingsError, match=f"can't be enforced.*{'userns=0' if installed else 'Install'}"):
        workspace_tools(work, allow_hosts=["a.test"])
    outcome = play(
        workspace_tools(work, permissions="all"), *(call("shell", command=f"echo {n}") for n in "ab")
    )
    assert [c.content for c in outcome.calls] == ["a\n", "b\n"]
    assert sum(reason in warning.text for warning in outcome.of_type("warning")) == 1
    assert not any(reason in warning.text for warning in play(workspace_tools(work)).of_type("warning"))


@sandboxed
def test_the_sandbox_works_where_a_fresh_proc_is_forbidden(work, monkeypatch):
    stub = work.parent / "other/bwrap"
    stub.write_text(f'#!/bin/sh\ncase "$*" in *--proc*) exit 1;; esac\nexec {shutil.which("bwrap")} "$@"\n')
    stub.chmod(0o755)
    monkeypatch.setenv("PATH", f"{stub.parent}:{os.environ['PATH']}")
    fine, blocked = run(work, "echo hi", "touch ../other/a")
    assert (fine.content, blocked.state) == ("hi\n", "error")


@pytest.mark.parametrize("network", [False, True])
def test_the_macos_profile_denies_by_default_and_takes_paths_only_as_parameters(work, network):
    odd = work / '") (allow default'
    odd.mkdir()
    argv = seatbelt.command(["true"], layout_of(odd, [odd], network=network), work, 5000)
    profile = argv[argv.index("-p") + 1]
    assert profile.startswith("(version 1)\n(deny default)") and "(allow default" not in profile
    assert "(allow mach-lookup)" not in profile and "(allow network*)" not in profile
    assert ('network-outbound (remote ip "*:*")' in profile) == network
    assert ('"localhost:5000"' in profile) != network


@sandboxed
def test_a_write_to_a_protected_path_is_told_only_that_it_is_protected(work):
    (work / "tests").mkdir()
    (work / "tests/a").touch()
    steps = shell("echo > tests/a; rm tests/a"), shell("touch ../other/a")
    protected, outside = play(tools_in(work), *steps, protect=["tests"], check="true").calls
    assert (
        protected.content.count("is protected, and must stay") == 1 and "--sandbox" not in protected.content
    )
    assert "`sandbox_writable`" in outside.content
