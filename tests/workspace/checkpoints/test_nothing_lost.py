"""Undo on a bad day: ignored files, other runs, full disks, commits and kills."""

import errno
import os
import random
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from tenuto import Agent, Hooks, workspace_tools
from tenuto.core.events import FilesChanged, WarningRaised
from tenuto.core.state import State
from tenuto.testing import ScriptedModel, call
from tenuto.util.errors import SettingsError
from tenuto.workspace.checkpoints import restore, tracker
from tenuto.workspace.checkpoints.git import CheckpointError, store_of
from tenuto.workspace.checkpoints.undo import caveats
from tests.support.cli import tenuto
from tests.workspace.checkpoints.driving import events, run, sh, state_of, undone, user


@pytest.fixture
def ignoring(folder):
    sh(folder, "printf '.env\\ndata/\\n' > .gitignore; echo KEY=1 > .env; mkdir -p data/raw")
    sh(folder, "echo rows > data/rows.csv; echo raw > data/raw/one")
    return folder


def contents(folder):
    return {path.read_bytes() for path in folder.rglob("*") if path.is_file() and not path.is_symlink()}


def told(outcome):
    return "\n".join([*caveats(outcome.plan), *outcome.lines()])


def files_changed():
    state = State()
    for event in events(object):
        state.apply(event)
    return state.run.files_changed


@pytest.mark.parametrize(
    "steps",
    [
        ["mv data dataset"],
        ["mv data/raw/one one; mv .env settings"],
        ["mv data/raw raw"],
        ["cp -r data dataset", "rm -r data"],
        ["cp .env copy; rm .env"],
        ["mv .env a.txt"],
        ["cp data/raw/one copy; rm data/raw/one"],
        ["mv data/rows.csv rows", "mv rows table"],
        ["mv ../elsewhere here"],
        ["rm .gitignore", "mv data dataset"],
    ],
)
def test_what_the_run_moved_out_of_an_uncovered_place_stays_on_disk(ignoring, steps):
    sh(ignoring, "echo outside > ../elsewhere")
    only_copies = {b"KEY=1\n", b"rows\n", b"raw\n", b"outside\n"}
    run(ignoring, *steps, "echo new > made.txt")
    undone()
    assert contents(ignoring.parent) >= only_copies
    assert not (ignoring / "made.txt").exists()


@pytest.mark.parametrize(
    ("move", "ignored"), [("mv .env a.txt", ".env"), ("rm a.txt; mv data a.txt", "data")]
)
def test_a_file_that_an_ignored_one_replaced_comes_back_once_that_is_moved_back(ignoring, move, ignored):
    before = state_of(ignoring)
    run(ignoring, move)
    outcome = undone()
    assert (outcome.plan.moved, outcome.plan.lost, outcome.plan.empty) == ({ignored: "a.txt"}, {}, True)
    sh(ignoring, f"mv a.txt {ignored}")
    assert undone().complete and state_of(ignoring) == before


@pytest.mark.slow
def test_a_change_in_an_ignored_folder_that_is_too_large_to_watch_is_named(ignoring):
    sh(ignoring, "touch data/raw/{1..700}; mkdir data/__pycache__; touch data/__pycache__/a")
    run(ignoring, "rm data/raw/7 data/__pycache__/a")
    assert {"data/raw"} <= undone().plan.lost.keys() <= {"data/raw", "data/raw/7"}


def test_a_deleted_tag_and_a_deleted_repository_are_named(folder):
    sh(folder, "git init -q; git add .; git commit -qm first; git tag -am one v1; git init -q src")
    run(folder, "git tag -d v1; rm -r src")
    plan = undone().plan
    assert list(plan.lost) == ["src/.git"]
    sh(folder, f"{plan.remains[0].rpartition(': ')[2]}; git describe v1")


def test_a_moved_file_stays_if_its_old_place_is_taken(folder):
    run(folder, "mv src lib")
    sh(folder, "mkdir src; echo mine > src/main.py")
    assert sorted(undone().conflicts) == ["lib/main.py", "src/main.py"]
    assert contents(folder) >= {b"code\n", b"mine\n"}


def test_a_file_that_the_user_made_again_and_the_run_removed_again_comes_back_as_the_users(folder):
    run(folder, "rm a.txt", user("echo mine > a.txt"), "echo run >> a.txt", "rm a.txt")
    undone()
    assert (folder / "a.txt").read_text() == "mine\n"


def test_the_users_line_in_a_file_that_the_run_made_and_removed_comes_back(ignoring):
    run(
        ignoring,
        call("write_file", path="data/log", content="run\n"),
        user("echo mine >> data/log"),
        "rm data/log",
    )
    assert "as you edited it during the run: data/log" in told(undone())
    assert (ignoring / "data/log").read_text() == "run\nmine\n"


@pytest.mark.parametrize(
    ("first", "last", "named"),
    [
        ("echo run > data/log", "rm data/log", "data/log"),
        ("echo run > data/log", "echo run > data/log", "data/log"),
        ("rm .env", "echo KEY=1 > .env", ".env"),
    ],
)
def test_the_users_line_in_an_ignored_file_is_named_even_if_the_run_ends_as_it_began(
    ignoring, first, last, named
):
    run(ignoring, first, user(f"echo mine >> {named}"), last)
    assert list(undone().plan.lost) == [named]


@pytest.mark.parametrize("later", [[], ["echo more >> data/new/made"]])
def test_a_file_that_the_run_made_and_then_stopped_ignoring_is_in_the_diff_and_named_by_undo(ignoring, later):
    made = "mkdir data/new; echo 1 > data/new/made; chmod +x a.txt"
    result = run(ignoring, made, "sed -i /data/d .gitignore", *later)
    assert result.files_changed == [".gitignore", "a.txt", "data/new/made"]
    assert "data/new/made b/data/new/made\nnew file" in tenuto("diff", "c").stdout
    assert "+0 -0, new mode" in tenuto("diff", "c", "--stat").stdout
    assert list(undone().conflicts) == ["data/new/made"]
    assert (ignoring / "data/new/made").read_text() == "1\n"


@pytest.mark.parametrize("path", ["notes.db", "data/deep/a.csv"])
@pytest.mark.parametrize("in_one_step", [False, True])
def test_an_overwritten_file_that_is_no_longer_ignored_is_lost_only_if_no_checkpoint_came_between(
    folder, path, in_one_step
):
    sh(folder, f"mkdir -p data/deep; echo mine | tee {path} data/b.csv; printf 'data\\n*.db' > .gitignore")
    commands = [": > .gitignore", f"echo run > {path}"]
    run(
        folder,
        *(call("shell", command=each) for each in (["; ".join(commands)] if in_one_step else commands)),
    )
    lost, text = undone().plan.lost, (folder / path).read_text()
    assert (lost, text) == (({path: "ignored, and changed"}, "run\n") if in_one_step else ({}, "mine\n"))


def test_an_ignored_file_that_only_the_run_wrote_is_not_named_as_lost(ignoring):
    run(ignoring, "echo 1 > data/log", "echo 2 >> data/log", "rm data/log")
    assert undone().complete


def test_a_renamed_and_edited_file_and_an_unpacked_archive_are_not_taken_for_only_copies(ignoring):
    sh(
        ignoring,
        "mkdir ../old; echo old > ../old/file; touch -t 200001010000 ../old/file; tar cf ../t -C .. old",
    )
    before = state_of(ignoring)
    run(ignoring, "mv src lib; echo more >> lib/main.py; mv a.txt c.txt; sed -i s/o/0/ c.txt; tar xf ../t")
    assert undone().complete
    assert state_of(ignoring) == before


@pytest.mark.parametrize("beside", [[], [call("shell", command="echo more >> .env")]])
def test_an_ignored_file_that_a_file_tool_wrote_is_put_back_and_the_older_run_is_not(ignoring, beside):
    run(ignoring, call("write_file", path="good.py", content="good"))
    before = state_of(ignoring)
    writes = [call("write_file", path=path, content="broken") for path in (".env", "data/new/file")]
    run(ignoring, [*writes, *beside], *beside)
    outcome = undone()
    assert (outcome.plan.title, outcome.complete) == ('Run 2 of 2: "Go"', True)
    assert state_of(ignoring) == before
    assert undone().lines()[0] == "Nothing to put back."
    assert undone(run=1).restored == ["good.py"]
    with pytest.raises(SettingsError, match="no run 3"):
        undone(run=3)


@pytest.mark.parametrize(
    ("command", "named", "complete"),
    [
        ("rm .env", "put back: .env (ignored, and removed", False),
        ("echo KEY=2 > .env", "put back: .env (ignored, and changed", False),
        ("rm -r data", "put back: data (ignored, and removed", False),
        ("echo other > data/raw/one", "put back: data/raw/one (ignored, and changed", False),
        ("rm -r data/*", "put back: data/raw, data/rows.csv (ignored, and removed", False),
        ("mv data dataset", "data is ignored, and is left where the run moved or copied it: dataset", False),
        ("echo new > data/raw/two", "Not covered (ignored): .env, data", True),
    ],
)
def test_a_change_to_an_ignored_file_is_named_and_undo_does_not_slide_past_it(
    ignoring, command, named, complete
):
    run(ignoring, call("write_file", path="good.py", content="good"))
    run(ignoring, command)
    outcome = undone()
    assert named in told(outcome) and ("--run N" in told(outcome) or "mv" in command)
    assert (outcome.complete, (ignoring / "good.py").exists()) == (complete, True)


def test_redo_takes_back_each_undo_in_turn_and_leaves_a_later_edit_alone(folder):
    states = [state_of(folder)]
    run(folder, "echo 1 >> a.txt; mkdir -p new/empty; echo n > new/file", "rm -r src; chmod 600 b.txt")
    states.append(state_of(folder))
    undone(to=1)
    half = state_of(folder)
    undone()
    for expected in (half, states[1]):
        assert undone(redo=True).complete
        assert state_of(folder) == expected
    assert files_changed() == {"a.txt", "b.txt", "new/file", "src/main.py"}
    undone()
    sh(folder, "echo mine >> a.txt")
    assert list(undone(redo=True).conflicts) == ["a.txt"]
    sh(folder, "echo one > a.txt")
    assert undone(redo=True).restored == ["a.txt"]
    assert state_of(folder) == states[1]


def test_an_undo_that_dies_half_way_can_be_finished_and_then_redone_whole(folder, monkeypatch):
    before = state_of(folder)
    run(folder, "echo x >> a.txt; echo x >> b.txt; echo x > new")
    after, write = state_of(folder), restore._write
    with monkeypatch.context() as patch:
        patch.setattr(
            restore, "_write", lambda place, *rest: write(place, *rest) if place.name == "a.txt" else 1 / 0
        )
        with pytest.raises(ZeroDivisionError):
            undone()
    assert undone().restored == ["b.txt"]
    assert (state_of(folder), files_changed()) == (before, set())
    undone(redo=True)
    assert state_of(folder) == after


@pytest.mark.slow
@pytest.mark.parametrize("tool", ["write_file", "shell"])
def test_another_runs_files_are_left_alone_and_a_run_warns_of_it(folder, tool):
    meeting = threading.Barrier(3)

    def work(name):
        def together(*_):
            meeting.wait(30)

        step = {
            "write_file": call("write_file", path=f"{name}.py", content=name),
            "shell": call("shell", command=f"echo {name} > {name}.py"),
        }[tool]
        # The hooks hold each step open until all three have written.
        return run(folder, step, conversation=name, hooks=Hooks(before_call=together, after_call=together))

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, "cde"))
    outcome = undone()
    assert (outcome.restored, outcome.plan.other_runs, outcome.complete) == (["c.py"], ["d.py", "e.py"], True)
    assert sorted(path.name for path in folder.glob("*.py")) == ["d.py", "e.py"]
    warned = [any("Another run" in e.text for e in events(WarningRaised, name)) for name in "cde"]
    assert sum(warned) >= 2


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        {"check": "echo formatted >> a.txt"},
        {"hooks": Hooks(before_call="echo formatted >> a.txt; echo hook > b.txt")},
        {"hooks": Hooks(after_call="echo formatted >> a.txt; echo hook > b.txt")},
        {"hooks": Hooks(at_end="echo formatted >> a.txt; echo hook > b.txt")},
    ],
)
def test_a_checks_and_a_hooks_changes_are_the_runs(folder, options):
    before = state_of(folder)
    run(folder, call("write_file", path="a.txt", content="new\n"), call("list_files"), **options)
    assert "formatted" in (folder / "a.txt").read_text()
    sh(folder, "echo later > mine")
    assert undone().complete
    (folder / "mine").unlink()
    assert state_of(folder) == before


def test_a_step_with_no_checkpoint_is_named(folder, monkeypatch):
    take, calls = tracker.take, iter(range(100))

    def full_disk(*arguments, **options):
        if next(calls) == 2:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return take(*arguments, **options)

    monkeypatch.setattr(tracker, "take", full_disk)
    run(folder, "echo x >> a.txt", "echo x >> b.txt")
    outcome = undone()
    assert (outcome.restored, outcome.complete) == (["a.txt"], False)
    assert "no checkpoint for step 2" in told(outcome) and "No space left" in told(outcome)


def test_nothing_is_undone_if_what_it_replaces_cant_be_saved(folder, monkeypatch):
    run(folder, "echo x >> a.txt")
    after = state_of(folder)
    monkeypatch.setattr(os, "fsync", lambda _: os.close(-1))
    with pytest.raises(CheckpointError, match="Nothing was changed"):
        undone()
    assert state_of(folder) == after


@pytest.mark.slow
@pytest.mark.parametrize("branch", ["git checkout -qb feature", "true", "git checkout -q --detach"])
def test_the_commits_that_remain_are_named_with_a_way_back_that_works(folder, branch):
    def repository():
        line = "git status --porcelain --branch; git for-each-ref"
        return subprocess.run(line, shell=True, cwd=folder, capture_output=True, check=True).stdout

    sh(folder, "git init -qb main; git add .; git commit -qm first")
    before = repository()
    run(folder, f"{branch}; echo x >> a.txt; echo new > new; git add .; git commit -qm second")
    outcome = undone()
    assert not outcome.complete
    for line in outcome.plan.remains:
        sh(folder, line.rpartition(": ")[2])
    assert repository() == before


@pytest.mark.slow
@pytest.mark.parametrize("suffix", ["py", "o"])
def test_a_steps_records_do_not_grow_with_odd_modes_or_ignored_files(folder, suffix):
    def stored():
        return sum(path.stat().st_size for path in store_of(folder).glob("records/*"))

    sh(folder, f"umask 002; mkdir many; echo '*.o' > .gitignore; touch many/{{1..2000}}.{suffix}")
    run(folder, "echo x >> a.txt")
    first = stored()
    run(folder, "echo x >> a.txt", "echo y > new")
    assert stored() - first < 2_500


def test_a_step_of_file_tools_stores_only_their_files(folder):
    run(folder, call("edit_file", path="a.txt", old="one", new="uno"), user("echo mine >> b.txt"))
    assert len(list(store_of(folder).glob("objects/??/*"))) == 2
    assert {path for event in events(FilesChanged) for path in event.paths} == {"a.txt"}


def test_a_file_written_outside_the_workspace_is_named(folder, tmp_path):
    (other := tmp_path / "other").mkdir()
    model = ScriptedModel([call("write_file", path=str(other / "file"), content="x"), "Done"])
    tools = workspace_tools(folder, permissions="edit", writable=[other])
    Agent(model, tools=tools).run_sync("Go", conversation="c")
    assert undone().plan.lost == {str(other / "file"): "outside the workspace"}


@pytest.mark.slow
def test_several_runs_are_undone_at_once_and_brought_back(folder):
    run(folder, "echo 1 >> a.txt")
    middle, second = state_of(folder), run(folder, "echo 2 >> a.txt; rm b.txt")
    run(folder, "echo 3 >> a.txt")
    last = state_of(folder)
    undone(since_run=second.run_id)
    assert state_of(folder) == middle
    undone(redo=True)
    assert state_of(folder) == last


@pytest.mark.slow
def test_the_command_redoes_and_exits_with_3_for_what_is_lost(ignoring):
    run(ignoring, "echo x >> a.txt; rm .env")
    done = tenuto("undo", "c", "--yes")
    assert (done.returncode, 'Run 1 of 1: "Go"' in done.stdout, "undo c --redo" in done.stdout) == (
        3,
        True,
        True,
    )
    assert tenuto("undo", "c", "--redo", "--to", "1").returncode == 2
    assert tenuto("undo", "c", "--redo", "--yes").returncode == 0
    assert (ignoring / "a.txt").read_text() == "one\nx\n"
    assert "Nothing to bring back" in tenuto("undo", "c", "--redo", "--yes").stdout


MOVES = [
    *("echo {n} > {a}", "echo {n} >> {a}", "mkdir -p {a}; echo {n} > {a}/x", "rm -rf {a}", "mv {a} {b}"),
    *("mv {a} {b}", "cp -RPp {a} {b}", "cp -R {a} {b} && rm -rf {a}", "ln -s {b} {a}", "chmod 600 {a}/x"),
    *("echo '{rule}' >> .gitignore", "echo '{rule}' > {a}/.gitignore", "rm .gitignore"),
]


def random_line(chance, moves):
    def path():
        return "/".join(chance.choices("xyz", k=chance.randint(1, 3)))

    def rule():
        return chance.choice(["", "", "/", "!"]) + chance.choice(["x", "y", "z", "x/y", "z/", "*"])

    chosen = chance.choices(MOVES, k=moves)
    filled = (move.format(a=path(), b=path(), n=chance.getrandbits(40), rule=rule()) for move in chosen)
    return f"set +e; exec 2>/dev/null; {'; '.join(filled)}; true"


def regular_files(folder):
    walked = (os.path.join(parent, name) for parent, _, names in os.walk(folder) for name in names)
    return {
        os.path.relpath(path, folder): Path(path).read_bytes() for path in walked if not os.path.islink(path)
    }


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(seed, marks=() if seed < 3 else pytest.mark.slow)
        for seed in range(int(os.environ.get("TENUTO_UNDO_SEEDS", "40")))
    ],
)
def test_no_content_is_lost_by_an_undo_unless_it_was_named(folder, seed):
    chance = random.Random(seed)
    sh(folder, random_line(chance, 25))
    at_start = regular_files(folder)
    run(folder, "date +%N > began", *(random_line(chance, 5) for _ in range(3)))
    if chance.random() < 0.3:
        sh(folder, random_line(chance, 2))
        at_start = {}
    before, state = regular_files(folder), state_of(folder)
    outcome = undone()
    plan, after = outcome.plan, regular_files(folder)
    named = {*plan.not_covered, *plan.lost, *outcome.conflicts}
    for path, content in at_start.items():
        is_named = any(path == place or path.startswith(f"{place}/") for place in named)
        assert after.get(path) == content or is_named, path
        # What the run had not destroyed, undo leaves on disk.
        assert content in after.values() or content not in before.values() or is_named, path
    assert plan.empty or undone(redo=True).complete
    assert state_of(folder) == state
