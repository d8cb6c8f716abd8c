"""Checkpoints that hear of changes from the kernel must hold what a whole scan would."""

import mmap
import os
import random
import subprocess
import sys
import time
import zlib
from types import SimpleNamespace

import pytest

from tenuto import Agent, tool, workspace_tools
from tenuto.testing import ScriptedModel, call
from tenuto.workspace.checkpoints.capture import inotify, scan, watcher
from tenuto.workspace.checkpoints.capture.compare import compare
from tenuto.workspace.checkpoints.capture.listing import INSIDE, Listing
from tenuto.workspace.checkpoints.capture.snapshot import Series, snapshot
from tenuto.workspace.checkpoints.git import locked, store_of
from tenuto.workspace.checkpoints.records import VERSION, Checkpoint
from tests.workspace.checkpoints.driving import run, sh, state_of, undone, user
from tests.workspace.checkpoints.test_nothing_lost import random_line

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Elsewhere every checkpoint is a whole scan.")
MAPPED = "import mmap; f = open('a.txt', 'r+b'); m = mmap.mmap(f.fileno(), 0); m[:3] = b'map'"
EXTRAS = ["true", "ln a.txt x; echo $RANDOM >> x", "chmod +x b.txt", "touch x.y x-y x0", "rm -f x.y a.txt"]


@pytest.fixture(autouse=True)
def no_scan_by_the_clock(monkeypatch):
    monkeypatch.setattr("tenuto.workspace.checkpoints.capture.snapshot.SCAN_SECONDS", sys.maxsize)


def shell(command):
    return call("shell", command=command)


def test_later_commands_start_no_git_and_look_at_no_other_file(folder, monkeypatch):
    if not inotify.is_local(str(folder)):
        pytest.skip("This file system doesn't report changes.")
    sh(folder, "git init -q; git add .; git commit -qm first")
    seen, popen, lstat, counts = [], subprocess.Popen, os.lstat, []
    monkeypatch.setattr(subprocess, "Popen", lambda argv, **rest: seen.append(argv[0]) or popen(argv, **rest))
    monkeypatch.setattr(os, "lstat", lambda path, **rest: seen.append(path) or lstat(path, **rest))

    def model(_):
        counts.append(sum(str(each).endswith(("/git", "/src", "main.py")) for each in seen))
        return shell(f"echo {len(counts)} >> a.txt") if len(counts) < 4 else "Done"

    tools = workspace_tools(folder, permissions="all", sandbox="off")
    result = Agent(ScriptedModel(model), tools=tools).run_sync("Go", conversation="c")
    assert result.files_changed == ["a.txt"]
    assert counts[0] < counts[1] == counts[3]


def test_later_commands_read_nothing_back_from_the_store(folder, monkeypatch):
    if not inotify.is_local(str(folder)):
        pytest.skip("This file system doesn't report changes.")
    read, decompress, counts = [], zlib.decompress, []
    monkeypatch.setattr(zlib, "decompress", lambda data: read.append(data) or decompress(data))

    def model(_):
        counts.append(len(read))
        return shell(f"touch src/{len(counts)}") if len(counts) < 4 else "Done"

    tools = workspace_tools(folder, permissions="all", sandbox="off")
    result = Agent(ScriptedModel(model), tools=tools).run_sync("Go", conversation="c")
    assert result.files_changed == ["src/1", "src/2", "src/3"]
    assert counts[0] < counts[1] == counts[3]


def test_a_run_warns_when_its_store_is_removed_during_a_step(folder, caplog):
    run(folder, shell("touch c"), shell(f"touch d; rm -r '{store_of(folder)}'"))
    assert "pruned, damaged" in caplog.text


@pytest.mark.parametrize(
    "command",
    [
        "ln a.txt ../link; echo x >> ../link; rm ../link",
        f'{sys.executable} -Sc "{MAPPED}"',
        "mkdir ../new; echo x > ../new/main.py; mv src ../old; mv ../new src; touch ../old/main.py",
        "echo x > ../new; mv ../new src/main.py",
        "echo eno > a.txt; touch -t 202001010000 a.txt",
    ],
)
def test_a_change_that_its_folder_hears_nothing_of_is_put_back(folder, command):
    before = state_of(folder)
    assert run(folder, shell(command), shell("echo x >> b.txt")).files_changed != ["b.txt"]
    undone()
    assert state_of(folder) == before


def test_a_folder_that_is_made_again_while_the_old_one_is_held_open_is_watched(folder):
    held = os.open(folder / "src", os.O_RDONLY)
    result = run(folder, shell("rm -r src; mkdir src"), shell("touch src/new"))
    os.close(held)
    assert result.files_changed == ["src/main.py", "src/new"]


def test_a_write_through_a_map_that_stays_open_is_seen(folder):
    @tool
    def poke() -> str:
        memory[:3] = b"map"
        return "ok"

    os.utime(folder / "a.txt", (0, 0))
    with open(folder / "a.txt", "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        tools = [*workspace_tools(folder, permissions="all", sandbox="off"), poke]
        model = ScriptedModel([shell("touch made"), call("poke"), "Done"])
        assert Agent(model, tools=tools).run_sync("Go", conversation="c").files_changed == ["a.txt", "made"]


def test_the_users_edit_and_a_commit_between_commands_are_told_apart(folder):
    sh(folder, "git init -qb main; git add .; git commit -qm first")
    steps = [shell("echo run >> a.txt"), user("echo user >> b.txt; git tag mine"), shell("git branch a/b")]
    assert run(folder, *steps, shell("git branch a/c")).files_changed == ["a.txt"]
    remains = " ".join(undone().plan.remains)
    assert "a/b" in remains and "a/c" in remains and "mine" not in remains


@pytest.mark.slow
def test_a_change_after_more_events_than_the_kernel_keeps_is_seen(folder):
    flood = "import os; [os.utime(name) for name in ('b.txt', 'src/main.py') * 9000]"
    assert run(folder, shell(f'{sys.executable} -Sc "{flood}"; echo x >> a.txt')).files_changed == ["a.txt"]


@pytest.mark.parametrize("limit", [b"", b"6", b"12"])
def test_without_enough_watches_the_workspace_is_scanned(folder, monkeypatch, limit):
    monkeypatch.setattr(watcher, "read_proc", lambda _: limit)
    result = run(folder, shell("touch c d e"), shell("echo x >> src/main.py"))
    assert result.files_changed == ["c", "d", "e", "src/main.py"]


def test_a_folder_that_is_no_longer_ignored_leaves_the_ignored_paths_however_old_its_files(
    folder, tmp_path, monkeypatch
):
    sh(folder, "mkdir -p out/deep; echo x > out/deep/a; echo out > .gitignore")
    later = time.time() + 60
    monkeypatch.setattr(scan, "time", SimpleNamespace(time=lambda: later))
    with locked(tmp_path / "stores/of/this/test/store", folder) as git:
        assert Listing(git, snapshot(git)[1]).get(f"{INSIDE}out/deep/a")
        sh(folder, "rm .gitignore")
        assert not Listing(git, snapshot(git)[1]).get(f"{INSIDE}out/deep/a")


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(seed, marks=pytest.mark.slow if seed else ())
        for seed in range(int(os.environ.get("TENUTO_UNDO_SEEDS", "20")))
    ],
)
def test_random_changes_give_the_snapshot_that_a_whole_scan_gives(folder, tmp_path, seed):
    def saved(store, *watching):
        with locked(tmp_path / "stores/of/this/test" / store, folder) as git:
            tree, name = snapshot(git, (), *watching)
            before, now = last.get(store), Checkpoint(VERSION, 0.0, tree, name)
            last[store] = now
            return (
                tree,
                dict(Listing(git, name).entries()),
                before and compare(git, before, now, 0.0, *watching),
            )

    chance, watching, last = random.Random(seed), Series(folder), {}
    for _ in range(12):
        line = random_line(chance, chance.choice([1, 2, 4]))
        sh(folder, f"{line}; {chance.choice(EXTRAS)}; true")
        if chance.random() < 0.15:
            watching.ask_for_scan()
        # Sometimes another run, which has no watcher, saves to the same store.
        assert saved("watched", *[watching] * (chance.random() > 0.1)) == saved("scanned"), line
    watching.watcher.close()
