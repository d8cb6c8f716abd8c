"""Each stored format of the checkpoints, as a real run wrote it. Never rebuild the fixtures."""

import shutil
import subprocess
from pathlib import Path

from msgspec.structs import replace

from tenuto import Event
from tenuto.workspace.checkpoints.git import store_of
from tests.journal.contract import read
from tests.workspace.checkpoints.driving import sh, undone, with_journal

HERE = Path(__file__).parent


def unpack(archive, tmp_path):
    subprocess.run(["tar", "xzf", archive], cwd=tmp_path, check=True)
    (folder := tmp_path / "work").mkdir()
    shutil.copytree(tmp_path / "checkpoints", store_of(folder))
    return folder


def store_in(folder, events):
    async def append(journal):
        writer = await journal.open("c")
        moved = [replace(e, workspace=str(folder)) if hasattr(e, "workspace") else e for e in events]
        await writer.append(moved, sync=True)
        await writer.close()

    with_journal(append)


def test_version_1_is_undone_and_redone(tmp_path):
    folder = unpack(HERE.parents[1] / "journal/fixtures/format-1.tar.gz", tmp_path)
    sh(folder, "echo new > a.txt; echo b > b.txt; chmod 600 a.txt; chmod 644 b.txt")
    store_in(folder, with_journal(lambda journal: read(journal, "fixture"), tmp_path))
    outcome = undone()
    assert (outcome.conflicts, outcome.plan.not_covered) == ({}, {".env": "ignored"})
    assert sorted(path.name for path in folder.iterdir()) == ["a.txt", "empty"]
    assert ((folder / "a.txt").read_text(), (folder / "a.txt").stat().st_mode & 0o777) == ("old\n", 0o600)
    assert undone(redo=True).restored == ["a.txt", "b.txt"]


def test_version_2_is_undone(tmp_path):
    """The run did: write_file .env, then `echo new > a.txt; rmdir empty; rm data/rows; git tag v1`."""
    folder = unpack(HERE / "fixtures/format-2.tar.gz", tmp_path)
    sh(folder, "echo new > a.txt; printf broken > .env; chmod 600 a.txt; chmod 644 .env; mkdir data")
    store_in(folder, map(Event.from_json, (tmp_path / "events.jsonl").read_text().splitlines()))
    outcome = undone()
    assert (outcome.restored, list(outcome.plan.lost)) == ([".env", "a.txt"], ["data/rows"])
    assert ((folder / "a.txt").read_text(), (folder / "a.txt").stat().st_mode & 0o777) == ("old\n", 0o600)
    assert ((folder / ".env").read_text(), (folder / "empty").is_dir()) == ("A=1\n", True)
