"""The GitHub Action, as far as it runs away from GitHub: its lint, and its script on a local repository."""

import os
import shutil
import subprocess
import sys

import pytest
import yaml

from tests.support.chat_server import ChatServer, calls
from tests.support.shared import ROOT

pytestmark = pytest.mark.slow
ACTION = yaml.safe_load((ROOT / "action.yml").read_text())
WORKFLOW = ROOT / "examples/issue-to-pull-request.yml"
TOKEN = "ghs_0123456789abcdefghij"
HOSTILE = '--help"; touch pwned; `touch pwned` $(touch pwned)\nSecond line.'


def git(folder, *arguments):
    identity = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
    return subprocess.check_output(["git", *identity, *arguments], cwd=folder, text=True)


@pytest.fixture
def checkout(tmp_path):
    folder = tmp_path / "checkout"
    (folder / "tests").mkdir(parents=True)
    (folder / "greeting.txt").write_text("helo\n")
    (folder / "tests/check.sh").write_text("grep -q hello greeting.txt\n")
    git(folder, "init", "-q")
    git(folder, "add", ".")
    git(folder, "commit", "-qm", "Start")
    return folder


def run_action(checkout, server, **inputs):
    """The run step, with the variables that action.yml gives it."""
    temp = checkout.parent
    values = {name: each.get("default", "") for name, each in ACTION["inputs"].items()} | inputs
    environment = {
        name: values[expression.removeprefix("${{ inputs.").removesuffix(" }}")]
        for name, expression in ACTION["runs"]["steps"][1]["env"].items()
    }
    environment |= {"RUNNER_TEMP": str(temp), "GITHUB_OUTPUT": f"{temp}/outputs", "GITHUB_TOKEN": TOKEN}
    environment |= {"GITHUB_STEP_SUMMARY": f"{temp}/page", "TENUTO_BASE_URL": server.url}
    environment |= {"TENUTO_MODEL": "openai-chat:test"}
    command = [sys.executable, "-I", ROOT / "scripts/action_run.py"]
    done = subprocess.run(command, cwd=checkout, env=os.environ | environment, capture_output=True, text=True)
    lines = (temp / "outputs").read_text().splitlines() if (temp / "outputs").exists() else []
    return done, dict(line.split("=", 1) for line in lines)


def test_the_action_leaves_verified_work_on_a_branch_with_a_summary(checkout, isolated_home):
    (isolated_home / "config.toml").write_text(
        '[models."openai-chat:test"]\ninput_price = 1\noutput_price = 1'
    )
    fix = calls(("shell", {"command": "echo hello > greeting.txt; env"}))
    with ChatServer([fix, "Fixed the greeting."]) as server:
        done, outputs = run_action(
            checkout, server, task=HOSTILE, check="sh tests/check.sh", protect="tests\n"
        )
    assert (done.returncode, outputs["stop-reason"], outputs["verified"]) == (0, "completed", "true"), (
        done.stdout
    )
    assert float(outputs["cost"]) > 0
    assert git(checkout, "show", f"{outputs['branch']}:greeting.txt") == "hello\n"
    assert (git(checkout, "status", "--porcelain"), list(checkout.parent.rglob("pwned"))) == ("", [])
    assert "Fixed the greeting." in (checkout.parent / "page").read_text()
    assert HOSTILE in [message["content"] for message in server.requests[0]["messages"]]
    assert "GITHUB_" not in str(server.requests) and TOKEN not in str(server.requests)
    assert done.stdout.startswith("::stop-commands::")


def test_a_run_that_never_begins_still_gives_outputs(checkout):
    with ChatServer(["Done."]) as server:
        done, outputs = run_action(checkout, server, task="Go.", attempts="many")
    assert (done.returncode, outputs["stop-reason"], outputs["branch"]) == (2, "failed", "")
    assert "--attempts must be" in done.stdout


def test_a_checkout_that_holds_its_token_is_refused(checkout):
    git(checkout, "config", "http.https://example.org/.extraheader", f"AUTHORIZATION: basic {TOKEN}")
    with ChatServer(["Done."]) as server:
        done, _ = run_action(checkout, server, task="Go.")
    assert (done.returncode, server.requests, "persist-credentials" in done.stdout) == (2, [], True)


def test_no_shell_line_holds_an_expression():
    jobs = [ACTION["runs"], *yaml.safe_load(WORKFLOW.read_text())["jobs"].values()]
    lines = [step["run"] for job in jobs for step in job["steps"] if "run" in step]
    assert len(lines) == 4
    assert [line for line in lines if "${{" in line] == []


@pytest.mark.skipif(not shutil.which("actionlint"), reason="needs actionlint")
def test_actionlint_accepts_the_workflow_and_the_action_that_it_uses(tmp_path):
    """actionlint checks an action only where a workflow uses it from the same repository."""
    git(tmp_path, "init", "-q")
    shutil.copy(ROOT / "action.yml", tmp_path)
    (tmp_path / ".github/workflows").mkdir(parents=True)
    (tmp_path / ".github/workflows/a.yml").write_text(WORKFLOW.read_text().replace("OWNER/tenuto@main", "./"))
    done = subprocess.run(["actionlint"], cwd=tmp_path, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")
