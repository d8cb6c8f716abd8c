import asyncio
import os
import subprocess
import sys

import pytest

from tenuto.workspace.orphans import end_leftovers, identity
from tenuto.workspace.process import run_command
from tests.support.tool_calls import eventually, running_in

CRASHING = """
import asyncio, os, sys
from tenuto.workspace.process import run_command

class Runtime:
    def record(self, event):
        print(event.pid, event.identity, flush=True)
    async def flush(self):
        if sys.argv[2] == "before":
            os._exit(1)

async def main():
    task = asyncio.create_task(run_command(sys.argv[1], timeout=60, runtime=Runtime()))
    while not os.path.exists("ran"):
        await asyncio.sleep(0.01)
    os._exit(1)

asyncio.run(main())
"""


def crash(folder, command, when):
    done = subprocess.run([sys.executable, "-c", CRASHING, command, when], cwd=folder, stdout=subprocess.PIPE)
    pid, known_as = done.stdout.decode().split("\n")[0].split(" ", 1)
    return {int(pid): known_as}


def test_a_command_never_runs_if_we_die_before_its_start_is_on_disk(tmp_path):
    crash(tmp_path, "touch ran", "before")
    eventually(lambda: not running_in(tmp_path))
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("leader_stays", [True, False])
def test_leftovers_are_ended_also_without_their_leader_group_or_environment(tmp_path, leader_stays):
    command = "trap '' TERM; sleep 60 & env -i sleep 60 & setsid sleep 60 & touch ran; wait"
    [(pid, known_as)] = crash(tmp_path, command, "after").items()
    if not leader_stays:
        os.kill(pid, 9)
    assert len(running_in(tmp_path)) >= 3
    end_leftovers({pid: known_as}, grace=0.05)
    assert not running_in(tmp_path)


def test_a_stranger_with_the_same_pid_is_left_alone():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, start_new_session=True) as stranger:
        end_leftovers({stranger.pid: f"{identity(1)} _TENUTO_JOB_0"})
        assert stranger.poll() is None


def test_run_command_feeds_input_bounds_output_and_leaves_nothing(tmp_path):
    command = "sleep 60 & cat; echo $EXTRA >&2; exit 2"
    options = {"stdin": b"a" * 10**6 + b"z", "env": {"EXTRA": "x"}, "limit": 4, "merge": False}
    done = asyncio.run(run_command(command, cwd=tmp_path, timeout=20, **options))
    assert (done.status, done.output, done.errors) == (2, "aa\n[... 999,997 bytes left out ...]\naz", "x\n")
    assert asyncio.run(run_command(["sleep", "60"], cwd=tmp_path, timeout=0.05)).timed_out
    assert not running_in(tmp_path)
