"""Format 1 of the journal and of the checkpoint store, as a real run wrote them. Never rebuild it."""

import asyncio
import shutil
import subprocess
from pathlib import Path

import pytest

from tenuto import Agent, Budget
from tenuto.core.events import CheckpointSaved
from tenuto.journal.opening import open_journal
from tenuto.testing import ScriptedModel
from tenuto.workspace.checkpoints.git import locked, store_of
from tenuto.workspace.checkpoints.plan import make_plan, steps_after
from tenuto.workspace.checkpoints.restore import restore
from tenuto.workspace.checkpoints.snapshot import snapshot
from tests.journal.contract import read, read_output


@pytest.fixture
def journal(tmp_path):
    subprocess.run(
        ["tar", "xzf", Path(__file__).parent / "fixtures/format-1.tar.gz"], cwd=tmp_path, check=True
    )
    return open_journal(tmp_path)


def test_it_opens_whole(journal):
    events = asyncio.run(read(journal, "fixture"))
    (listed,) = asyncio.run(journal.conversations())
    assert (len(events), len({event.type for event in events})) == (listed.events, 25)
    assert (listed.prompt, listed.stop_reason, listed.iterations) == ("Change a.txt", "iteration_limited", 21)
    assert asyncio.run(read_output(journal, "fixture", "call00005")).startswith(b"9000 " + b"word " * 1799)


def test_it_resumes(journal, tmp_path):
    agent = Agent(model := ScriptedModel(["Done"]), journal=tmp_path)
    result = agent.resume_sync("fixture", budget=Budget(iterations=30))
    assert (result.answer, result.iterations, result.files_changed) == ("Done", 22, ["a.txt", "b.txt"])
    assert result.cost_usd > 0.3
    assert [message.content for message in model.requests[0].messages[:2]] == [
        "Change a.txt",
        "Mind the tests",
    ]


def test_its_checkpoints_can_be_put_back(journal, tmp_path):
    (folder := tmp_path / "work").mkdir()
    for name, text in (("a.txt", "new\n"), ("b.txt", "b\n")):
        (folder / name).write_text(text)
        (folder / name).chmod(0o600 if name == "a.txt" else 0o644)
    shutil.copytree(tmp_path / "checkpoints", store_of(folder))
    saved = [event for event in asyncio.run(read(journal, "fixture")) if isinstance(event, CheckpointSaved)]
    with locked(store_of(folder), folder) as git:
        now = snapshot(git, "fixture")
        plan = make_plan(git, steps_after(saved, 0), now)
        assert restore(git, plan, now) == plan.conflicts == {}
    assert plan.not_covered == {".env": "ignored"}
    assert sorted(path.name for path in folder.iterdir()) == ["a.txt", "empty"]
    assert ((folder / "a.txt").read_text(), (folder / "a.txt").stat().st_mode & 0o777) == ("old\n", 0o600)
