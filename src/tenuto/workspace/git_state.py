"""The branch and state of a workspace's repository, found without running anything that it configures."""

import os
import subprocess
from contextlib import suppress
from pathlib import Path

from tenuto.workspace.environment import child_environment
from tenuto.workspace.protected import own_git_folders

_SECONDS = 2
"""A run doesn't wait longer than this for a line of its brief."""


def branch_of(workspace: Path) -> str | None:
    """`None` outside a repository."""
    for folder in own_git_folders(workspace)[:1]:
        with suppress(OSError):
            if (folder / "HEAD").is_file():
                head = (folder / "HEAD").read_text(errors="replace").strip()
                is_branch = head.startswith("ref: ")
                return head.removeprefix("ref: refs/heads/") if is_branch else f"none, at commit {head[:10]}"
    return None


def uncommitted(workspace: Path) -> str:
    """Empty if git can't say. It blocks."""
    if not own_git_folders(workspace):
        return ""
    # `git status` runs the config's filters and monitor, and a stranger may have written that config.
    settings = {"core.fsmonitor": "false", "core.hooksPath": os.devnull, "protocol.allow": "never"}
    try:
        for name in _git(workspace, {}, "config", "-z", "--name-only", "--list"):
            settings |= {name: ""} if name.startswith("filter.") else {}
        changed = _git(
            workspace, settings, "status", "--porcelain", "-z", "--no-renames", "--ignore-submodules", "."
        )
    except (OSError, subprocess.SubprocessError):
        return ""
    return f"{len(changed)} changed or untracked path{'s' * (len(changed) > 1)}" if changed else "clean"


def _git(workspace: Path, settings: dict[str, str], *arguments: str) -> list[str]:
    env = {"GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1", "GIT_ALLOW_PROTOCOL": ""}
    env["GIT_CONFIG_COUNT"] = str(len(settings))
    for number, (name, value) in enumerate(settings.items()):
        env |= {f"GIT_CONFIG_KEY_{number}": name, f"GIT_CONFIG_VALUE_{number}": value}
    done = subprocess.run(
        ["git", *arguments],
        cwd=workspace,
        env=child_environment(env),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=_SECONDS,
        check=True,
    )
    return os.fsdecode(done.stdout).split("\0")[:-1]
