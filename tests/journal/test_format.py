"""Format 1 of the journal, as a real run wrote it. Never rebuild it."""

import asyncio
import subprocess
from pathlib import Path

import pytest

from tenuto import Agent, Budget
from tenuto.journal.opening import open_journal
from tenuto.testing import ScriptedModel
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
