from contextlib import closing

import pytest

from tests.release.command import Command


@pytest.fixture(scope="module")
def tenuto(tmp_path_factory):
    with closing(Command(tmp_path_factory.mktemp("streams"))) as command:
        yield command


@pytest.fixture
def workspace(tmp_path, monkeypatch):
    (folder := tmp_path.resolve() / "project").mkdir()
    monkeypatch.chdir(folder)
    return folder
