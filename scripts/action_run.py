"""The GitHub Action's second step: run the task, then write the job's summary and the step's outputs."""

import json
import os
import secrets
import signal
import subprocess
import sys
from pathlib import Path

TENUTO = [sys.executable, "-P", "-m", "tenuto"]
SINGLE = ("model", "max-cost", "max-duration", "max-iterations", "setup", "check", "attempts")
REPEATED = {"protect": "protect", "allow-hosts": "allow-host"}
RUNNERS_OWN = ("GITHUB_", "GH_", "ACTIONS_", "INPUT_")
"""These hold the job's tokens, and name the files through which a step can change later steps."""


def given(name: str) -> str:
    return os.environ.get(f"INPUT_{name.upper().replace('-', '_')}", "").strip()


def run_flags() -> list[str]:
    flags = ["--worktree", "--permissions=all", "--sandbox=on", "--check-in=sandbox"]
    flags += [f"--{name}={given(name)}" for name in SINGLE if given(name)]
    for name, flag in REPEATED.items():
        flags += [f"--{flag}={line.strip()}" for line in given(name).splitlines() if line.strip()]
    return flags + (["--review"] if given("review").lower() == "true" else [])


def holds_a_token(workspace: str) -> bool:
    command = ["git", "-C", workspace, "config", "--get-regexp", r"^http\..*extraheader$"]
    return subprocess.run(command, stdout=subprocess.DEVNULL).returncode == 0


def main() -> int:
    workspace = given("workspace") or "."
    if holds_a_token(workspace):
        print(
            "::error::The agent could read this checkout's token. Check out with persist-credentials: false."
        )
        return 2
    environment = {name: value for name, value in os.environ.items() if not name.startswith(RUNNERS_OWN)}
    where = f"--workspace={workspace}"

    # The log holds the model's words, and the runner would obey a line that looks like one of its commands.
    resume_commands = secrets.token_hex(16)
    print(f"::stop-commands::{resume_commands}", flush=True)
    command = [*TENUTO, "run", "--json", where, *run_flags(), "-"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": sys.stdout}
    with subprocess.Popen(command, env=environment, **pipes) as run:
        for number in (signal.SIGINT, signal.SIGTERM):  # A cancelled job still gets its branch and summary.
            signal.signal(number, lambda got, _: run.send_signal(got))
        result = json.loads(run.communicate(os.fsencode(given("task")))[0])
    print(f"::{resume_commands}::", flush=True)

    summary = b"The run never began. The job's log says why.\n"
    if result["run_id"]:
        export = [*TENUTO, "export", "--format=markdown", where, "--", result["conversation"]]
        summary = subprocess.check_output(export, env=environment)
    summary_file = Path(os.environ["RUNNER_TEMP"], "tenuto-summary.md")
    summary_file.write_bytes(summary)
    with open(os.environ["GITHUB_STEP_SUMMARY"], "ab") as page:
        page.write(summary)

    outputs = {
        "stop-reason": result["stop_reason"],
        "verified": json.dumps(result["verified"]),
        "cost": "" if result["cost_usd"] is None else f"{result['cost_usd']:.4f}",
        "branch": result["branch"] or "",
        "summary-file": summary_file,
    }
    with open(os.environ["GITHUB_OUTPUT"], "a") as file:
        file.writelines(f"{name}={value}\n" for name, value in outputs.items())
    return run.returncode


if __name__ == "__main__":
    sys.exit(main())
